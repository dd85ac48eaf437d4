"""MaX-DeepLab's encoders (arXiv:2012.00759): a ResNet, a transformer, and stacked decoders.

After the ResNet, features travel down to stride 4 and back up, once for each stack, and at last
down again. Stages that ImageNet training does not reach have "_extra" in their names.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from deeplab.backbones import resnet
from deeplab.backbones.base import Backbone, BackboneSettings, Features, with_activations
from deeplab.backbones.stages import Blocks, BlockSpec, block_specs
from deeplab.layers.attention import whole_heads
from deeplab.layers.base import Layer
from deeplab.layers.conv import ConvNorm
from deeplab.layers.fuse import Fuse
from deeplab.layers.transformer import DualPathTransformer, TransformerParts

_FINEST = 4


@dataclasses.dataclass(frozen=True)
class Variant:
    trunk: resnet.Variant
    pretrained_stacks: int
    extra_stacks: int = 0
    extra_depth: int = 0  # Blocks in each extra stage; 0 for no extra stages at all.
    transformer_from: int = 0  # The nominal stride from which one follows each block.
    memory: int = 0  # Its channels.


VARIANTS = {
    "max_deeplab_s": Variant(resnet.VARIANTS["max_deeplab_s_backbone"], 0, 0, 1, 32, 256),
    "max_deeplab_l": Variant(resnet.VARIANTS["axial_swidernet"], 1, 1, 3, 16, 512),
    "max_deeplab_l_backbone": Variant(resnet.VARIANTS["axial_swidernet"], 1),
}


class Stage(Layer):
    """Residual blocks, with a transformer after each or after none."""

    def __init__(self, name: str, blocks: Sequence[Layer], transformers: Sequence[Layer]) -> None:
        super().__init__(name)
        self.blocks, self.transformers = list(blocks), list(transformers)

    def call(
        self, pixels: tf.Tensor, memory: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor | None]:
        for number, block in enumerate(self.blocks):
            pixels = block(pixels)
            if self.transformers:
                pixels, memory = self.transformers[number](pixels, memory)
        return pixels, memory


class DecoderLevel(NamedTuple):
    """One stride on the decoders' way: what arrives there is fused, and then refined."""

    stride: int
    fuse: Fuse
    pretrained: Stage | None
    extra: Stage | None


class StackedResNet(Backbone):
    """With extra stages it also gives MaX-DeepLab's inputs.

    Those are the maps `feature_semantic` and `feature_panoptic`, and the [B, N, C] sequences
    `transformer_class_feature` and `transformer_mask_feature`.
    """

    def __init__(self, variant: str, settings: BackboneSettings) -> None:
        super().__init__(variant, settings)
        self._layout = layout = VARIANTS[variant]
        self._blocks: Blocks = layout.trunk.blocks(settings)
        self._memory_channels = whole_heads(layout.memory * settings.transformer_width_multiplier)
        self.stem = layout.trunk.stem(self._blocks)
        self.stages = [
            self._stage(f"_stage{level}", specs, channels, 2 ** (level - 1))
            for level, specs, channels in layout.trunk.stages(settings)
        ]
        self.bridge = None  # From the ResNet to an extra decoder, if no pretrained one is between.
        if layout.extra_depth and not layout.pretrained_stacks:
            self.bridge = self._level_stage("_stage5_extra", layout.extra_depth, 32, 16)
        self.levels = self._plan_levels()
        if layout.extra_depth:
            self.strides["feature_panoptic"] = _FINEST
            self.strides["feature_semantic"] = (
                _FINEST if layout.extra_stacks else settings.output_stride
            )
            self.readouts = {
                f"transformer_{role}_feature": ConvNorm(
                    self._memory_channels,
                    name=f"_{role}_feature_extra",
                    norm=settings.norm,
                    activation=self._blocks.activation,
                )
                for role in ("class", "mask")
            }

    def is_pretrained(self, key: str) -> bool:
        return not any(mark in key for mark in ("_transformer", "_extra", "memory_feature"))

    def build(self, input_shape: Sequence[int]) -> None:
        if self._layout.memory:
            shape = (1, self._blocks.settings.num_mask_slots, self._memory_channels)
            initializer = keras.initializers.TruncatedNormal(stddev=1)
            self.memory = self.add_weight(shape, initializer, name="memory_feature")

    def call(self, images: tf.Tensor) -> Features:
        activation = self._blocks.activation
        memory = tf.tile(self.memory, [tf.shape(images)[0], 1, 1]) if self._layout.memory else None
        current = self.stem(images)
        stages = {"stage1": current}
        for stage in self.stages:
            current, memory = stage(current, memory=memory)
            stages[stage.name.removeprefix("_")] = current
        features = with_activations(stages, activation)
        if self.bridge:
            current, memory = self.bridge(current, memory=memory)

        earlier = {
            self.strides[name]: [maps] for name, maps in {**stages, "stage5": current}.items()
        }
        for level in self.levels:
            current = level.fuse([current, *earlier[level.stride][-2:]])
            if level.pretrained:
                current, memory = level.pretrained(current, memory=memory)
                features["backbone_output"] = activation(current)
            if level.extra:
                current, memory = level.extra(current, memory=memory)
            earlier[level.stride].append(current)

        if self._layout.extra_depth:
            features["feature_panoptic"] = activation(current)
            # With extra stacks, the visit to the finest stride before the last one.
            deep = self._layout.extra_stacks
            features["feature_semantic"] = (
                activation(earlier[_FINEST][-2]) if deep else features["backbone_output"]
            )
            features |= {name: readout(memory) for name, readout in self.readouts.items()}
        return features

    def _plan_levels(self) -> list[DecoderLevel]:
        layout, settings = self._layout, self._blocks.settings
        top = settings.output_stride
        down = [stride for stride in (16, 8, _FINEST) if stride < top]
        stack = [*down, *(2 * stride for stride in reversed(down))]
        pretrained = len(stack) * layout.pretrained_stacks
        route = stack * (layout.pretrained_stacks + layout.extra_stacks)
        route += down if layout.extra_depth else []

        levels = []
        for number, (previous, stride) in enumerate(itertools.pairwise([top, *route]), start=1):
            name, nominal = f"_decoder_stage{number}", 32 if stride == top else stride
            fuse = Fuse(
                f"{name}_resized_fuse" if number <= pretrained else f"{name}_extra_resized_fuse",
                self._channels(nominal),
                norm=settings.norm,
                activation=self._blocks.activation,
                halves=previous < stride,
            )
            first = self._level_stage(name, 1, nominal, stride) if number <= pretrained else None
            extra = None
            if layout.extra_depth and number >= pretrained:
                extra = self._level_stage(f"{name}_extra", layout.extra_depth, nominal, stride)
            levels.append(DecoderLevel(stride, fuse, first, extra))
        return levels

    def _channels(self, nominal: int) -> int:
        return 4 * round(16 * nominal * self._blocks.settings.backbone_width_multiplier)

    def _level_stage(self, name: str, depth: int, nominal: int, scale: int) -> Stage:
        specs = block_specs(depth, nominal, nominal, self._blocks.settings.output_stride)
        return self._stage(name, list(specs), self._channels(nominal), scale)

    def _stage(self, name: str, specs: Sequence[BlockSpec], channels: int, scale: int) -> Stage:
        """Its transformers are as wide as suits features of stride `scale`."""
        blocks = self._blocks
        keys = whole_heads(self._memory_channels * scale / 32)
        hidden = whole_heads(2048 * blocks.settings.transformer_width_multiplier)
        transformers = [
            DualPathTransformer(
                f"_block{spec.number}_transformer",
                TransformerParts(
                    keys, hidden, blocks.settings.norm, blocks.activation, blocks.keep_prob(spec)
                ),
            )
            for spec in specs
            if spec.nominal_out >= self._layout.transformer_from > 0
        ]
        return Stage(name, [blocks.block(spec, channels) for spec in specs], transformers)
