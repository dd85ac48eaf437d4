"""MobileNetV3 (arXiv:1905.02244)."""

from typing import NamedTuple

import tensorflow as tf

from deeplab.backbones.base import Backbone, BackboneSettings, Features
from deeplab.layers.activations import Activation, hard_swish, relu
from deeplab.layers.base import Block
from deeplab.layers.conv import ConvNorm
from deeplab.layers.norm import Norm
from deeplab.layers.squeeze_excite import SqueezeExcite


class Row(NamedTuple):
    """One block, as in the paper's tables 1 and 2."""

    size: int
    expanded: int
    channels: int
    gated: bool
    activation: Activation
    stride: int
    feature: str = ""  # Taps the block after its depthwise convolution.


DESIGNS = {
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


def round_channels(channels: float) -> int:
    """The nearest multiple of 8 that is not more than a tenth too small."""
    rounded = max(8, int(channels + 4) // 8 * 8)
    return rounded + 8 if rounded < 0.9 * channels else rounded


class InvertedResidual(Block):
    """Expand, filter depthwise, gate, project. Returns its output and the filtered features."""

    def __init__(
        self,
        *,
        name: str,
        norm: Norm,
        activation: Activation,
        expanded: int | None,
        channels: int,
        size: int,
        stride: int,
        rate: int,
        gate: SqueezeExcite | None,
        residual: bool,
    ) -> None:
        super().__init__(name)
        self.expand = None
        if expanded:
            self.expand = ConvNorm(expanded, name="_conv1_bn_act", norm=norm, activation=activation)
        self.depthwise = ConvNorm(
            None,
            size,
            name="_conv2_bn_act",
            norm=norm,
            activation=activation,
            stride=stride,
            rate=rate,
        )
        self.gate = gate
        self.project = ConvNorm(channels, name="_conv3_bn", norm=norm)
        self.residual = residual

    def call(self, features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        filtered = self.depthwise(self.expand(features) if self.expand else features)
        output = self.project(self.gate(filtered) if self.gate else filtered)
        return (features + output if self.residual else output), filtered


class MobileNetV3(Backbone):
    def __init__(self, variant: str, settings: BackboneSettings) -> None:
        super().__init__(variant, settings)
        self._rows = DESIGNS[variant]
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
        stages = {name.replace("res", "stage"): maps for name, maps in features.items()}
        return {**features, **stages, "backbone_output": features["res5"]}
