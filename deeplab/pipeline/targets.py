"""Training targets from int32 [B, H, W] labels.

Everything here is a whole-batch operation with static shapes, so it compiles into the training
step and its cost does not depend on the number of instances.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from deeplab.datasets.info import DatasetInfo
from deeplab.ops.heatmap import gaussian_heatmap
from deeplab.ops.xla import is_compiling


@dataclasses.dataclass(frozen=True)
class TargetOptions:
    sigma: float = 8.0
    small_instance_area: int = 0  # Instances of fewer pixels get `small_instance_weight`.
    small_instance_weight: float = 1.0
    max_things: int = 128
    center_noise: float = 0.05  # How far the last frame's centres stray, in sides of their boxes.


class SemanticTargets(NamedTuple):
    classes: tf.Tensor  # int32 [B, H, W]
    weight: tf.Tensor  # [B, H, W]; 0 on void


class CenterTargets(NamedTuple):
    heatmap: tf.Tensor  # [B, H, W]
    heatmap_weight: tf.Tensor  # [B, H, W]; 0 on void and crowds
    offsets: tf.Tensor  # [B, H, W, 2]
    offset_weight: tf.Tensor  # [B, H, W]; 1 on instances


class BoxTargets(NamedTuple):
    classes: tf.Tensor  # int32 [B, H, W]; -1 on void
    is_crowd: tf.Tensor  # bool [B, H, W]
    slots: tf.Tensor  # int32 [B, H, W]: each pixel's instance in the tables below; 0 for none
    boxes: tf.Tensor  # [B, slots, 4]: top, left, bottom, right
    areas: tf.Tensor  # [B, slots]


class ThingIdTargets(NamedTuple):
    mask: tf.Tensor  # int32 [B, H, W]: instances from 0 in reading order; -1 elsewhere
    classes: tf.Tensor  # int32 [B, max_things]; -1 past the last instance
    left_out: tf.Tensor  # bool [B, H, W]: instances for which there was no id


class SegmentTargets(NamedTuple):
    """M = max_things + stuff classes possible segments: the things first."""

    segment: tf.Tensor  # int32 [B, H, W]; -1 on void and crowds
    labelled: tf.Tensor  # bool [B, H, W]; crowds included
    kinds: tf.Tensor  # int32 [B, M]: each segment's class, counting things first and then stuff
    is_thing: tf.Tensor  # bool [M]
    semantic: SemanticTargets
    overflowed: tf.Tensor  # bool [B]: whether some things were made void for want of ids


class Instances:
    """Gives every possible (image, thing class, instance) a slot, for sums over instances."""

    def __init__(self, labels: tf.Tensor, info: DatasetInfo) -> None:
        self.info = info
        self.classes = labels // info.label_divisor
        numbers = labels - self.classes * info.label_divisor
        is_thing = tf.gather(info.is_thing, self.classes)
        self.is_crowd = is_thing & (numbers == 0)
        self.is_member = is_thing & (numbers > 0)

        # Slot 0 of a class would be its crowd, so the first one can stand for "no instance".
        self.slots_per_image = max(len(info.thing_classes), 1) * info.label_divisor
        first_slots = (np.cumsum(info.is_thing, dtype=np.int32) - 1) * info.label_divisor
        self.slots = tf.where(self.is_member, tf.gather(first_slots, self.classes) + numbers, 0)
        self._batch, self.size = labels.shape[0], (labels.shape[1], labels.shape[2])
        self._slots = self.slots + tf.range(self._batch)[:, None, None] * self.slots_per_image
        self.areas = self.total(tf.ones_like(labels))

    def total(self, values: tf.Tensor) -> tf.Tensor:
        """Sums [B, H, W] over each instance, as [B, slots]."""
        return self._reduce(tf.math.unsorted_segment_sum, values)

    def least(self, values: tf.Tensor) -> tf.Tensor:
        return self._reduce(tf.math.unsorted_segment_min, values)

    def spread(self, values: tf.Tensor) -> tf.Tensor:
        """Gives each pixel its instance's entry of [B, slots]."""
        return tf.gather(tf.reshape(values, [-1]), self._slots)

    def centers(self) -> tf.Tensor:
        """[B, slots, 2]: each instance's centre of mass, as (y, x)."""
        # A large instance overflows int32, and float32 sums drift. Both of these are exact, but a
        # TPU has no float64, and only XLA can sum int64 on a GPU.
        wide = tf.int64 if is_compiling() else tf.float64
        totals = [self.total(tf.cast(values, wide)) for values in self._grid()]
        areas = tf.cast(tf.maximum(self.areas, 1), tf.float32)
        return tf.cast(tf.stack(totals, axis=-1), tf.float32) / areas[..., None]

    def extremes(self) -> tuple[tf.Tensor, tf.Tensor]:
        """[B, slots, 2] each: an instance's first row and column, and its last. Zeros for none."""
        ends = ([sign * self.least(sign * values) for values in self._grid()] for sign in (1, -1))
        first, last = (tf.where(self.areas[..., None] > 0, tf.stack(end, -1), 0) for end in ends)
        return tf.cast(first, tf.float32), tf.cast(last, tf.float32)

    def offsets_to(self, points: tf.Tensor, wanted: tf.Tensor) -> tf.Tensor:
        """[B, H, W, 2]: from each `wanted` pixel to its instance's entry of [B, slots, 2]."""
        offsets = [
            tf.where(wanted, self.spread(goal) - tf.cast(own, tf.float32), 0.0)
            for goal, own in zip(tf.unstack(points, axis=-1), self._grid(), strict=True)
        ]
        return tf.stack(offsets, axis=-1)

    def _grid(self) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.range(self.size[0])[:, None], tf.range(self.size[1])

    def _reduce(self, reduction: Callable[..., tf.Tensor], values: tf.Tensor) -> tf.Tensor:
        values = tf.broadcast_to(values, self._slots.shape)
        slots = tf.where(self.is_member, self._slots, -1)  # Negative ids are dropped.
        reduced = reduction(values, slots, self._batch * self.slots_per_image)
        return tf.reshape(reduced, [self._batch, self.slots_per_image])


def semantic_targets(instances: Instances, options: TargetOptions) -> SemanticTargets:
    weight = tf.cast(instances.classes != instances.info.ignore_label, tf.float32)
    if options.small_instance_area:
        small = instances.spread(instances.areas < options.small_instance_area)
        weight = tf.where(instances.is_member & small, options.small_instance_weight, weight)
    return SemanticTargets(instances.classes, weight)


def center_targets(instances: Instances, options: TargetOptions) -> CenterTargets:
    """A Gaussian bump at each instance's centre of mass, and each pixel's offset to it."""
    centers = tf.round(instances.centers())
    labelled = instances.classes != instances.info.ignore_label
    return CenterTargets(
        heatmap=gaussian_heatmap(centers, instances.areas > 0, instances.size, options.sigma),
        heatmap_weight=tf.cast(labelled & ~instances.is_crowd, tf.float32),
        offsets=instances.offsets_to(centers, instances.is_member),
        offset_weight=tf.cast(instances.is_member, tf.float32),
    )


def box_targets(instances: Instances) -> BoxTargets:
    first, last = instances.extremes()
    return BoxTargets(
        classes=tf.where(instances.classes == instances.info.ignore_label, -1, instances.classes),
        is_crowd=instances.is_crowd,
        slots=instances.slots,
        boxes=tf.concat([first - 0.5, last + 0.5], axis=-1),
        areas=tf.cast(instances.areas, tf.float32),
    )


def thing_id_targets(instances: Instances, options: TargetOptions) -> ThingIdTargets:
    """Numbers the instances of each image. If there are too many, the largest get the numbers."""
    batch, height, width = instances.classes.shape
    count = min(options.max_things, instances.slots_per_image)
    areas, slots = tf.math.top_k(instances.areas, count)
    first_pixels = instances.least(tf.reshape(tf.range(height * width), [height, width]))
    order = tf.argsort(tf.gather(first_pixels, slots, batch_dims=1), stable=True)
    present, slots = (tf.gather(values, order, batch_dims=1) for values in (areas > 0, slots))

    numbers = tf.where(present, tf.range(1, count + 1), 0)
    flat_slots = slots + tf.range(batch)[:, None] * instances.slots_per_image
    table = tf.math.unsorted_segment_sum(numbers, flat_slots, batch * instances.slots_per_image)
    mask = instances.spread(table) - 1

    thing_classes = instances.info.thing_classes or [-1]
    classes = tf.where(present, tf.gather(thing_classes, slots // instances.info.label_divisor), -1)
    classes = tf.pad(classes, [[0, 0], [0, options.max_things - count]], constant_values=-1)
    return ThingIdTargets(mask, classes, instances.is_member & (mask < 0))


def segment_targets(instances: Instances, options: TargetOptions) -> SegmentTargets:
    info, things = instances.info, thing_id_targets(instances, options)
    order = info.thing_classes + info.stuff_classes
    kind_of_class = np.zeros(len(info.is_thing), np.int32)
    kind_of_class[order] = np.arange(len(order))
    segment_of_class = np.full(len(info.is_thing), -1, np.int32)
    segment_of_class[info.stuff_classes] = options.max_things + np.arange(len(info.stuff_classes))
    stuff_kinds = np.tile(kind_of_class[info.stuff_classes], (things.classes.shape[0], 1))
    kinds = tf.concat([tf.gather(kind_of_class, tf.maximum(things.classes, 0)), stuff_kinds], 1)
    return SegmentTargets(
        segment=tf.maximum(things.mask, tf.gather(segment_of_class, instances.classes)),
        labelled=(instances.classes != info.ignore_label) & ~things.left_out,
        kinds=kinds,
        is_thing=tf.range(kinds.shape[1]) < options.max_things,
        semantic=semantic_targets(instances, options),
        overflowed=tf.reduce_any(things.left_out, axis=(1, 2)),
    )
