"""From the slots of a mask transformer to segments."""

import dataclasses
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from deeplab.datasets.info import DatasetInfo
from deeplab.ops.resize import DEEPLAB_GRID, Grid
from deeplab.types import LabelMaps, Size


class Queries(NamedTuple):
    """N slots of one image."""

    coarse_logits: tf.Tensor  # [h, w, N], as the network gave them
    logits: tf.Tensor  # [H, W, N]
    is_thing: tf.Tensor  # [N]
    confidence: tf.Tensor  # [N] of the likeliest class


class PixelAssignment(NamedTuple):
    slot: tf.Tensor  # int32 [H, W]; -1 where no slot claims the pixel
    score: tf.Tensor  # [H, W]
    numbers: tf.Tensor  # int32 [N]: the instance number of each slot


@dataclasses.dataclass(frozen=True)
class Pixelwise:
    """A pixel goes to its likeliest slot, if both are confident (arXiv:2012.00759)."""

    pixel_threshold: float = 0.4
    class_threshold: float = 0.7

    def __call__(self, queries: Queries) -> PixelAssignment:
        detected = queries.confidence >= self.class_threshold
        best = tf.argmax(queries.logits, axis=-1, output_type=tf.int32)
        score = tf.reduce_max(tf.nn.softmax(tf.where(detected, queries.logits, -99999.0)), axis=-1)
        claimed = tf.gather(detected, best) & (score > self.pixel_threshold)
        return PixelAssignment(tf.where(claimed, best, -1), score, tf.range(detected.shape[0]) + 1)


@dataclasses.dataclass(frozen=True)
class Maskwise:
    """Lays whole masks down by confidence, where enough is still free (arXiv:2206.08948)."""

    pixel_threshold: float = 0.4
    thing_threshold: float = 0.7
    stuff_threshold: float = 0.7
    free_share: float = 0.5
    class_exponent: float = 1.0
    mask_exponent: float = 0.0

    def __call__(self, queries: Queries) -> PixelAssignment:
        coarse = tf.nn.softmax(queries.coarse_logits)
        inside = tf.cast(coarse > self.pixel_threshold, tf.float32)
        mask_confidence = tf.reduce_sum(coarse * inside, (0, 1)) / tf.maximum(
            tf.reduce_sum(inside, (0, 1)), 1
        )
        merit = queries.confidence**self.class_exponent * mask_confidence**self.mask_exponent
        rank = tf.argsort(tf.argsort(merit, direction="DESCENDING", stable=True))
        detected = queries.confidence >= tf.where(
            queries.is_thing, self.thing_threshold, self.stuff_threshold
        )
        queue = tf.argsort(tf.where(detected, rank, rank.shape[0]))

        probs = tf.nn.softmax(queries.logits)
        masks = tf.transpose(probs > self.pixel_threshold, [2, 0, 1])

        def lay_down(turn: tf.Tensor, canvas: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            slot = tf.gather(queue, turn)
            mask = tf.gather(masks, slot)
            free = mask & (canvas < 0)
            whole, left = (tf.reduce_sum(tf.cast(m, tf.float32)) for m in (mask, free))
            return turn + 1, tf.where(free & (left > whole * self.free_share), slot, canvas)

        count = tf.reduce_sum(tf.cast(detected, tf.int32))
        start = (tf.constant(0), tf.fill(masks.shape[1:], -1))
        _, canvas = tf.while_loop(lambda turn, _: turn < count, lay_down, start)
        return PixelAssignment(canvas, tf.reduce_max(probs, axis=-1), rank + 1)


@dataclasses.dataclass(frozen=True)
class MaskMerger:
    """Each thing slot is an instance; the stuff slots of one class are one segment."""

    info: DatasetInfo
    assign: Pixelwise | Maskwise
    stuff_area_limit: int = 0
    thing_area_limit: int = 0
    grid: Grid = DEEPLAB_GRID

    def __call__(self, mask_logits: tf.Tensor, class_logits: tf.Tensor, size: Size) -> LabelMaps:
        """Takes [h, w, N] mask logits and [N, things + stuff + 1] class logits."""
        things, stuff = self.info.thing_classes, self.info.stuff_classes
        probs = tf.nn.softmax(class_logits)[:, :-1]
        kinds = tf.argmax(probs, axis=-1, output_type=tf.int32)
        classes, is_thing = tf.gather(things + stuff, kinds), kinds < len(things)
        logits = self.grid.bilinear(mask_logits[None], size)[0]
        queries = Queries(mask_logits, logits, is_thing, tf.reduce_max(probs, axis=-1))
        semantic = tf.gather(classes, tf.argmax(logits, axis=-1))
        limits = self.stuff_area_limit, self.thing_area_limit
        assignment = self.assign(queries)
        return paint_slots(assignment, classes, queries.confidence, semantic, self.info, *limits)


def paint_slots(
    assignment: PixelAssignment,
    classes: tf.Tensor,
    confidence: tf.Tensor,
    semantic: tf.Tensor,
    info: DatasetInfo,
    stuff_area_limit: float | tf.Tensor,
    thing_area_limit: float | tf.Tensor,
) -> LabelMaps:
    """From each slot's class and confidence. Segments below their area limit become void."""
    slot, is_thing = assignment.slot, tf.gather(info.is_thing.astype(np.int32), classes) > 0
    area = tf.math.unsorted_segment_sum(tf.ones_like(slot), slot, classes.shape[0])
    class_area = tf.gather(tf.math.unsorted_segment_sum(area, classes, info.num_classes), classes)
    area, class_area = tf.cast(area, tf.float32), tf.cast(class_area, tf.float32)
    kept = tf.where(is_thing, area >= thing_area_limit, class_area >= stuff_area_limit)

    def paint(values: tf.Tensor, void: float) -> tf.Tensor:
        return tf.gather(tf.concat([[void], tf.where(kept, values, void)], 0), slot + 1)

    return LabelMaps(
        semantic=semantic,
        category=paint(classes, info.ignore_label),
        instance=paint(tf.where(is_thing, assignment.numbers, 0), 0),
        class_score=paint(confidence, 0.0),
        instance_score=assignment.score,
    )
