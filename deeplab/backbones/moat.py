"""MOAT and tiny-MOAT (arXiv:2210.01820): mobile convolutions, then attention over the whole map."""

import re
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from deeplab.backbones.base import Backbone, BackboneSettings, Features, with_activations
from deeplab.layers.activations import gelu
from deeplab.layers.base import Block, Chain, Layer
from deeplab.layers.conv import Conv
from deeplab.layers.dropout import Dropout
from deeplab.layers.norm import BatchNorm, LayerNorm, Norm
from deeplab.layers.squeeze_excite import SqueezeExcite
from deeplab.ops.resize import Grid
from deeplab.weights.pretrained_config import PretrainedConfig
from deeplab.weights.rules import Rule, Scheme

# name: (the stem's channels, the first stage's, the blocks of each stage)
_SIZES = {
    "moat0": (64, 96, (2, 3, 7, 2)),
    "moat1": (64, 96, (2, 6, 14, 2)),
    "moat2": (128, 128, (2, 6, 14, 2)),
    "moat3": (160, 160, (2, 12, 28, 2)),
    "moat4": (256, 256, (2, 12, 28, 2)),
    **{f"tiny_moat{n}": (width, width, (2, 3, 7, 2)) for n, width in enumerate((32, 40, 56, 80))},
}
VARIANTS = {name + ending: size for ending in ("_no_pe", "") for name, size in _SIZES.items()}
_HEAD_DEPTH = 32
_TRAINED_SIDES = (None, None, 14, 7)  # Of the stages that attend.
_SMALL = keras.initializers.RandomNormal(stddev=0.02)


def short_name(name: str) -> str:
    """DeepLab2's names also say how the published weights were trained."""
    return re.sub(r"(moat\d)_(?:pretrain|finetune)_\d+(_no_pe)?_\d+k$", r"\1\2", name)


class Projection(Layer):
    """A dense layer whose kernel has an axis of heads."""

    def __init__(self, name: str, inputs: tuple[int, ...], outputs: tuple[int, ...]) -> None:
        super().__init__(name)
        self._inputs, self._outputs = inputs, outputs

    def build(self, input_shape: Sequence[int]) -> None:
        self.weight = self.add_weight(self._inputs + self._outputs, _SMALL, name="weight")
        self.bias = self.add_weight(self._outputs, "zeros", name="bias")

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        return tf.tensordot(tokens, self.weight, len(self._inputs)) + self.bias


class RelativeAttention(Layer):
    """With a `trained_side`, each head has a learnt bias for each offset between two pixels."""

    def __init__(self, channels: int, trained_side: int | None) -> None:
        super().__init__("_attention")
        heads, self._side = (channels // _HEAD_DEPTH, _HEAD_DEPTH), trained_side
        self.projections = [Projection(f"_{n}_proj", (channels,), heads) for n in "qkv"]
        self.out = Projection("_o_proj", heads, (channels,))

    def build(self, input_shape: Sequence[int]) -> None:
        if self._side:
            shape = (input_shape[-1] // _HEAD_DEPTH, 2 * self._side - 1, 2 * self._side - 1)
            self.offsets = self.add_weight(shape, _SMALL, name="relative_position_embedding")

    def call(self, features: tf.Tensor) -> tf.Tensor:
        _, height, width, channels = features.shape
        tokens = tf.reshape(features, [-1, height * width, channels])
        query, key, value = (tf.transpose(part(tokens), [0, 2, 1, 3]) for part in self.projections)
        logits = tf.matmul(query * _HEAD_DEPTH**-0.5, key, transpose_b=True)
        if self._side:
            logits += self._bias(height, width)
        heads = tf.transpose(tf.matmul(tf.nn.softmax(logits), value), [0, 2, 1, 3])
        return tf.reshape(self.out(heads), [-1, height, width, channels])

    def _bias(self, height: int, width: int) -> tf.Tensor:
        """[heads, pixels, pixels], from the table stretched to this map's offsets."""
        size = (2 * height - 1, 2 * width - 1)
        table = Grid(align_corners=False).bilinear(self.offsets[..., None], size)[..., 0]
        rows, columns = (np.arange(n) - np.arange(n)[:, None] + n - 1 for n in (height, width))
        pairs = tf.gather(tf.gather(table, columns.ravel(), axis=2), rows.ravel(), axis=1)
        pairs = tf.transpose(tf.reshape(pairs, [-1, height, width, width]), [0, 2, 1, 3])
        return tf.reshape(pairs, [-1, height * width, height * width])


class MoatBlock(Block):
    """An inverted residual, which is either gated or followed by `attention`."""

    def __init__(
        self,
        name: str,
        widths: tuple[int, int],
        stride: int,
        attention: RelativeAttention | None,
        norm: Norm,
        keep_prob: float,
    ) -> None:
        super().__init__(name)
        (before, channels), self._stride = widths, stride
        self.shortcut = None
        if before != channels:
            self.shortcut = Conv(channels, name="_shortcut_conv", bias=True, initializer=_SMALL)
        self.norms = [BatchNorm(norm, f"_{place}_norm") for place in ("pre", "expand", "depthwise")]
        self.expand = Conv(4 * channels, name="_expand_conv", initializer=_SMALL)
        self.mix = Conv(None, 3, name="_depthwise_conv", stride=stride, initializer=_SMALL)
        self.shrink = Conv(channels, name="_shrink_conv", bias=True, initializer=_SMALL)
        self.attention, self.gate = attention, None
        if attention:
            self.attention_norm = LayerNorm("_attention_norm", 1e-5)
        else:
            self.gate = SqueezeExcite(
                name="_se", gate=tf.sigmoid, hidden=channels // 4, activation=tf.nn.silu
            )
        self.drop_paths = [Dropout(1 - keep_prob, whole_examples=True) for _ in range(2)]

    def call(self, features: tf.Tensor) -> tf.Tensor:
        first, second, third = self.norms
        wide = gelu(third(self.mix(gelu(second(self.expand(first(features)))))))
        update = self.shrink(self.gate(wide) if self.gate else wide)
        if self._stride > 1:
            features = tf.nn.avg_pool2d(features, 3, self._stride, "SAME")
        features = self.shortcut(features) if self.shortcut else features
        features += self.drop_paths[0](update)
        if self.attention:
            features += self.drop_paths[1](self.attention(self.attention_norm(features)))
        return features


class Moat(Backbone):
    classifier_input = "stage5"

    def __init__(self, variant: str, settings: BackboneSettings) -> None:
        super().__init__(variant, settings)
        before, width, depths = VARIANTS[variant]
        stem = "_stem.layer_with_weights"
        self.stem = [
            Conv(before, 3, name=f"{stem}-0", stride=2, bias=True, initializer=_SMALL),
            BatchNorm(settings.norm, f"{stem}-1"),
            Conv(before, 3, name=f"{stem}-2", bias=True, initializer=_SMALL),
        ]
        self.stages = []
        for stage, (depth, side) in enumerate(zip(depths, _TRAINED_SIDES, strict=True)):
            channels, blocks = width * 2**stage, []
            for number in range(depth):
                has_positions = not variant.endswith("_no_pe")
                block = MoatBlock(
                    f"_blocks.{stage}.{number}",
                    (before, channels),
                    stride=1 if number else 2,
                    attention=RelativeAttention(channels, side * has_positions) if side else None,
                    norm=settings.norm,
                    keep_prob=settings.keep_prob((sum(depths[:stage]) + number) / sum(depths)),
                )
                blocks.append(block)
                before = channels
            self.stages.append(Chain(blocks))
        self.adopt(self.conventions)

    def call(self, images: tf.Tensor) -> Features:
        first, norm, second = self.stem
        features = {"stage1": second(gelu(norm(first(images))))}
        for level, stage in enumerate(self.stages, start=2):
            features[f"stage{level}"] = stage(features[f"stage{level - 1}"])
        return with_activations(features, gelu)

    def adopt(self, conventions: PretrainedConfig) -> None:
        """It always pads by the size, as its pooled shortcuts do."""
        super().adopt(conventions)
        for _, part in self.walk():
            if isinstance(part, Conv):
                part.pads_by_size = True

    def schemes(self) -> Sequence[Scheme]:
        """DeepLab2's ImageNet checkpoints go by the variables' names."""
        conv, norm = ("kernel", "bias"), ("gamma", "beta", "moving_mean", "moving_variance")
        layers = {
            f"{scope}{name}": (f"_stem/layer_with_weights-{number}", leaves)
            for scope in ("", "moat/stem/")
            for number, (name, leaves) in enumerate(
                {"conv_0": conv, "norm_0": norm, "conv_1": conv}.items()
            )
        }
        theirs, ours = "moat/block_{s}_{b}", "_blocks/{s}/{b}"
        for name in ("shortcut", "expand", "shrink", "depthwise"):
            layers[f"{theirs}/{name}_conv"] = f"{ours}/_{name}_conv", (*conv, "depthwise_kernel")
        for name in ("pre", "expand", "depthwise", "attention"):
            layers[f"{theirs}/{name}_norm"] = f"{ours}/_{name}_norm", norm
        for name in ("reduce", "expand"):
            layers[f"{theirs}/se/{name}_conv2d"] = f"{ours}/_se/_se_{name}", conv
        for name in "qkvo":
            layers[f"{theirs}/attention/{name}"] = (
                f"{ours}/_attention/_{name}_proj",
                ("weight", "bias"),
            )
        if not self.variant.endswith("_no_pe"):
            layers[f"{theirs}/attention"] = f"{ours}/_attention", ("relative_position_embedding",)
        rules = [
            Rule(f"{source}/{leaf}", f"{target}/{leaf}")
            for source, (target, leaves) in layers.items()
            for leaf in leaves
        ]
        head = [("keras_layer_norm", "moat/final_layer_norm"), ("linear", "moat/logits_head")]
        return [Scheme(rules, "moat/block", head, PretrainedConfig(padding="same"))]
