"""DeepLab2's ResNets, plain, wide and axial. They stride where the original has a max-pool."""

import dataclasses
from collections.abc import Callable, Iterator

import tensorflow as tf

from deeplab.backbones.base import Backbone, BackboneSettings, Features, with_activations
from deeplab.backbones.stages import Blocks, BlockSpec, block_specs
from deeplab.layers.activations import Activation, gelu, relu
from deeplab.layers.base import Chain, Layer
from deeplab.layers.conv import ConvNorm


def plain_stem(blocks: Blocks) -> Layer:
    channels = round(64 * blocks.settings.stem_width_multiplier)
    size = 3 if blocks.wide else 7
    return ConvNorm(channels, size, name="_stem", norm=blocks.settings.norm, stride=2)


def inception_stem(blocks: Blocks) -> Layer:
    """Three 3x3 convolutions in place of the 7x7."""
    norm, activation = blocks.settings.norm, blocks.activation
    narrow, wide = (int(width * blocks.settings.stem_width_multiplier) for width in (64, 128))
    steps = [
        ConvNorm(narrow, 3, name="_conv1_bn_act", norm=norm, activation=activation, stride=2),
        ConvNorm(narrow, 3, name="_conv2_bn_act", norm=norm, activation=activation),
        ConvNorm(wide, 3, name="_conv3_bn", norm=norm),
    ]
    return Chain(steps, "_stem")


@dataclasses.dataclass(frozen=True)
class Variant:
    stem: Callable[[Blocks], Layer] = plain_stem
    wide: bool = False
    axial_from: int = 0
    activation: Activation = relu

    def blocks(self, settings: BackboneSettings) -> Blocks:
        return Blocks(settings, self.activation, self.wide, self.axial_from)

    def stages(self, settings: BackboneSettings) -> Iterator[tuple[int, list[BlockSpec], int]]:
        """The level, block_specs and channels of each stage. A wide network has one at stride 2."""
        if self.wide:
            channels = 4 * round(32 * settings.stem_width_multiplier)
            yield 1, list(block_specs(3, 2, 2, settings.output_stride)), channels
        for level, depth in enumerate((3, 6, 3, 3) if self.wide else (3, 4, 6, 3), start=2):
            depth = int(depth * settings.backbone_layer_multiplier)
            specs = block_specs(depth, 2 ** (level - 1), 2**level, settings.output_stride)
            yield level, list(specs), 4 * round(16 * 2**level * settings.backbone_width_multiplier)


VARIANTS = {
    "resnet50": Variant(),
    "resnet50_beta": Variant(inception_stem),
    "wide_resnet41": Variant(wide=True),
    "swidernet": Variant(wide=True),  # Wide ResNet-41 under the name that its scaled forms go by.
    "axial_swidernet": Variant(wide=True, axial_from=16),
    # The S and L forms differ only by the config's backbone_width_multiplier, as in DeepLab2.
    "axial_resnet_s": Variant(axial_from=2),
    "axial_resnet_l": Variant(axial_from=2),
    "axial_deeplab_s": Variant(inception_stem, axial_from=2),
    "axial_deeplab_l": Variant(inception_stem, axial_from=2),
    "max_deeplab_s_backbone": Variant(inception_stem, axial_from=16),
    "axial_resnet50": Variant(inception_stem, axial_from=16, activation=gelu),
}


class ResNet(Backbone):
    def __init__(self, variant: str, settings: BackboneSettings) -> None:
        super().__init__(variant, settings)
        layout = VARIANTS[variant]
        blocks = layout.blocks(settings)
        self.activation = layout.activation
        self.stem = layout.stem(blocks)
        self.stages = [
            Chain([blocks.block(spec, channels) for spec in specs], f"_stage{level}")
            for level, specs, channels in layout.stages(settings)
        ]

    def call(self, images: tf.Tensor) -> Features:
        current = self.stem(images)
        features = {"stage1": current}
        for stage in self.stages:
            current = features[stage.name.removeprefix("_")] = stage(current)
        return with_activations(features, self.activation)
