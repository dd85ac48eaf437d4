"""DeepLab2's ResNets, which stride in their first stage where the original has a max-pool."""

import dataclasses
from collections.abc import Callable

import tensorflow as tf

from deeplab.backbones.base import Backbone, BackboneSettings, Features
from deeplab.backbones.stages import Blocks, sites
from deeplab.layers.base import Chain, Layer
from deeplab.layers.conv import ConvNorm


def plain_stem(blocks: Blocks) -> Layer:
    channels = round(64 * blocks.settings.stem_width_multiplier)
    return ConvNorm(channels, 7, name="_stem", norm=blocks.settings.norm, stride=2)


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
class Design:
    stem: Callable[[Blocks], Layer] = plain_stem
    depths: tuple[int, ...] = (3, 4, 6, 3)


DESIGNS = {
    "resnet50": Design(),
    "resnet50_beta": Design(inception_stem),
}


class ResNet(Backbone):
    def __init__(self, variant: str, settings: BackboneSettings) -> None:
        super().__init__(variant, settings)
        design, blocks = DESIGNS[variant], Blocks(settings)
        self.activation = blocks.activation
        self.stem = design.stem(blocks)
        self.stages = []
        for level, depth in enumerate(design.depths, start=2):
            channels = 4 * round(16 * 2**level * settings.backbone_width_multiplier)
            depth = int(depth * settings.backbone_layer_multiplier)
            places = sites(depth, 2 ** (level - 1), 2**level, settings.output_stride)
            members = [blocks.bottleneck(site, channels) for site in places]
            self.stages.append(Chain(members, f"_stage{level}"))

    def call(self, images: tf.Tensor) -> Features:
        features, current = {}, images
        for level, stage in enumerate([self.stem, *self.stages], start=1):
            current = features[f"stage{level}"] = stage(current)
            features[f"res{level}"] = self.activation(current)
        return features
