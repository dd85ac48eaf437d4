"""From pixels that have been grouped into objects, and their classes, to segments."""

import dataclasses

import tensorflow as tf

from deeplab.datasets.info import DatasetInfo
from deeplab.types import LabelMaps


@dataclasses.dataclass(frozen=True)
class Voting:
    """An object's thing pixels vote on its class; stuff keeps its own."""

    info: DatasetInfo
    stuff_area_limit: int = 0
    thing_area_limit: int = 0

    def __call__(
        self, logits: tf.Tensor, semantic: tf.Tensor, slot: tf.Tensor, slots: int
    ) -> LabelMaps:
        """Takes [H, W, C] logits, their best classes, and each pixel's object: -1 for none."""
        height, width, num_classes = logits.shape
        is_thing = tf.gather(self.info.is_thing, semantic)
        slot = tf.where(is_thing, slot, -1)

        # A row of votes for each object, and one for the pixels that have none.
        ballots = tf.where(slot >= 0, slot, slots) * num_classes + semantic
        votes = tf.math.unsorted_segment_sum(tf.ones_like(slot), ballots, (slots + 1) * num_classes)
        votes = tf.reshape(votes, [slots + 1, num_classes])
        slot_classes = tf.argmax(votes[:slots], 1, output_type=tf.int32)

        # Candidate segments: one per object, one per class for stuff, and one for thing pixels
        # without an object, which is never kept.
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
