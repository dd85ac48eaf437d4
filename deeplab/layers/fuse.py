"""The sum of features of different sizes and widths."""

from collections.abc import Sequence

import tensorflow as tf

from deeplab.layers.activations import Activation
from deeplab.layers.base import Layer
from deeplab.layers.conv import ConvNorm
from deeplab.layers.norm import Norm
from deeplab.ops.resize import spatial_size


class Fuse(Layer):
    """Adds un-activated features at the size of the last. Those of another width are projected.

    With `halves`, the first is twice as large, and its projection strides.
    """

    def __init__(
        self, name: str, channels: int, *, norm: Norm, activation: Activation, halves: bool = False
    ) -> None:
        super().__init__(name)
        self.activation = activation
        self._channels, self._norm, self._halves = channels, norm, halves

    def build(self, input_shape: Sequence[Sequence[int]]) -> None:
        def projection(number: int) -> ConvNorm:
            kind, stride = ("strided", 2) if self._halves and number == 1 else ("resized", 1)
            name = f"_{kind}_conv_bn{number}"
            return ConvNorm(self._channels, name=name, norm=self._norm, stride=stride)

        self.projections = [
            None if shape[-1] == self._channels else projection(number)
            for number, shape in enumerate(input_shape, start=1)
        ]

    def call(self, features: Sequence[tf.Tensor]) -> tf.Tensor:
        size = spatial_size(features[-1])
        terms = [
            self.grid.bilinear(project(self.activation(maps)) if project else maps, size)
            for project, maps in zip(self.projections, features, strict=True)
        ]
        return tf.add_n(terms)
