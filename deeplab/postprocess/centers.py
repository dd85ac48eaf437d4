"""Panoptic-DeepLab's grouping of pixels around predicted centres (arXiv:1911.10194)."""

import dataclasses
from typing import NamedTuple

import tensorflow as tf

from deeplab.datasets.info import DatasetInfo
from deeplab.types import LabelMaps

_CENTERS_PER_PASS = 16


class Centers(NamedTuple):
    """K slots. The centres that were found come first, in reading order; the rest score 0."""

    points: tf.Tensor  # float32 [K, 2], (y, x)
    scores: tf.Tensor  # [K]


def find_centers(heatmap: tf.Tensor, *, threshold: float, window: int, limit: int) -> Centers:
    """The `limit` highest local maxima of [H, W] above `threshold`."""
    height, width = heatmap.shape
    heatmap = tf.where(heatmap > max(threshold, 0.0), heatmap, 0.0)
    pooled = heatmap[None, ..., None]
    for size in ((window, 1), (1, window)):
        pooled = tf.nn.max_pool2d(pooled, size, strides=1, padding="SAME")
    peaks = tf.reshape(tf.where(heatmap == pooled[0, ..., 0], heatmap, 0.0), [1, -1])
    scores, pixels = (values[0] for values in tf.math.top_k(peaks, min(limit, height * width)))
    order = tf.argsort(tf.where(scores > 0, pixels, height * width))
    scores, pixels = tf.gather(scores, order), tf.gather(pixels, order)
    return Centers(tf.cast(tf.stack([pixels // width, pixels % width], 1), tf.float32), scores)


def nearest_center(centers: Centers, y: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """The slot of the centre nearest to each point; -1 without any.

    Centres are taken a block at a time, so time follows the number found and memory follows
    the points alone.
    """
    found = tf.reduce_sum(tf.cast(centers.scores > 0, tf.int32))

    center_y, center_x = tf.unstack(tf.pad(centers.points, [[0, 1], [0, 0]]), axis=1)

    def distance_to(slot: tf.Tensor) -> tf.Tensor:
        return tf.square(y - tf.gather(center_y, slot)) + tf.square(x - tf.gather(center_x, slot))

    def compare(start: tf.Tensor, slots: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        best = distance_to(slots)  # Were it carried along, XLA would work each pass out twice.
        for offset in range(_CENTERS_PER_PASS):
            distance = distance_to(slot := tf.minimum(start + offset, found - 1))
            best, slots = tf.minimum(distance, best), tf.where(distance < best, slot, slots)
        return start + _CENTERS_PER_PASS, slots

    initial = (tf.constant(1), tf.zeros_like(y, tf.int32))
    slots = tf.while_loop(lambda start, _: start < found, compare, initial)[1]
    return tf.where(found > 0, slots, -1)


@dataclasses.dataclass(frozen=True)
class CenterGrouping:
    """Thing pixels join their nearest centre and vote on its class; stuff keeps its own class."""

    info: DatasetInfo
    center_threshold: float = 0.1
    nms_window: int = 3
    max_centers: int = 400  # Zero or less for no limit.
    stuff_area_limit: int = 0
    thing_area_limit: int = 0

    def find_centers(self, heatmap: tf.Tensor) -> Centers:
        limit = self.max_centers if self.max_centers > 0 else heatmap.shape.num_elements()
        return find_centers(
            heatmap, threshold=self.center_threshold, window=self.nms_window, limit=limit
        )

    def __call__(self, logits: tf.Tensor, heatmap: tf.Tensor, offsets: tf.Tensor) -> LabelMaps:
        """Takes [H, W, C] class logits, an [H, W] heatmap and [H, W, 2] offsets."""
        height, width, num_classes = logits.shape
        centers = self.find_centers(heatmap)
        slots = centers.scores.shape[0]
        semantic = tf.argmax(logits, axis=-1, output_type=tf.int32)
        is_thing = tf.gather(self.info.is_thing, semantic)
        y = offsets[..., 0] + tf.range(height, dtype=tf.float32)[:, None]
        x = offsets[..., 1] + tf.range(width, dtype=tf.float32)
        slot = tf.where(is_thing, nearest_center(centers, y, x), -1)

        # A row of votes for each centre, and one for the pixels that have none.
        ballots = tf.where(slot >= 0, slot, slots) * num_classes + semantic
        votes = tf.math.unsorted_segment_sum(tf.ones_like(slot), ballots, (slots + 1) * num_classes)
        votes = tf.reshape(votes, [slots + 1, num_classes])
        slot_classes = tf.argmax(votes[:slots], 1, output_type=tf.int32)

        # Candidate segments: one per centre, one per class for stuff, and one for thing pixels
        # of an image without centres, which is never kept.
        orphans = slots + num_classes
        segment = tf.where(is_thing, tf.where(slot >= 0, slot, orphans), slots + semantic)
        classes = tf.concat([slot_classes, tf.range(num_classes), [0]], axis=0)
        pixels = tf.reshape(tf.range(height * width), [height, width])  # ONNX has no batch gather.
        entries = pixels * num_classes + tf.gather(classes, segment)
        # Only the one probability of each pixel is ever stored.
        own = tf.gather(tf.reshape(logits, [-1]), entries)
        class_score = 1 / tf.reduce_sum(tf.exp(logits - own[..., None]), axis=-1)
        area = tf.concat([tf.reduce_sum(votes[:slots], axis=1), votes[slots], [0]], axis=0)
        least_area = tf.repeat(
            [max(self.thing_area_limit, 1), self.stuff_area_limit, height * width + 1],
            [slots, num_classes, 1],
        )
        kept = area >= least_area

        numbers = _number_in_reading_order(slot, slot_classes, kept[:slots], num_classes)
        return LabelMaps(
            semantic=semantic,
            category=tf.gather(tf.where(kept, classes, self.info.ignore_label), segment),
            instance=tf.gather(tf.pad(numbers, [[0, num_classes + 1]]), segment),
            class_score=class_score,
            instance_score=tf.gather(tf.pad(centers.scores, [[0, num_classes + 1]]), segment),
        )


def _number_in_reading_order(
    slot: tf.Tensor, classes: tf.Tensor, kept: tf.Tensor, num_classes: int
) -> tf.Tensor:
    """Numbers the kept slots of each class from 1, by their first pixel in the [H, W] `slot`."""
    pixels = tf.reshape(tf.range(slot.shape.num_elements()), slot.shape)
    order = tf.argsort(tf.math.unsorted_segment_min(pixels, slot, classes.shape[0]))
    members = tf.gather(tf.one_hot(tf.where(kept, classes, -1), num_classes, dtype=tf.int32), order)
    numbers = tf.reduce_sum(tf.cumsum(members) * members, axis=1)
    return tf.gather(numbers, tf.argsort(order))
