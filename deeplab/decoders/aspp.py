"""Atrous spatial pyramid pooling (arXiv:1706.05587)."""

import dataclasses
import functools

import tensorflow as tf

from deeplab.layers.activations import Activation
from deeplab.layers.base import Layer
from deeplab.layers.conv import ConvNorm
from deeplab.layers.dropout import Dropout
from deeplab.layers.norm import Norm
from deeplab.ops.resize import spatial_size
from deeplab.types import Size


@dataclasses.dataclass(frozen=True)
class Pyramid:
    """The shape of an ASPP. Without `rates` it is a single 1x1 convolution."""

    channels: int
    rates: tuple[int, ...]
    dropout_rate: float = 0.1
    pool_window: Size | None = None
    """The feature size in training. Larger images are pooled over windows of this size, so the
    branch sees the context that it learnt from. None pools the whole map."""


class ASPP(Layer):
    def __init__(self, pyramid: Pyramid, *, name: str, norm: Norm, activation: Activation) -> None:
        super().__init__(name)
        conv = functools.partial(ConvNorm, pyramid.channels, norm=norm, activation=activation)
        self._pool_window = pyramid.pool_window
        self.branches = []
        if pyramid.rates:
            self.branches.append(conv(name="_conv_bn_act"))
            for number, rate in enumerate(pyramid.rates, start=1):
                self.branches.append(conv(3, name=f"_aspp_conv{number}._conv_bn_act", rate=rate))
            self.pooled = conv(name="_aspp_pool._conv_bn_act")
            self.dropout = Dropout(pyramid.dropout_rate)
        self.project = conv(name="_proj_conv_bn_act")

    def call(self, features: tf.Tensor, zoom: float = 1.0) -> tf.Tensor:
        """`zoom` is the factor by which multi-scale inference has resized the image."""
        if not self.branches:
            return self.project(features)
        size = spatial_size(features)
        context = self.grid.bilinear(self.pooled(self._pool(features, zoom)), size)
        stacked = tf.concat([*(branch(features) for branch in self.branches), context], axis=-1)
        return self.dropout(self.project(stacked))

    def _pool(self, features: tf.Tensor, zoom: float) -> tf.Tensor:
        size = tuple(features.shape[1:3])
        window = self.grid.scaled_size(self._pool_window, zoom) if self._pool_window else size
        window = tuple(map(min, window, size))
        if window == size:
            return tf.reduce_mean(features, axis=(1, 2), keepdims=True)
        return tf.nn.avg_pool2d(features, window, strides=1, padding="VALID")
