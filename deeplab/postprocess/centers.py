"""Panoptic-DeepLab's grouping of pixels around predicted centres (arXiv:1911.10194)."""

import dataclasses
from typing import NamedTuple

import tensorflow as tf

from deeplab.datasets.info import DatasetInfo
from deeplab.postprocess.voting import Voting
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
    reach = [(window - 1) // 2, window // 2]
    pooled = tf.pad(heatmap, [reach, reach])[None, ..., None]  # XLA pools faster without padding.
    for size in ((window, 1), (1, window)):
        pooled = tf.nn.max_pool2d(pooled, size, strides=1, padding="VALID")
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
        centers = self.find_centers(heatmap)
        y = offsets[..., 0] + tf.range(heatmap.shape[0], dtype=tf.float32)[:, None]
        x = offsets[..., 1] + tf.range(heatmap.shape[1], dtype=tf.float32)
        slot, semantic = nearest_center(centers, y, x), tf.argmax(logits, -1, output_type=tf.int32)
        voting = Voting(self.info, self.stuff_area_limit, self.thing_area_limit)
        maps = voting(logits, semantic, slot, centers.scores.shape[0])
        slot = tf.where(tf.gather(self.info.is_thing, semantic), slot, -1)
        return maps._replace(instance_score=tf.gather(tf.pad(centers.scores, [[1, 0]]), slot + 1))
