"""Resizing, cropping and mirroring of a photo together with its label."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from deeplab.ops.resize import nearest_indices, resize_nearest
from deeplab.types import Size

PADDING_GREY = 127.5


@dataclasses.dataclass(frozen=True)
class ResizeRule:
    """Scale to just cover `smallest`, shrink to fit `largest`, round sides to k * factor + 1."""

    smallest: Size | None = None
    largest: Size | None = None
    factor: int = 0

    def __call__(self, size: tf.Tensor) -> tf.Tensor:
        """The int32 [2] size that an image of `size` is given."""
        if self.smallest:
            size = scale_sides(size, tf.reduce_max(self.smallest / size))
        if self.largest:
            limit = np.array(self.largest, np.int32)
            if self.factor:
                limit -= (limit - 1) % self.factor
            size = scale_sides(size, tf.minimum(tf.reduce_min(limit / size), 1.0))
        return size + (1 - size) % self.factor if self.factor else size


@dataclasses.dataclass(frozen=True)
class InputFit:
    """For inference: resizes by a rule, shrinks further if need be, and pads to `size`."""

    size: Size
    rule: ResizeRule = ResizeRule()

    def fitted_size(self, size: tf.Tensor) -> tf.Tensor:
        largest = np.minimum(self.rule.largest or self.size, self.size).tolist()
        return dataclasses.replace(self.rule, largest=tuple(largest))(size)

    def image(self, image: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """uint8 [H, W, 3] as float32 of `size`, and the size of the part that is not padding."""
        fitted = self.fitted_size(tf.shape(image)[:2])
        resized = tf.raw_ops.ResizeBilinear(images=image[None], size=fitted, align_corners=True)
        return pad_to(resized[0], self.size, PADDING_GREY), fitted

    def label(self, label: tf.Tensor, void_label: int) -> tf.Tensor:
        resized = resize_nearest(label, self.fitted_size(tf.shape(label)))
        return pad_to(resized, self.size, void_label)


def scale_sides(size: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    # Rounds down in float32, as the published results did: 640 x (641 / 640) must stay 641.
    sides = tf.cast(size, tf.float32) * tf.cast(scale, tf.float32)
    return tf.maximum(tf.cast(sides, tf.int32), 1)


def scale_choices(smallest: float, largest: float, step: float) -> Sequence[float]:
    """Evenly spaced factors with both ends; 0.5 to 2.0 by 0.1 gives sixteen."""
    # The slack absorbs float32 rounding: 0.1 is stored a little too large.
    steps = int((largest - smallest) / step + 1e-3)
    return np.linspace(smallest, largest, max(steps, 1) + 1).tolist()


class Window(NamedTuple):
    """Where a crop lies on an image that has been scaled. All but `flip` are int32 [2]."""

    scaled: tf.Tensor  # The size of the whole image after scaling.
    start: tf.Tensor  # The first scaled pixel that is kept.
    kept: tf.Tensor  # How many are kept: the crop, or the image if that is smaller.
    margin: tf.Tensor  # Padding above and to the left.
    flip: tf.Tensor


def draw_window(scaled: tf.Tensor, crop: Size, seed: tf.Tensor) -> Window:
    noise = tf.random.stateless_uniform([3], seed, maxval=tf.int32.max, dtype=tf.int32)
    slack = scaled - crop
    shift = noise[:2] % (tf.abs(slack) + 1)
    return Window(
        scaled=scaled,
        start=tf.where(slack > 0, shift, 0),
        kept=tf.minimum(scaled, crop),
        margin=tf.where(slack > 0, 0, shift),
        flip=noise[2] % 2 == 1,
    )


def cut_image(image: tf.Tensor, window: Window) -> tf.Tensor:
    """The kept part of uint8 [H, W, 3]. Only its pixels are ever interpolated."""
    last = tf.cast(tf.maximum(window.scaled - 1, 1), tf.float32)
    corners = tf.cast(tf.stack([window.start, window.start + window.kept - 1]), tf.float32) / last
    # The op blanks samples that rounding puts a hair outside the image.
    (top, left), (bottom, right) = (
        tf.unstack(corner) for corner in tf.unstack(tf.clip_by_value(corners, 1e-6, 1 - 1e-6))
    )
    box = tf.where(window.flip, [top, right, bottom, left], [top, left, bottom, right])
    pixels = tf.image.crop_and_resize(image[None], box[None], [0], window.kept)[0]
    return tf.cast(pixels + 0.5, tf.uint8)


def cut_label(label: tf.Tensor, window: Window) -> tf.Tensor:
    """The kept part of [H, W, ...], by nearest neighbour."""
    size = tf.shape(label)
    rows, columns = (
        nearest_indices(window.start[i] + tf.range(window.kept[i]), size[i], window.scaled[i])
        for i in (0, 1)
    )
    columns = tf.where(window.flip, columns[::-1], columns)
    return tf.gather(tf.gather(label, rows), columns, axis=1)


def pad_to(values: tf.Tensor, size: Size, fill: float, margin: tf.Tensor = (0, 0)) -> tf.Tensor:
    """Places [H, W, ...] on a canvas of `size`, `margin` from its top left corner."""
    before = tf.convert_to_tensor(margin)
    widths = tf.stack([before, size - tf.shape(values)[:2] - before], axis=1)
    widths = tf.pad(widths, [[0, values.shape.rank - 2], [0, 0]])
    padded = tf.pad(values, widths, constant_values=fill)
    return tf.ensure_shape(padded, [*size, *values.shape[2:]])
