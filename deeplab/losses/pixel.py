"""Losses that compare a prediction with its target pixel by pixel."""

import dataclasses
from collections.abc import Callable

import tensorflow as tf

from deeplab.losses.upsampled import upsampled_cross_entropy, whole_factor
from deeplab.ops.resize import DEEPLAB_GRID, Grid, spatial_size
from deeplab.ops.select import kth_largest
from deeplab.ops.xla import is_compiling


def cross_entropy(classes: tf.Tensor, logits: tf.Tensor, grid: Grid = DEEPLAB_GRID) -> tf.Tensor:
    """[...], [..., C] -> [...]. A class past the logits must have zero weight.

    [B, h, w, C] logits count as resized to [B, H, W] classes.
    """
    known = tf.where(classes < logits.shape[-1], classes, 0)
    if len(logits.shape) == 4:
        size = spatial_size(known)
        if is_compiling() and (factor := whole_factor(spatial_size(logits), size, grid)):
            return upsampled_cross_entropy(known, logits, factor, grid)
        logits = grid.bilinear(logits, size)
    if is_compiling():
        return tf.nn.sparse_softmax_cross_entropy_with_logits(known, logits)
    flat = _by_softmax(tf.reshape(known, [-1]), tf.reshape(logits, [-1, logits.shape[-1]]))
    return tf.reshape(flat, tf.shape(known))


def _by_softmax(classes: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """[N], [N, C] -> [N]. On a CPU, softmax is several times quicker than the loss's own op."""
    own = tf.stack([tf.range(tf.size(classes)), classes], axis=1)

    @tf.custom_gradient
    def loss(logits: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        probs = tf.nn.softmax(logits)
        # By way of the likeliest class, as the pixel's own probability may round to zero.
        behind = tf.reduce_max(logits, axis=1) - tf.gather_nd(logits, own)
        losses = behind - tf.math.log(tf.reduce_max(probs, axis=1))
        return losses, lambda slope: tf.tensor_scatter_nd_sub(probs * slope[:, None], own, slope)

    return loss(logits)


def squared_error(target: tf.Tensor, prediction: tf.Tensor) -> tf.Tensor:
    return _mean_over_channels(tf.square(target - prediction))


def absolute_error(target: tf.Tensor, prediction: tf.Tensor) -> tf.Tensor:
    return _mean_over_channels(tf.abs(target - prediction))


def _mean_over_channels(errors: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(errors, axis=3) if errors.shape.rank == 4 else errors


Distance = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]

CLASS_DISTANCES = ("softmax_cross_entropy",)
VALUE_DISTANCES: dict[str, Distance] = {"mse": squared_error, "l1": absolute_error}


def top_k_mean(losses: tf.Tensor, keep: float = 1.0) -> tf.Tensor:
    """The mean of the largest `keep` share of each image's non-negative losses: [B, ...] -> [B].

    Published recipes divide by the non-zero count, so void pixels do not dilute the mean.
    """
    pixels = losses.shape[1:].num_elements()
    losses = tf.reshape(losses, [-1, pixels])
    k = max(1, round(keep * pixels))
    count = tf.minimum(_count(losses != 0), k)
    if k < pixels:
        threshold = kth_largest(losses, k)
        above, tied = losses > threshold, losses == threshold
        # Pixels at the threshold share the places that are left.
        share = tf.where(threshold > 0, (k - _count(above)) / tf.maximum(_count(tied), 1), 0)
        losses *= tf.cast(above, tf.float32) + tf.cast(tied, tf.float32) * share
    return tf.reduce_sum(losses, axis=1) / tf.maximum(count[:, 0], 1)


def _count(chosen: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.reduce_sum(tf.cast(chosen, tf.int32), axis=1, keepdims=True), tf.float32)


@dataclasses.dataclass(frozen=True)
class PixelLoss:
    """`weight` times the mean of the hardest `keep` share of weighted pixel distances."""

    distance: Distance
    weight: float = 1.0
    keep: float = 1.0

    def __call__(self, target: tf.Tensor, prediction: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        return self.weight * top_k_mean(self.distance(target, prediction) * weights, self.keep)
