"""The losses of a network whose every pixel gives a class, and the box of its object."""

from typing import NamedTuple

import tensorflow as tf

from deeplab.ops.boxes import Boxes
from deeplab.ops.randomness import uniform
from deeplab.ops.resize import Grid
from deeplab.pipeline.targets import BoxTargets
from deeplab.types import DenseOutputs

_SPACING = 4  # Of the pixels that count in one step.
# PQ counts a small segment as much as a large one, and a rare class as much as a common one. So a
# pixel's weight falls by these powers of its segment's area, and of its class's sum of weights.
# For classes the power is low, as more would make small things grow past their outlines.
_CLASS_AREA_POWER, _BOX_AREA_POWER, _BOX_CLASS_POWER = 0.15, 0.5, 0.7
_VOID_WEIGHT = 0.2  # With which unlabelled pixels teach that no object is there.


class _Lattice(NamedTuple):
    """A random one of every few rows, and of every few columns.

    On average, a loss at their crossings is the loss at all pixels, for a sixteenth of the work.
    """

    rows: tf.Tensor  # int32 [B, h]
    columns: tf.Tensor  # int32 [B, w]

    @classmethod
    def draw(cls, batch: int, height: int, width: int) -> "_Lattice":
        def lines(side: int, salt: int) -> tf.Tensor:
            count = -(-side // _SPACING)
            places = (tf.range(count, dtype=tf.float32) + uniform([batch, count], salt)) / count
            return tf.minimum(tf.cast(places * side, tf.int32), side - 1)

        return cls(lines(height, salt=1), lines(width, salt=2))

    def pick(self, labels: tf.Tensor) -> tf.Tensor:
        rows = tf.gather(labels, self.rows, batch_dims=1)
        return tf.gather(rows, self.columns, batch_dims=1, axis=2)

    def interpolate(self, maps: tf.Tensor, size: tf.TensorShape, grid: Grid) -> tf.Tensor:
        """What `pick` would find in [B, h, w, C] maps, had they been resized to `size`."""

        def weights(lines: tf.Tensor, old: int, new: int) -> tf.Tensor:
            places = tf.minimum(grid.source_positions(lines, old, new), old - 1)
            return tf.nn.relu(1 - abs(places[..., None] - tf.range(old, dtype=tf.float32)))

        rows, columns = map(weights, self, maps.shape[1:3], size)
        return tf.einsum("bWw,bHwc->bHWc", columns, tf.einsum("bHh,bhwc->bHwc", rows, maps))


def box_losses(targets: BoxTargets, outputs: DenseOutputs, grid: Grid) -> dict[str, tf.Tensor]:
    """Each term as [B], before its weight."""
    size, lattice = targets.classes.shape[1:], _Lattice.draw(*targets.classes.shape)
    maps = [outputs.semantic_logits, outputs.box_map, tf.expand_dims(outputs.box_quality, -1)]
    sampled = lattice.interpolate(tf.concat(maps, axis=-1), size, grid)
    logits, box_map, quality = sampled[..., :-5], sampled[..., -5:-1], sampled[..., -1]
    classes, slots = lattice.pick(targets.classes), lattice.pick(targets.slots)
    truth = tf.one_hot(classes, logits.shape[-1])  # Zeros on void.
    labelled, is_member = tf.reduce_sum(truth, -1), tf.cast(slots > 0, tf.float32)

    def class_total(values: tf.Tensor) -> tf.Tensor:
        """For each pixel, the sum over its image's pixels of the same class."""
        return tf.einsum("bhwc,bc->bhw", truth, tf.einsum("bhwc,bhw->bc", truth, values))

    own_areas = tf.gather(targets.areas, slots, batch_dims=1)
    areas = tf.where(slots > 0, own_areas, class_total(labelled) * _SPACING**2)
    class_weights = labelled * (areas + 64) ** -_CLASS_AREA_POWER
    box_weights = is_member * (areas + 16) ** -_BOX_AREA_POWER
    box_weights *= (class_total(box_weights) + 0.3) ** -_BOX_CLASS_POWER
    empty_weights = tf.where(classes < 0, _VOID_WEIGHT, 1 - is_member)
    empty_weights = tf.where(lattice.pick(targets.is_crowd), 0.0, empty_weights)

    y = tf.cast(lattice.rows[:, :, None], tf.float32)
    x = tf.cast(lattice.columns[:, None], tf.float32)
    true_boxes = Boxes(*tf.unstack(tf.gather(targets.boxes, slots, batch_dims=1), axis=-1))
    iou = Boxes.decode(box_map, y, x).iou(true_boxes)
    distance = tf.reduce_sum(abs(box_map - true_boxes.encode(y, x)), -1)  # Leads where IoU is flat.
    misjudged = tf.nn.sigmoid_cross_entropy_with_logits(tf.stop_gradient(iou) * is_member, quality)
    log_probs = tf.nn.log_softmax(logits)
    return {
        "semantic_loss": _mean(-tf.reduce_sum(truth * log_probs, -1), class_weights),
        "dice_loss": _dice(tf.exp(log_probs) * labelled[..., None], truth),
        "box_loss": _mean(1 - iou + distance / 2, box_weights),
        "quality_loss": _mean(misjudged, box_weights)
        + tf.reduce_mean(misjudged * empty_weights, (1, 2)),
    }


def _mean(losses: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(losses * weights, (1, 2)) / (tf.reduce_sum(weights, (1, 2)) + 1e-3)


def _dice(probs: tf.Tensor, truth: tf.Tensor) -> tf.Tensor:
    """One less the Dice score, averaged over the classes that an image has, however small."""
    shared, predicted, true = (tf.reduce_sum(v, (1, 2)) for v in (probs * truth, probs, truth))
    present = tf.minimum(true, 1)
    losses = present * (1 - 2 * shared / (predicted + true + 1))
    return tf.reduce_sum(losses, -1) / tf.maximum(tf.reduce_sum(present, -1), 1)
