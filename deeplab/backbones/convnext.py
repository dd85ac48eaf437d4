"""ConvNeXt (arXiv:2201.03545), padded so that it takes images of any size."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from deeplab.backbones.base import Backbone, BackboneSettings, Features, with_activations
from deeplab.layers.activations import gelu
from deeplab.layers.base import Block, Chain, Layer
from deeplab.layers.dropout import Dropout
from deeplab.layers.linear import Linear
from deeplab.layers.norm import LayerNorm
from deeplab.weights.pretrained_config import PretrainedConfig
from deeplab.weights.rules import Rule, Scheme, pytorch_layer_norm, pytorch_linear

# name: (channels of the first stage, blocks of the third)
VARIANTS = {
    "convnext_tiny": (96, 9),
    "convnext_small": (96, 27),
    "convnext_base": (128, 27),
    "convnext_large": (192, 27),
    "convnext_xlarge": (256, 27),
}


class ConvNeXtBlock(Block):
    def __init__(self, name: str, channels: int, keep_prob: float) -> None:
        super().__init__(name)
        self.mix = Linear("depthwise_conv", 7, 7, 1, channels)
        self.norm = LayerNorm("norm")
        self.widen = Linear("pointwise_conv1", channels, 4 * channels)
        self.narrow = Linear("pointwise_conv2", 4 * channels, channels)
        self.drop_path = Dropout(1 - keep_prob, whole_examples=True)

    def build(self, input_shape: Sequence[int]) -> None:
        initializer = keras.initializers.Constant(1e-6)
        self.scale = self.add_weight((1, 1, 1, input_shape[-1]), initializer, name="layer_scale")

    def call(self, features: tf.Tensor) -> tf.Tensor:
        update = self.narrow(gelu(self.widen(self.norm(self.mix(features)))))
        return features + self.drop_path(update * self.scale)


class Downsample(Layer):
    """Embeds patches, with a layer norm after that in the stem and before it elsewhere."""

    def __init__(self, number: int, channels_in: int, channels: int) -> None:
        super().__init__(f"downsample_layers.{number}")
        self._size = 2 if number else 4
        self.pads = True
        first, second = "layer_with_weights-0", "layer_with_weights-1"
        embed = Linear(second if number else first, self._size, self._size, channels_in, channels)
        self.steps = Chain([LayerNorm(first), embed] if number else [embed, LayerNorm(second)])

    def call(self, features: tf.Tensor) -> tf.Tensor:
        sides = [self._size // 2 - 1, self._size // 2]  # Rounds the size up instead of down.
        return self.steps(
            tf.pad(features, [[0, 0], sides, sides, [0, 0]]) if self.pads else features
        )


class ConvNeXt(Backbone):
    classifier_input = "stage5"

    def __init__(self, variant: str, settings: BackboneSettings) -> None:
        super().__init__(variant, settings)
        self.strides["res1"] = self.strides["stage1"] = 4
        width, third_depth = VARIANTS[variant]
        depths = (3, 3, third_depth, 3)
        widths = [3, *(width * 2**number for number in range(4))]
        keep_probs = (settings.keep_prob(n / (sum(depths) - 1)) for n in range(sum(depths)))
        self.downsamples, self.stages = [], []
        for number, depth in enumerate(depths):
            self.downsamples.append(Downsample(number, widths[number], widths[number + 1]))
            blocks = [
                ConvNeXtBlock(f"layer_with_weights-{n}", widths[number + 1], next(keep_probs))
                for n in range(depth)
            ]
            self.stages.append(Chain(blocks, f"stages.{number}"))

    def call(self, images: tf.Tensor) -> Features:
        features: Features = {}
        current = images
        for level, downsample, stage in zip(
            range(2, 6), self.downsamples, self.stages, strict=True
        ):
            current = downsample(current)
            features.setdefault("stage1", current)
            current = features[f"stage{level}"] = stage(current)
        return with_activations(features, gelu)

    def adopt(self, conventions: PretrainedConfig) -> None:
        super().adopt(conventions)
        for downsample in self.downsamples:
            downsample.pads = conventions.padding != "pytorch"

    def schemes(self) -> Sequence[Scheme]:
        timm = _rules(
            ["stem", *(f"stages.{s}.downsample" for s in (1, 2, 3))],
            [f"stages.{s}.blocks" for s in range(4)],
            ("conv_dw", "norm", "mlp.fc1", "mlp.fc2", "gamma"),
        )
        torchvision = _rules(
            [f"features.{2 * s}" for s in range(4)],
            [f"features.{2 * s + 1}" for s in range(4)],
            ("block.0", "block.2", "block.3", "block.5", "layer_scale"),
        )
        return [
            Scheme(rules, trunk, [("layer_norm", norm), ("linear", dense)])
            for rules, trunk, norm, dense in (
                (timm, r"stages\.", "head.norm", "head.fc"),
                (torchvision, r"features\.", "classifier.0", "classifier.2"),
            )
        ]


def _rules(downsamples: list[str], stages: list[str], parts: Sequence[str]) -> list[Rule]:
    """From a library's names of those, and of the five parts of a block."""
    rules = []
    for number, (downsample, stage) in enumerate(zip(downsamples, stages, strict=True)):
        kinds = (pytorch_linear, pytorch_layer_norm)[:: -1 if number else 1]
        for n, kind in enumerate(kinds):
            rules += kind(f"{downsample}.{n}", f"downsample_layers/{number}/layer_with_weights-{n}")
        mix, norm, widen, narrow, scale = (f"{stage}.{{b}}.{part}" for part in parts)
        ours = f"stages/{number}/layer_with_weights-{{b}}"
        rules += [
            *pytorch_linear(mix, f"{ours}/depthwise_conv"),
            *pytorch_layer_norm(norm, f"{ours}/norm"),
            *pytorch_linear(widen, f"{ours}/pointwise_conv1", (1, 0)),
            *pytorch_linear(narrow, f"{ours}/pointwise_conv2", (1, 0)),
            Rule(scale, f"{ours}/layer_scale", (None, None, None, 0), edit=np.ravel),
        ]
    return rules
