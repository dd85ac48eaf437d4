"""The true segments of a batch, on the grid of a mask transformer's outputs."""

import tensorflow as tf

from deeplab.ops.randomness import uniform
from deeplab.ops.resize import DEEPLAB_GRID, Grid
from deeplab.pipeline.targets import SegmentTargets
from deeplab.types import Size


def flatten(maps: tf.Tensor) -> tf.Tensor:
    """[B, h, w, ...] -> [B, P, ...]."""
    return tf.reshape(maps, [-1, maps.shape[1] * maps.shape[2], *maps.shape[3:]])


class Segments:
    """M segments over P pixels. Sums over segments take the place of one-hot masks."""

    def __init__(self, targets: SegmentTargets, size: Size, grid: Grid = DEEPLAB_GRID) -> None:
        self.size, self.kinds = size, targets.kinds
        self.index = flatten(grid.nearest(targets.segment, size))  # [B, P]; -1 for none
        self.labelled = tf.cast(flatten(grid.nearest(targets.labelled, size)), tf.float32)
        self.covered = tf.cast(self.index >= 0, tf.float32)
        self.area = self.total(self.covered)  # [B, M]
        self.present = self.area > 0
        is_thing = tf.broadcast_to(tf.cast(targets.is_thing, tf.float32), self.area.shape)
        self.on_thing = self.spread(is_thing, 0.0)

    def total(self, values: tf.Tensor) -> tf.Tensor:
        """Sums [B, P, ...] over each segment, as [B, M, ...]."""
        batch, count = self.kinds.shape
        ids = tf.where(self.index >= 0, self.index + count * tf.range(batch)[:, None], -1)
        sums = tf.math.unsorted_segment_sum(values, ids, batch * count)
        return tf.reshape(sums, [batch, count, *values.shape[2:]])

    def spread(self, values: tf.Tensor, elsewhere: float | tf.Tensor) -> tf.Tensor:
        """Gives each pixel its segment's entry of [B, M]."""
        own = tf.gather(values, tf.maximum(self.index, 0), batch_dims=1)
        return tf.where(self.index >= 0, own, elsewhere)

    def sampling_logits(self, temperature: float) -> tf.Tensor:
        """[B, P]: a pixel's chance goes as its segment's area to the power of -temperature."""
        crowd_area = tf.reduce_sum(self.labelled - self.covered, axis=1, keepdims=True)
        area = tf.maximum(self.spread(self.area, crowd_area), 1)
        return temperature * tf.math.log(self.index.shape[1] / area) - 99999 * (1 - self.labelled)

    def draw_pixels(self, count: int, temperature: float, salt: int) -> tf.Tensor:
        """[B, count] distinct pixels, by the Gumbel trick. Void ones come only if need be."""
        noise = tf.maximum(uniform(self.index.shape, salt), 1e-20)
        scores = self.sampling_logits(temperature) - tf.math.log(-tf.math.log(noise))
        return tf.math.top_k(scores, min(count, self.index.shape[1])).indices
