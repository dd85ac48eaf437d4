"""Convolutions that pad symmetrically, so that strided maps stay aligned with the image."""

import functools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from deeplab.layers.activations import Activation
from deeplab.layers.base import Chain, Layer
from deeplab.layers.norm import BatchNorm, Norm
from deeplab.layers.weights import are_constant
from deeplab.ops import kernel_gradients
from deeplab.ops.kernel_gradients import KernelGradient
from deeplab.ops.xla import is_compiling


class Conv(Layer):
    """A convolution; depthwise if `channels` is None. A 1x1 one also takes [B, N, C]."""

    def __init__(
        self,
        channels: int | None,
        size: int = 1,
        *,
        name: str,
        stride: int = 1,
        rate: int = 1,
        bias: bool = False,
        initializer: str | keras.Initializer = "he_normal",
        **keras_options: Any,
    ) -> None:
        super().__init__(name, **keras_options)
        self.channels, self.size, self.stride, self.rate = channels, size, stride, rate
        self.pads_by_size = False  # For weights that were trained with TensorFlow's "SAME".
        self.pads_less_before = False  # As that does at even sizes, but at any size.
        self._has_bias, self._initializer = bias, initializer

    def build(self, input_shape: Sequence[int]) -> None:
        shape = (self.size,) * (len(input_shape) - 2) + (input_shape[-1], self.channels or 1)
        name = "kernel" if self.channels else "depthwise_kernel"
        self.kernel = self.add_weight(shape, self._initializer, name=name)
        if self._has_bias:
            self.bias = self.add_weight([self.channels or input_shape[-1]], "zeros", name="bias")

    def call(self, features: tf.Tensor, training: bool = False) -> tf.Tensor:
        features = self.convolve_own(features, self.rate, training)
        return tf.nn.bias_add(features, self.bias) if self._has_bias else features

    def convolve_own(self, features: tf.Tensor, rate: int, training: bool) -> tf.Tensor:
        """With its own kernel, and without the bias."""
        kernel = tf.convert_to_tensor(self.kernel)
        if not (training and (gradient := self._quick_gradient(features, rate))):
            return self.convolve(features, rate, kernel)
        result = self.convolve(features, rate, tf.stop_gradient(kernel))
        return kernel_gradients.with_kernel_gradient(result, kernel, gradient)

    def _quick_gradient(self, features: tf.Tensor, rate: int) -> KernelGradient | None:
        """Of the kernel, where TensorFlow's own is slow."""
        size, stride, shape = self.size, self.stride, features.shape
        if is_compiling() or shape.rank != 4 or not shape.is_fully_defined() or size % 2 == 0:
            return None
        if self.channels and size == 1 and stride > 1:
            return lambda slope: kernel_gradients.of_strided_pointwise(features, slope, stride)
        if self.channels and size > 1 and rate > stride == 1:
            return lambda slope: kernel_gradients.of_dilated(features, slope, size, rate)
        if not self.channels and size > 3 and rate == stride == 1:
            return lambda slope: kernel_gradients.of_depthwise(features, slope, size)
        return None

    def convolve(self, features: tf.Tensor, rate: int, kernel: tf.Tensor) -> tf.Tensor:
        if features.shape.rank == 3:
            return tf.einsum("bnc,cd->bnd", features, kernel[0])
        padding = "SAME"
        if self.stride > 1 and not self.pads_by_size:  # "SAME" shifts the grid at even sizes.
            reach = (self.size - 1) * rate
            before = (reach - self.pads_less_before) // 2
            sides = [before, reach - before]
            features, padding = tf.pad(features, [[0, 0], sides, sides, [0, 0]]), "VALID"
        strides = [1, self.stride, self.stride, 1]
        if self.channels:
            native = rate == 1 or is_compiling() or _can_train_dilated(features.dtype)
            convolve = tf.nn.conv2d if native else tf.nn.convolution  # That one rearranges pixels.
            return convolve(features, kernel, strides, padding, dilations=rate)
        return tf.nn.depthwise_conv2d(features, kernel, strides, padding, dilations=[rate, rate])


@functools.cache
def _can_train_dilated(dtype: tf.DType) -> bool:
    """Only oneDNN has the gradient on a CPU, and not for every processor and type."""
    with tf.init_scope():
        ones = tf.ones([1, 1, 1, 1], dtype)
        try:
            tf.compat.v1.nn.conv2d_backprop_filter(
                ones, [1, 1, 1, 1], ones, [1, 1, 1, 1], "SAME", dilations=[1, 2, 2, 1]
            )
        except tf.errors.OpError:
            return False
    return True


class ConvNorm(Layer):
    """Convolution, batch norm and an optional activation; depthwise if `channels` is None."""

    def __init__(
        self,
        channels: int | None,
        size: int = 1,
        *,
        name: str,
        norm: Norm,
        activation: Activation | None = None,
        stride: int = 1,
        rate: int = 1,
        gamma: float = 1,
        initializer: str | keras.Initializer | None = None,
    ) -> None:
        super().__init__(name)
        self.conv = Conv(
            channels,
            size,
            name="_conv" if channels else "_depthwise_conv",
            stride=stride,
            rate=rate,
            initializer=initializer or ("he_normal" if channels else "glorot_uniform"),
        )
        self.norm = BatchNorm(norm, gamma=gamma)
        self.activation = activation

    def call(self, features: tf.Tensor, training: bool = False) -> tf.Tensor:
        if training or not are_constant() or features.dtype != tf.float32:
            features = self.norm(self.conv(features))
        else:  # With the norm folded into its kernel, a CPU does all three in one pass.
            kernel, bias = map(tf.constant, self._folded())
            features = tf.nn.bias_add(self.conv.convolve(features, self.conv.rate, kernel), bias)
            if not self.activation:  # TensorFlow would fuse a following sum too, and often fails.
                features = tf.ensure_shape(features, features.shape)
        return self.activation(features) if self.activation else features

    def _folded(self) -> tuple[np.ndarray, np.ndarray]:
        """Only as constants. TensorFlow caches a routine by shapes alone, but picks another for
        variables, so folding those too would make the last bits depend on what ran before."""
        with tf.init_scope():
            scale, shift = (part.numpy() for part in self.norm.affine())
            kernel = self.conv.kernel.numpy()
        return kernel * (scale if self.conv.channels else scale[:, None]), shift


CONV_TYPES = {"depthwise_separable_conv": True, "standard_conv": False}
"""Whether each of the config's names means a separable convolution."""


def conv_stack(
    channels: int,
    size: int,
    *,
    name: str,
    norm: Norm,
    activation: Activation,
    separable: bool,
    depth: int = 1,
) -> Chain:
    """`depth` convolutions of one width, each either whole or split into depthwise and 1x1."""

    def unit(name: str) -> Layer:
        if not separable:
            return ConvNorm(channels, size, name=name, norm=norm, activation=activation)
        depthwise = ConvNorm(None, size, name="_depthwise", norm=norm, activation=activation)
        pointwise = ConvNorm(channels, name="_pointwise", norm=norm, activation=activation)
        return Chain([depthwise, pointwise], name)

    return Chain([unit(f"_conv{n}_bn_act") for n in range(1, depth + 1)], name)
