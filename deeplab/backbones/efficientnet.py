"""EfficientNet B0 to B7 (arXiv:1905.11946)."""

import dataclasses
import math
from collections.abc import Sequence

import tensorflow as tf

from deeplab.backbones.base import Backbone, BackboneSettings, Features, with_stage_names
from deeplab.backbones.inverted_residual import InvertedResidual, round_channels
from deeplab.layers.conv import ConvNorm
from deeplab.layers.squeeze_excite import SqueezeExcite
from deeplab.weights.pretrained_config import PYTORCH_IMAGENET, PretrainedConfig
from deeplab.weights.rules import Rule, Scheme, pytorch_conv_norm

# name: (width factor, depth factor)
VARIANTS = {
    "efficientnet_b0": (1.0, 1.0),
    "efficientnet_b1": (1.0, 1.1),
    "efficientnet_b2": (1.1, 1.2),
    "efficientnet_b3": (1.2, 1.4),
    "efficientnet_b4": (1.4, 1.8),
    "efficientnet_b5": (1.6, 2.2),
    "efficientnet_b6": (1.8, 2.6),
    "efficientnet_b7": (2.0, 3.1),
}

_TRAINED_SIDES = dict(zip(VARIANTS, (224, 240, 260, 300, 380, 456, 528, 600), strict=True))

# B0's stages: (kernel size, stride, expansion, channels, blocks, the feature that it ends in)
_STAGES = (
    (3, 1, 1, 16, 1, "res1"),
    (3, 2, 6, 24, 2, "res2"),
    (5, 2, 6, 40, 2, "res3"),
    (3, 2, 6, 80, 3, ""),
    (5, 1, 6, 112, 3, "res4"),
    (5, 2, 6, 192, 4, ""),
    (3, 1, 6, 320, 1, ""),
)


class EfficientNet(Backbone):
    family = "efficientnet"

    def __init__(self, variant: str, settings: BackboneSettings) -> None:
        super().__init__(variant, settings)
        (width, depth), norm = VARIANTS[variant], settings.norm
        channels_in, nominal_stride = round_channels(32 * width), 2
        self.stem = ConvNorm(
            channels_in, 3, name="_stem", norm=norm, activation=tf.nn.silu, stride=2
        )
        total, done = sum(math.ceil(stage[4] * depth) for stage in _STAGES), 0
        self.stages: list[list[InvertedResidual]] = []
        for level, (size, first_stride, expansion, channels, count, _) in enumerate(_STAGES):
            channels, blocks = round_channels(channels * width), []
            for number in range(math.ceil(count * depth)):
                stride = 1 if number else first_stride
                gate = SqueezeExcite(
                    name="_squeeze_excitation",
                    gate=tf.sigmoid,
                    hidden=channels_in // 4,
                    activation=tf.nn.silu,
                )
                block = InvertedResidual(
                    name=f"_blocks.{level}.{number}",
                    norm=norm,
                    activation=tf.nn.silu,
                    expanded=channels_in * expansion if expansion > 1 else None,
                    channels=channels,
                    size=size,
                    stride=stride if nominal_stride < settings.output_stride else 1,
                    rate=max(nominal_stride // settings.output_stride, 1),
                    gate=gate,
                    residual=stride == 1 and channels == channels_in,
                    keep_prob=settings.keep_prob(done / total),
                )
                blocks.append(block)
                channels_in, nominal_stride, done = channels, nominal_stride * stride, done + 1
            self.stages.append(blocks)
        self.top = ConvNorm(
            round_channels(1280 * width), name="_top", norm=norm, activation=tf.nn.silu
        )

    def call(self, images: tf.Tensor) -> Features:
        features, current = {}, self.stem(images)
        for (*_, feature), blocks in zip(_STAGES, self.stages, strict=True):
            for block in blocks:
                current, _ = block(current)
            if feature:
                features[feature] = current
        return with_stage_names({**features, "res5": self.top(current)})

    def adopt(self, conventions: PretrainedConfig) -> None:
        super().adopt(conventions)
        side = _TRAINED_SIDES[self.variant]
        for unit in (self.stem, *(block.depthwise for block in tf.nest.flatten(self.stages))):
            unit.conv.pads_less_before = conventions.padding == "static" and side % 2 == 0
            side = math.ceil(side / unit.conv.stride)

    def schemes(self) -> Sequence[Scheme]:
        def ends(stem: tuple[str, str], top: tuple[str, str]) -> list[Rule]:
            return pytorch_conv_norm(*stem, "_stem") + pytorch_conv_norm(*top, "_top")

        timm = ends(("conv_stem", "bn1"), ("conv_head", "bn2"))
        vision = ends(("features.0.0", "features.0.1"), ("features.8.0", "features.8.1"))
        ported = ends(("_conv_stem", "_bn0"), ("_conv_head", "_bn1"))
        for count, block in enumerate(tf.nest.flatten(self.stages)):
            _, stage, number = block.name.split(".")
            timm += block.timm_rules(f"blocks.{stage}.{number}")
            vision += block.torchvision_rules(f"features.{int(stage) + 1}.{number}")
            ported += block.efficientnet_pytorch_rules(f"_blocks.{count}")
        wide = dataclasses.replace(PYTORCH_IMAGENET, batchnorm_epsilon=1e-3)
        of_vision = wide if self.variant >= "efficientnet_b5" else PYTORCH_IMAGENET
        static = dataclasses.replace(wide, padding="static")
        names = r"(tf_)?efficientnet_b\d"
        return [
            Scheme(timm, r"blocks\.", [("linear", "classifier")], architectures=names),
            Scheme(vision, r"features\.", [("linear", "classifier.1")], of_vision),
            Scheme(ported, r"_blocks\.", [("linear", "_fc")], static),
        ]
