"""The block of MobileNetV3 and EfficientNet (arXiv:1801.04381)."""

import tensorflow as tf

from deeplab.layers.activations import Activation
from deeplab.layers.base import Block
from deeplab.layers.conv import ConvNorm
from deeplab.layers.dropout import Dropout
from deeplab.layers.norm import Norm
from deeplab.layers.squeeze_excite import SqueezeExcite
from deeplab.weights.rules import Rule, pytorch_conv_norm, pytorch_linear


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
        keep_prob: float = 1.0,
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
        self.drop_path = Dropout(1 - keep_prob, whole_examples=True) if residual else None

    def call(self, features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        filtered = self.depthwise(self.expand(features) if self.expand else features)
        output = self.project(self.gate(filtered) if self.gate else filtered)
        return (features + self.drop_path(output) if self.drop_path else output), filtered

    def timm_rules(self, theirs: str) -> list[Rule]:
        """From timm's block of the name `theirs`. It numbers its batch norms as they come."""
        ours = self.name.replace(".", "/")
        units = [
            ("conv_dw", "_conv2_bn_act"),
            ("conv_pwl" if self.expand else "conv_pw", "_conv3_bn"),
        ]
        if self.expand:
            units.insert(0, ("conv_pw", "_conv1_bn_act"))
        rules = []
        for number, (conv, unit) in enumerate(units, start=1):
            names = (f"{theirs}.{conv}", f"{theirs}.bn{number}", f"{ours}/{unit}")
            rules += pytorch_conv_norm(*names, depthwise=conv == "conv_dw")
        for part in ("reduce", "expand") if self.gate else ():
            rules += pytorch_linear(
                f"{theirs}.se.conv_{part}", f"{ours}/_squeeze_excitation/_se_{part}"
            )
        return rules
