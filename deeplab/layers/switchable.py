"""Switchable atrous convolution (arXiv:2006.02334)."""

from collections.abc import Sequence

import tensorflow as tf

from deeplab.layers.activations import Activation
from deeplab.layers.base import Layer
from deeplab.layers.conv import Conv
from deeplab.layers.norm import BatchNorm, Norm


class GlobalContext(Layer):
    """Adds a linear function of the channel means, which starts at zero."""

    def build(self, input_shape: Sequence[int]) -> None:
        self.conv = Conv(input_shape[-1], name="convolution", bias=True, initializer="zeros")

    def call(self, features: tf.Tensor) -> tf.Tensor:
        return features + self.conv(tf.reduce_mean(features, axis=(1, 2), keepdims=True))


class SwitchableConv(Conv):
    """One 3x3 kernel at two dilations, mixed by a learnt switch at each pixel."""

    def __init__(self, channels: int, *, rate: int) -> None:
        super().__init__(channels, 3, name="_conv", rate=rate)
        self.switch = Conv(1, name="_switch", bias=True, initializer="zeros")

    def call(self, features: tf.Tensor, training: bool = False) -> tf.Tensor:
        switch = self.switch(tf.nn.avg_pool2d(features, 5, strides=1, padding="SAME"))
        near, far = (self.convolve_own(features, n * self.rate, training) for n in (1, 3))
        return near + switch * (far - near)


class SwitchableConvNorm(Layer):
    """A 3x3 `ConvNorm` with global context on both sides. One that strides has no switch."""

    def __init__(
        self,
        channels: int,
        *,
        name: str,
        norm: Norm,
        activation: Activation | None,
        stride: int,
        rate: int,
        gamma: float,
    ) -> None:
        super().__init__(name)
        self.before = GlobalContext("_pre_global_context")
        strided = Conv(channels, 3, name="_conv", stride=stride, rate=rate)
        self.conv = strided if stride > 1 else SwitchableConv(channels, rate=rate)
        self.after = GlobalContext("_post_global_context")
        self.norm = BatchNorm(norm, gamma=gamma)
        self.activation = activation

    def call(self, features: tf.Tensor) -> tf.Tensor:
        features = self.norm(self.after(self.conv(self.before(features))))
        return self.activation(features) if self.activation else features
