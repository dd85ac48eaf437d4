"""The one weighted layer of ConvNeXts and Vision Transformers."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from deeplab.layers.base import Layer


class Linear(Layer):
    """A kernel of the given shape and a bias. What it computes follows from the shape.

    [C, D] is a dense layer, [k, k, 1, C] a depthwise convolution, and [k, k, C, D] an embedding
    of k x k patches.
    """

    def __init__(self, name: str, *shape: int, bias: bool = True) -> None:
        super().__init__(name)
        self._shape, self.channels, self._has_bias = shape, shape[-1], bias

    def build(self, input_shape: Sequence[int]) -> None:
        initializer = keras.initializers.TruncatedNormal(stddev=0.02)
        self.kernel = self.add_weight(self._shape, initializer, name="kernel")
        if self._has_bias:
            self.bias = self.add_weight(self._shape[-1:], "zeros", name="bias")

    def call(self, features: tf.Tensor) -> tf.Tensor:
        kernel, shape = tf.convert_to_tensor(self.kernel), features.shape
        if len(self._shape) == 2:
            features = tf.matmul(tf.reshape(features, [-1, shape[-1]]), kernel)
        elif self._shape[2] == 1:
            depthwise = tf.transpose(kernel, [0, 1, 3, 2])
            features = tf.nn.depthwise_conv2d(features, depthwise, [1, 1, 1, 1], "SAME")
        else:
            features = tf.nn.conv2d(features, kernel, self._shape[0], "VALID")
        if self._has_bias:
            features = tf.nn.bias_add(features, self.bias)
        is_flat = features.shape.rank < shape.rank
        return tf.reshape(features, [-1, *shape[1:-1], self.channels]) if is_flat else features
