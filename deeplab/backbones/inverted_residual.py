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
        convs = ["conv_pw", "conv_dw", "conv_pwl"] if self.expand else ["conv_dw", "conv_pw"]
        units = [(conv, f"bn{number}") for number, conv in enumerate(convs, start=1)]
        return self._rules(theirs, units, ("se.conv_reduce", "se.conv_expand"))

    def torchvision_rules(self, theirs: str) -> list[Rule]:
        """It numbers all parts as they come, and the gate is the last but one."""
        numbers = list(range(2 + bool(self.expand) + bool(self.gate)))
        gate = numbers.pop(-2) if self.gate else None
        units = [(f"block.{number}.0", f"block.{number}.1") for number in numbers]
        return self._rules(theirs, units, (f"block.{gate}.fc1", f"block.{gate}.fc2"))

    def efficientnet_pytorch_rules(self, theirs: str) -> list[Rule]:
        units = [
            (f"_{c}_conv", f"_bn{n}") for n, c in enumerate(("expand", "depthwise", "project"))
        ]
        return self._rules(theirs, units[not self.expand :], ("_se_reduce", "_se_expand"))

    def _rules(
        self, theirs: str, units: list[tuple[str, str]], gate: tuple[str, str]
    ) -> list[Rule]:
        """`units` are their convolutions, each with its batch norm."""
        ours, rules = self.name.replace(".", "/"), []
        own = filter(None, (self.expand, self.depthwise, self.project))
        for (conv, norm), unit in zip(units, own, strict=True):
            names = (f"{theirs}.{conv}", f"{theirs}.{norm}", f"{ours}/{unit.name}")
            rules += pytorch_conv_norm(*names, depthwise=unit is self.depthwise)
        for layer, part in zip(gate, ("reduce", "expand"), strict=True) if self.gate else ():
            rules += pytorch_linear(f"{theirs}.{layer}", f"{ours}/_squeeze_excitation/_se_{part}")
        return rules
