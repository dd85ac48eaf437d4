"""Turns a segment's raw score and area into its chance of being right, and drops the unlikely."""

import dataclasses
import json
from typing import Self

import numpy as np
import tensorflow as tf

from deeplab.datasets.info import DatasetInfo
from deeplab.types import LabelMaps

UNCHANGED = (1.0, 0.0, 0.0)
"""The weights under which a chance is the raw score."""

_USUAL_AREA = 1024
_INSTANCES = 2048  # Of one class. Any more in one image are judged together.
_LEVELS = 255  # Scores are summed as whole numbers, on which all runtimes agree.


def evidence(scores: tf.Tensor, areas: tf.Tensor) -> tf.Tensor:
    """[..., 3]: a score's logit, the log of an area at the network's input size, and one."""
    scores = tf.clip_by_value(scores, 1e-3, 1 - 1e-3)
    logits, sizes = tf.math.log(scores / (1 - scores)), tf.math.log(areas / _USUAL_AREA)
    return tf.stack([logits, sizes, tf.ones_like(scores)], axis=-1)


@dataclasses.dataclass(frozen=True)
class Thresholds:
    """For each class, a logistic model (Platt, 1999) and a limit.

    Together they set a least score that goes with the area: a speck needs more than a wall.
    """

    weights: np.ndarray  # [C, 3], of the `evidence`
    least_chance: np.ndarray  # [C]

    @classmethod
    def parse(cls, text: bytes, info: DatasetInfo) -> Self:
        rows = json.loads(text)
        table = np.array([rows[category.name] for category in info.categories], np.float32)
        return cls(table[:, :3], table[:, 3])

    @classmethod
    def unchanged(cls, info: DatasetInfo) -> Self:
        weights = np.tile(np.array(UNCHANGED, np.float32), (info.num_classes, 1))
        return cls(weights, np.zeros(info.num_classes, np.float32))

    def at_least(self, chance: float) -> Self:
        return dataclasses.replace(self, least_chance=self.least_chance.clip(min=chance))

    def dump(self, info: DatasetInfo) -> str:
        """By name, as a checkpoint's classes may be loaded in another order."""
        rows = np.column_stack([self.weights, self.least_chance]).tolist()
        return json.dumps({c.name: row for c, row in zip(info.categories, rows, strict=False)})

    def __call__(
        self,
        maps: LabelMaps,
        used_size: tf.Tensor,
        info: DatasetInfo,
        area_scale: float | tf.Tensor = 1.0,
    ) -> LabelMaps:
        """Only the part `used_size` counts. `area_scale` turns areas into the network's."""
        rows, columns = map(tf.range, tf.unstack(tf.shape(maps.semantic)))
        is_used = (rows[:, None] < used_size[0]) & (columns < used_size[1])
        classes = len(self.least_chance)
        category = tf.where(is_used & (maps.category != info.ignore_label), maps.category, classes)
        segment = category * _INSTANCES + tf.minimum(maps.instance, _INSTANCES - 1)

        def total(values: tf.Tensor) -> tf.Tensor:
            sums = tf.math.unsorted_segment_sum(values, segment, (classes + 1) * _INSTANCES)
            return tf.cast(tf.reshape(sums, [classes + 1, _INSTANCES])[:classes], tf.float32)

        def mean(scores: tf.Tensor) -> tf.Tensor:
            return total(tf.cast(scores * _LEVELS + 0.5, tf.int32)) / (areas * _LEVELS)

        areas = tf.maximum(total(tf.ones_like(segment)), 1)
        of_instances = tf.where(tf.greater(maps.instance, 0), maps.instance_score, 1.0)
        terms = evidence(mean(maps.class_score) * mean(of_instances), areas * area_scale)
        chances = tf.sigmoid(tf.reduce_sum(terms * self.weights[:, None], axis=-1))
        chances = tf.where(chances >= self.least_chance[:, None], chances, -1.0)
        chance = tf.gather(tf.concat([tf.reshape(chances, [-1]), [-1.0] * _INSTANCES], 0), segment)
        return maps._replace(
            category=tf.where(chance >= 0, maps.category, info.ignore_label),
            instance=tf.where(chance >= 0, maps.instance, 0),
            segment_score=tf.nn.relu(chance),
        )
