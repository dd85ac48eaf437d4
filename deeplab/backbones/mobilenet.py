"""MobileNetV3 (arXiv:1905.02244)."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from deeplab.backbones.base import Backbone, BackboneSettings, Features, with_stage_names
from deeplab.backbones.inverted_residual import InvertedResidual, round_channels
from deeplab.layers.activations import Activation, hard_sigmoid, hard_swish, relu
from deeplab.layers.conv import ConvNorm
from deeplab.layers.squeeze_excite import SqueezeExcite
from deeplab.weights.pretrained_config import PYTORCH_IMAGENET, PretrainedConfig
from deeplab.weights.rules import Scheme, pytorch_conv_norm


class Row(NamedTuple):
    """One block, as in the paper's tables 1 and 2."""

    size: int
    expanded: int
    channels: int
    gated: bool
    activation: Activation
    stride: int
    feature: str = ""  # Taps the block after its depthwise convolution.


VARIANTS = {
    "mobilenet_v3_large": (
        Row(3, 16, 16, False, relu, 1, "res1"),
        Row(3, 64, 24, False, relu, 2),
        Row(3, 72, 24, False, relu, 1, "res2"),
        Row(5, 72, 40, True, relu, 2),
        Row(5, 120, 40, True, relu, 1),
        Row(5, 120, 40, True, relu, 1, "res3"),
        Row(3, 240, 80, False, hard_swish, 2),
        Row(3, 200, 80, False, hard_swish, 1),
        Row(3, 184, 80, False, hard_swish, 1),
        Row(3, 184, 80, False, hard_swish, 1),
        Row(3, 480, 112, True, hard_swish, 1),
        Row(3, 672, 112, True, hard_swish, 1, "res4"),
        Row(5, 672, 160, True, hard_swish, 2),
        Row(5, 960, 160, True, hard_swish, 1),
        Row(5, 960, 160, True, hard_swish, 1),
    ),
    "mobilenet_v3_small": (
        Row(3, 16, 16, True, relu, 2, "res2"),
        Row(3, 72, 24, False, relu, 2),
        Row(3, 88, 24, False, relu, 1, "res3"),
        Row(5, 96, 40, True, hard_swish, 2),
        Row(5, 240, 40, True, hard_swish, 1),
        Row(5, 240, 40, True, hard_swish, 1),
        Row(5, 120, 48, True, hard_swish, 1),
        Row(5, 144, 48, True, hard_swish, 1, "res4"),
        Row(5, 288, 96, True, hard_swish, 2),
        Row(5, 576, 96, True, hard_swish, 1),
        Row(5, 576, 96, True, hard_swish, 1),
    ),
}


class MobileNetV3(Backbone):
    def __init__(self, variant: str, settings: BackboneSettings) -> None:
        super().__init__(variant, settings)
        self._rows = VARIANTS[variant]
        norm, width = settings.norm, settings.backbone_width_multiplier
        nominal_in, channels_in, nominal_stride = 16, round_channels(16 * width), 2
        self.stem = ConvNorm(
            channels_in, 3, name="_blocks.0", norm=norm, activation=hard_swish, stride=2
        )
        self.blocks = []
        for number, row in enumerate(self._rows, start=1):
            channels = round_channels(row.channels * width)
            expanded = round_channels(channels_in * (row.expanded / nominal_in))
            # DeepLab2's weights were trained with a true sigmoid, not the paper's hard one.
            hidden = round_channels(expanded // 4)
            gate = SqueezeExcite(name="_squeeze_excitation", gate=tf.sigmoid, hidden=hidden)
            block = InvertedResidual(
                name=f"_blocks.{number}",
                norm=norm,
                activation=row.activation,
                expanded=expanded if row.expanded > nominal_in else None,
                channels=channels,
                size=row.size,
                stride=row.stride if nominal_stride < settings.output_stride else 1,
                rate=max(nominal_stride // settings.output_stride, 1),
                gate=gate if row.gated else None,
                residual=row.stride == 1 and channels == channels_in,
            )
            self.blocks.append(block)
            nominal_in, channels_in = row.channels, channels
            nominal_stride *= row.stride
        self.top = ConvNorm(
            round_channels(6 * nominal_in * width),
            name=f"_blocks.{len(self._rows) + 1}",
            norm=norm,
            activation=hard_swish,
        )

    def call(self, images: tf.Tensor) -> Features:
        current = self.stem(images)
        features = {"res1": current}
        for row, block in zip(self._rows, self.blocks, strict=True):
            current, filtered = block(current)
            if row.feature:
                features[row.feature] = filtered
        features["res5"] = self.top(current)
        return with_stage_names(features)

    def adopt(self, conventions: PretrainedConfig) -> None:
        super().adopt(conventions)
        for block in self.blocks:
            if block.gate:
                block.gate.gate = hard_sigmoid if conventions.hard_gates else tf.sigmoid

    def schemes(self) -> Sequence[Scheme]:
        # timm starts a new stage wherever the width changes.
        rules = pytorch_conv_norm("conv_stem", "bn1", "_blocks/0")
        stages = itertools.groupby(
            zip(self._rows, self.blocks, strict=True), lambda p: p[0].channels
        )
        for stage, (_, members) in enumerate(stages):
            for number, (_, block) in enumerate(members):
                rules += block.timm_rules(f"blocks.{stage}.{number}")
        top = f"blocks.{stage + 1}.0"
        rules += pytorch_conv_norm(f"{top}.conv", f"{top}.bn1", f"_blocks/{len(self._rows) + 1}")
        head = [("hard_swish", "conv_head"), ("linear", "classifier")]
        names = r"(tf_)?mobilenetv3_(small|large)_\d+"
        return [Scheme(rules, r"blocks\.", head, architectures=names), self._torchvision()]

    def _torchvision(self) -> Scheme:
        rules = []
        for n in (0, len(self.blocks) + 1):
            rules += pytorch_conv_norm(f"features.{n}.0", f"features.{n}.1", f"_blocks/{n}")
        for n, block in enumerate(self.blocks, start=1):
            rules += block.torchvision_rules(f"features.{n}")
        head = [("hard_swish", "classifier.0"), ("linear", "classifier.3")]
        conventions = dataclasses.replace(PYTORCH_IMAGENET, batchnorm_epsilon=1e-3)
        return Scheme(rules, r"features\.", head, conventions)
