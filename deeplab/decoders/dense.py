"""Panoptic-DeepLab's decoder and head (arXiv:1911.10194), which other methods use too."""

from collections.abc import Mapping, Sequence

import keras
import tensorflow as tf

from deeplab.decoders.aspp import ASPP, Pyramid
from deeplab.layers.activations import Activation
from deeplab.layers.base import Layer, Role
from deeplab.layers.conv import Conv, ConvNorm, conv_stack
from deeplab.layers.norm import Norm
from deeplab.ops.resize import Grid, spatial_size


def join_skip(features: tf.Tensor, skip: tf.Tensor, grid: Grid) -> tf.Tensor:
    """Upsamples coarse `features` to `skip`, and stacks the two."""
    return tf.concat([grid.bilinear(features, spatial_size(skip)), skip], axis=-1)


class Decoder(Layer):
    """ASPP on one feature, then for each skip (feature, channels): upsample, join and mix."""

    def __init__(
        self,
        *,
        name: str,
        feature: str,
        pyramid: Pyramid,
        skips: Sequence[tuple[str, int]],
        channels: int,
        separable: bool,
        norm: Norm,
        activation: Activation,
    ) -> None:
        super().__init__(name)
        self.feature, self._skips = feature, tuple(key for key, _ in skips)
        self.aspp = ASPP(pyramid, name="_aspp", norm=norm, activation=activation)
        self.projections, self.mixers = [], []
        for n, (_, width) in enumerate(skips, start=1):
            self.projections.append(
                ConvNorm(width, name=f"_low_level_conv{n}", norm=norm, activation=activation)
            )
            self.mixers.append(
                conv_stack(
                    channels,
                    5,
                    name=f"_fusion_conv{n}",
                    norm=norm,
                    activation=activation,
                    separable=separable,
                )
            )

    def call(self, features: Mapping[str, tf.Tensor], zoom: float = 1.0) -> tf.Tensor:
        current = self.aspp(features[self.feature], zoom=zoom)
        for key, project, mix in zip(self._skips, self.projections, self.mixers, strict=True):
            current = mix(join_skip(current, project(features[key]), self.grid))
        return current


class Head(Layer):
    """A 5x5 convolution and a linear layer, which gives float32 whatever the precision."""

    inline = True

    def __init__(
        self,
        *,
        body_name: str,
        last_name: str,
        hidden: int,
        channels: int,
        separable: bool,
        norm: Norm,
        activation: Activation,
        role: Role | None = None,
    ) -> None:
        super().__init__("head")
        self.body = conv_stack(
            hidden, 5, name=body_name, norm=norm, activation=activation, separable=separable
        )
        small = keras.initializers.TruncatedNormal(stddev=0.01)
        self.last = Conv(channels, name=last_name, bias=True, initializer=small, dtype="float32")
        self.last.role = role

    def call(self, features: tf.Tensor) -> tf.Tensor:
        return self.last(self.body(features))
