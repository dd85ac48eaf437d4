"""Gradients of convolutions' kernels, in forms that oneDNN runs two to four times as fast.

Each takes the [B, H, W, C] input and the gradient of the output. Padding is "SAME".
"""

import itertools
from collections.abc import Callable

import tensorflow as tf

KernelGradient = Callable[[tf.Tensor], tf.Tensor]


def with_kernel_gradient(
    result: tf.Tensor, kernel: tf.Tensor, gradient: KernelGradient
) -> tf.Tensor:
    """`result`, which was worked out from a stopped `kernel`, joined to it by `gradient`."""

    @tf.custom_gradient
    def join(result: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, Callable[..., object]]:
        return result, lambda upstream: (upstream, gradient(upstream))

    return join(result, kernel)


def of_dilated(features: tf.Tensor, upstream: tf.Tensor, size: int, rate: int) -> tf.Tensor:
    """Tap by tap, without the padding, which on a small map is most of what a tap sees."""

    def tap(y: int, x: int) -> tf.Tensor:
        if abs(y) >= features.shape[1] or abs(x) >= features.shape[2]:
            return tf.zeros([1, 1, features.shape[3], upstream.shape[3]], features.dtype)
        return _of_pointwise(features[:, _from(y), _from(x)], upstream[:, _from(-y), _from(-x)])

    offsets = [rate * (n - size // 2) for n in range(size)]
    taps = tf.concat([tap(y, x) for y, x in itertools.product(offsets, repeat=2)], axis=0)
    return tf.reshape(taps, [size, size, *taps.shape[2:]])


def of_strided_pointwise(features: tf.Tensor, upstream: tf.Tensor, stride: int) -> tf.Tensor:
    for axis in (1, 2):  # A gather copies whole pixels, and a strided slice single numbers.
        features = tf.gather(features, tf.range(0, features.shape[axis], stride), axis=axis)
    return _of_pointwise(features, upstream)


def of_depthwise(features: tf.Tensor, upstream: tf.Tensor, size: int) -> tf.Tensor:
    """Each image, convolved with its own gradient as the kernel."""
    padding = [[0, 0], [size // 2] * 2, [size // 2] * 2, [0, 0]]
    each = [
        tf.nn.depthwise_conv2d(image[None], slope[..., None], [1] * 4, padding)
        for image, slope in zip(tf.unstack(features), tf.unstack(upstream), strict=True)
    ]
    return tf.add_n(each)[0, ..., None]


def _of_pointwise(features: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
    shape = [1, 1, features.shape[3], upstream.shape[3]]
    return tf.compat.v1.nn.conv2d_backprop_filter(features, shape, upstream, [1] * 4, "VALID")


def _from(offset: int) -> slice:
    """What is left of an axis that is moved by `offset`."""
    return slice(offset, None) if offset >= 0 else slice(offset)
