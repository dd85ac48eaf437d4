"""Boxes, as their four edges, and as pixels describe them."""

from typing import NamedTuple, Self

import tensorflow as tf

_LARGEST_LOG_SIDE = 10.0


class Boxes(NamedTuple):
    """Tensors of one shape. Pixel (y, x) covers from y - 0.5 to y + 0.5."""

    top: tf.Tensor
    left: tf.Tensor
    bottom: tf.Tensor
    right: tf.Tensor

    @classmethod
    def decode(cls, box_map: tf.Tensor, y: tf.Tensor, x: tf.Tensor) -> Self:
        """From what the pixels at (y, x) hold: see `encode`."""
        down, across, *log_sides = tf.unstack(box_map, axis=-1)
        height, width = (tf.exp(tf.minimum(side, _LARGEST_LOG_SIDE)) for side in log_sides)
        top, left = y + (down - 0.5) * height, x + (across - 0.5) * width
        return cls(top, left, top + height, left + width)

    def encode(self, y: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        """[..., 4]: the way from (y, x) to the centre in sides of the box, and the sides' logs.

        Within one object these are linear in the position, so resizing a map keeps them right.
        """
        height, width = self.bottom - self.top, self.right - self.left
        offsets = (self.top - y) / height + 0.5, (self.left - x) / width + 0.5
        return tf.stack([*offsets, tf.math.log(height), tf.math.log(width)], axis=-1)

    @property
    def area(self) -> tf.Tensor:
        return (self.bottom - self.top) * (self.right - self.left)

    def iou(self, other: "Boxes") -> tf.Tensor:
        height = tf.minimum(self.bottom, other.bottom) - tf.maximum(self.top, other.top)
        width = tf.minimum(self.right, other.right) - tf.maximum(self.left, other.left)
        shared = tf.nn.relu(height) * tf.nn.relu(width)
        return shared / (self.area + other.area - shared + 1e-6)

    def at(self, index: tf.Tensor) -> "Boxes":
        return Boxes(*(tf.gather(edge, index) for edge in self))
