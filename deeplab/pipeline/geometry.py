"""The size that a photo is given, and how it is fitted to the network for inference."""

import dataclasses

import numpy as np
import tensorflow as tf

from deeplab.ops.resize import DEEPLAB_GRID, Grid, antialiased_weights
from deeplab.types import Size


@dataclasses.dataclass(frozen=True)
class ResizeRule:
    """Scale to just cover `smallest`, shrink to fit `largest`, round sides to k * factor + 1."""

    smallest: Size | None = None
    largest: Size | None = None
    factor: int = 0

    def __call__(self, size: tf.Tensor) -> tf.Tensor:
        """The int32 [2] size that an image of `size` is given."""
        if self.smallest:
            size = _scale_sides(size, tf.reduce_max(self.smallest / size))
        if self.largest:
            limit = np.array(self.largest, np.int32)
            if self.factor:
                limit -= (limit - 1) % self.factor
            size = _scale_sides(size, tf.minimum(tf.reduce_min(limit / size), 1.0))
        return size + (1 - size) % self.factor if self.factor else size


@dataclasses.dataclass(frozen=True)
class ResizeAndPad:
    """For inference: resizes by a rule, shrinks further if need be, and pads to `size`."""

    size: Size
    rule: ResizeRule = ResizeRule()
    grid: Grid = DEEPLAB_GRID

    def fitted_size(self, size: tf.Tensor) -> tf.Tensor:
        largest = np.minimum(self.rule.largest or self.size, self.size).tolist()
        return dataclasses.replace(self.rule, largest=tuple(largest))(size)

    def image(self, image: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """uint8 [H, W, 3] as float32 of `size`, and the size of the part that is not padding."""
        fitted = self.fitted_size(tf.shape(image)[:2])
        resized = self.grid.bilinear_to_float32(image[None], fitted)
        return _pad_to(resized[0], self.size, self.grid.padding), fitted

    def label(self, label: tf.Tensor, void_label: int) -> tf.Tensor:
        resized = self.grid.nearest(label, self.fitted_size(tf.shape(label)))
        return _pad_to(resized, self.size, void_label)


class PillowResizeAndPad(ResizeAndPad):
    """As `transformers` does it: antialiased, in 8 bits, and with sides that are rounded."""

    def fitted_size(self, size: tf.Tensor) -> tf.Tensor:
        sides, floored = tf.cast(size, tf.float64), super().fitted_size(size)
        long, short = tf.reduce_max(sides), tf.reduce_min(sides)
        scale = tf.reduce_max(self.rule.smallest / sides) if self.rule.smallest else np.float64(1)
        largest = np.minimum(self.rule.largest or self.size, self.size)
        exact = tf.round(long * tf.minimum(scale, tf.reduce_min(largest / sides))) * short / long
        # Working back from the short side can lose a pixel of the long one. It does so there too.
        fitted = tf.cast(tf.where(sides > short, exact * long / short, tf.round(exact)), tf.int32)
        return floored if self.rule.factor else tf.clip_by_value(fitted, 1, self.size)

    def image(self, image: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        size, values = tf.shape(image)[:2], tf.transpose(tf.cast(image, tf.float32), [2, 0, 1])
        fitted = self.fitted_size(size)
        rows, columns = (antialiased_weights(size[axis], fitted[axis]) for axis in (0, 1))
        values = tf.floor(tf.matmul(values, columns, transpose_b=True) + 0.5)
        values = tf.floor(tf.matmul(rows, values) + 0.5)
        return _pad_to(tf.transpose(values, [1, 2, 0]), self.size, self.grid.padding), fitted


def _scale_sides(size: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    # Rounds down in float32, as the published results did: 640 x (641 / 640) must stay 641.
    sides = tf.cast(size, tf.float32) * tf.cast(scale, tf.float32)
    return tf.maximum(tf.cast(sides, tf.int32), 1)


def _pad_to(values: tf.Tensor, size: Size, fill: float) -> tf.Tensor:
    """Extends [H, W, ...] at the bottom and the right."""
    own, depth = tf.shape(values)[:2], values.shape[2:].num_elements()
    widths = (size - own)[:, None] * [[0, 1], [0, depth]]  # Faster with the channels in the rows.
    padded = tf.pad(tf.reshape(values, [own[0], -1]), widths, constant_values=fill)
    return tf.reshape(padded, [*size, *values.shape[2:]])
