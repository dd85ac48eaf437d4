"""Squeeze-and-excite (arXiv:1709.01507)."""

from collections.abc import Sequence

import tensorflow as tf

from deeplab.layers.activations import Activation, relu
from deeplab.layers.base import Layer
from deeplab.layers.conv import Conv


class SqueezeExcite(Layer):
    """Gates channels by their global means, through a hidden layer if `hidden` is given."""

    def __init__(
        self, *, name: str, gate: Activation, hidden: int = 0, activation: Activation = relu
    ) -> None:
        super().__init__(name)
        self.gate, self.activation = gate, activation
        self.reduce = Conv(hidden, name="_se_reduce", bias=True) if hidden else None

    def build(self, input_shape: Sequence[int]) -> None:
        name = "_se_expand" if self.reduce else "_se_conv"
        self.expand = Conv(input_shape[-1], name=name, bias=True)

    def call(self, features: tf.Tensor) -> tf.Tensor:
        summary = tf.reduce_mean(features, axis=(1, 2), keepdims=True)
        if self.reduce:
            summary = self.activation(self.reduce(summary))
        return features * self.gate(self.expand(summary))
