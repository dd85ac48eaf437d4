"""Resizing, cropping and mirroring of a photo together with its label."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from deeplab.ops.resize import DEEPLAB_GRID, Grid, antialiased_weights
from deeplab.types import Size

_LENGTHS = 2 ** np.arange(16, 31, dtype=np.int32)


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
        return pad_to(resized[0], self.size, self.grid.padding), fitted

    def label(self, label: tf.Tensor, void_label: int) -> tf.Tensor:
        resized = self.grid.nearest(label, self.fitted_size(tf.shape(label)))
        return pad_to(resized, self.size, void_label)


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
        return pad_to(tf.transpose(values, [1, 2, 0]), self.size, self.grid.padding), fitted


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


def cut(
    image: tf.Tensor, label: tf.Tensor, window: Window, crop: Size, grid: Grid = DEEPLAB_GRID
) -> tuple[tf.Tensor, ...]:
    """The kept part of a uint8 [H, W, C] image, bilinearly, and of its label, by nearest neighbour.

    Only a crop's worth of pixels is ever interpolated, in one compiled pass without any floats in
    memory. XLA wants fixed sizes, so it gets the pixels in a row, padded to a power of two.
    """
    size = tf.shape(image)[:2]
    pixels = size[0] * size[1]
    length = tf.reduce_min(tf.where(pixels <= _LENGTHS, _LENGTHS, tf.int32.max))

    def in_a_row(values: tf.Tensor) -> tf.Tensor:
        row = tf.reshape(values, [-1, values.shape[2:].num_elements()])
        return tf.concat([row, tf.zeros([length - pixels, row.shape[1]], row.dtype)], axis=0)

    rows, columns = (tf.minimum(tf.range(crop[i]), window.kept[i] - 1) for i in (0, 1))
    columns = tf.where(window.flip, window.kept[1] - 1 - columns, columns)
    y, x = (  # Outside the compiled pass, which would work them out again for every pixel.
        _Samples.at(window.start[i] + positions, size[i], window.scaled[i], stride, grid)
        for i, (positions, stride) in enumerate([(rows[:, None], size[1]), (columns, 1)])
    )
    parts = _resample(in_a_row(image), in_a_row(label), y, x)
    height, width = window.kept[0], window.kept[1]
    return tuple(
        tf.reshape(part, [*crop, *whole.shape[2:]])[:height, :width]
        for part, whole in zip(parts, (image, label), strict=True)
    )


class _Samples(NamedTuple):
    """Where positions on a scaled axis fall in the row of the original's pixels."""

    before: tf.Tensor
    after: tf.Tensor
    nearest: tf.Tensor
    share: tf.Tensor  # Of the way from `before` to `after`.

    @classmethod
    def at(
        cls, positions: tf.Tensor, old: tf.Tensor, new: tf.Tensor, stride: tf.Tensor, grid: Grid
    ) -> Self:
        exact = grid.source_positions(positions, old, new)
        before = tf.minimum(tf.cast(exact, tf.int32), old - 1)
        after, nearest = tf.minimum(before + 1, old - 1), grid.nearest_indices(positions, old, new)
        share = exact - tf.cast(before, tf.float32)
        return cls(before * stride, after * stride, nearest * stride, share)


@tf.function(jit_compile=True, autograph=False)
def _resample(
    image: tf.Tensor, label: tf.Tensor, y: _Samples, x: _Samples
) -> tuple[tf.Tensor, tf.Tensor]:
    def along_row(rows: tf.Tensor) -> tf.Tensor:
        left, right = (tf.cast(tf.gather(image, rows + n), tf.float32) for n in (x.before, x.after))
        return left + (right - left) * x.share[..., None]

    top, bottom = along_row(y.before), along_row(y.after)
    pixels = tf.cast(top + (bottom - top) * y.share[..., None] + 0.5, tf.uint8)
    return pixels, tf.gather(label, y.nearest + x.nearest)


def pad_to(values: tf.Tensor, size: Size, fill: float, margin: tf.Tensor = (0, 0)) -> tf.Tensor:
    """Places [H, W, ...] on a canvas of `size`, `margin` from its top left corner."""
    before, own = tf.convert_to_tensor(margin), tf.shape(values)[:2]
    depth = values.shape[2:].num_elements()  # Padding is faster with the channels in the rows.
    widths = tf.stack([before, size - own - before], axis=1) * [[1], [depth]]
    padded = tf.pad(tf.reshape(values, [own[0], -1]), widths, constant_values=fill)
    return tf.reshape(padded, [*size, *values.shape[2:]])
