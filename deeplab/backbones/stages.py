"""Where the blocks of a residual stage stand, and what they are made of."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

from deeplab.backbones.base import BackboneSettings
from deeplab.layers.activations import Activation, relu, rounded_hard_sigmoid
from deeplab.layers.attention import whole_heads
from deeplab.layers.axial import AxialAttention
from deeplab.layers.base import Layer
from deeplab.layers.conv import ConvNorm
from deeplab.layers.residual import Residual
from deeplab.layers.squeeze_excite import SqueezeExcite
from deeplab.layers.switchable import SwitchableConvNorm


class BlockSpec(NamedTuple):
    """A block's place. Nominal strides are those of the network without any dilation."""

    number: int  # From 1 within the stage.
    nominal_in: int
    nominal_out: int
    output_stride: int

    @property
    def stride(self) -> int:
        return self.nominal_out // self.nominal_in if self.nominal_in < self.output_stride else 1

    @property
    def rate_in(self) -> int:
        """The dilation that makes up for the strides left out before this block."""
        return max(self.nominal_in // self.output_stride, 1)

    @property
    def rate_out(self) -> int:
        return max(self.nominal_out // self.output_stride, 1)


def block_specs(
    depth: int, nominal_in: int, nominal_out: int, output_stride: int
) -> Iterator[BlockSpec]:
    """The blocks of a stage, of which only the first changes the resolution."""
    for number in range(1, depth + 1):
        yield BlockSpec(
            number, nominal_in if number == 1 else nominal_out, nominal_out, output_stride
        )


@dataclasses.dataclass(frozen=True)
class Blocks:
    """Makes the residual blocks of one network. `channels` is always a block's output width."""

    settings: BackboneSettings
    activation: Activation = relu
    wide: bool = False  # The blocks of Wide ResNet (arXiv:1611.10080), and wider attention.
    axial_from: int = 0  # The nominal stride from which blocks attend; 0 for never.

    def block(self, spec: BlockSpec, channels: int) -> Residual:
        """The kind of block that this network has at `spec`."""
        if spec.nominal_in >= self.axial_from > 0:
            return self.axial(spec, channels)
        if not self.wide:
            return self.bottleneck(spec, channels)
        if spec.nominal_out < 32:
            return self.basic(spec, channels)
        return self.bottleneck(spec, channels, middle=2)

    def axial(self, spec: BlockSpec, channels: int) -> Residual:
        """A bottleneck with axial attention in place of its 3x3."""
        keys = whole_heads(channels // 4 * (2 if self.wide else 1))
        attention = AxialAttention(
            keys=keys,
            values=2 * keys,
            stride=spec.stride,
            norm=self.settings.norm,
            activation=self.activation,
        )
        return self._sandwich(2 * keys, attention, spec, channels)

    def basic(self, spec: BlockSpec, channels: int) -> Residual:
        """Two 3x3 convolutions."""
        first = self._spatial(channels, "_conv1_bn_act", spec, spec.stride, spec.rate_in)
        second = self._spatial(channels, "_conv2_bn", spec, 1, spec.rate_out, last=True)
        return self._residual([first, second], spec, channels)

    def bottleneck(self, spec: BlockSpec, channels: int, *, middle: int = 1) -> Residual:
        """1x1 to a quarter of the width, 3x3 to `middle` quarters, and 1x1 back."""
        width = channels // 4
        mixer = self._spatial(middle * width, "_conv2_bn_act", spec, spec.stride, spec.rate_in)
        return self._sandwich(width, mixer, spec, channels)

    def keep_prob(self, spec: BlockSpec) -> float:
        if spec.nominal_in < (4 if self.wide else 16):
            return 1.0
        return self.settings.keep_prob((math.log2(spec.nominal_in) - 1) / 4)

    def _sandwich(self, width: int, mixer: Layer, spec: BlockSpec, channels: int) -> Residual:
        norm = self.settings.norm
        reduce = ConvNorm(width, name="_conv1_bn_act", norm=norm, activation=self.activation)
        expand = ConvNorm(channels, name="_conv3_bn", norm=norm, gamma=0)
        return self._residual([reduce, mixer, expand], spec, channels)

    def _spatial(
        self,
        channels: int,
        name: str,
        spec: BlockSpec,
        stride: int,
        rate: int,
        *,
        last: bool = False,
    ) -> Layer:
        switchable = spec.nominal_out >= self.settings.use_sac_beyond_stride > 0
        unit = SwitchableConvNorm if switchable else functools.partial(ConvNorm, size=3)
        return unit(
            channels,
            name=name,
            norm=self.settings.norm,
            activation=None if last else self.activation,
            stride=stride,
            rate=rate,
            gamma=0 if last else 1,  # A new block starts as the identity.
        )

    def _residual(self, branch: list[Layer], spec: BlockSpec, channels: int) -> Residual:
        if self.settings.use_squeeze_and_excite:
            branch.append(SqueezeExcite(name="_squeeze_and_excite", gate=rounded_hard_sigmoid))
        return Residual(
            branch,
            name=f"_block{spec.number}",
            channels=channels,
            norm=self.settings.norm,
            activation=self.activation,
            stride=spec.stride,
            keep_prob=self.keep_prob(spec),
        )
