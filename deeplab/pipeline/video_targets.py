"""Training targets that link the instances of two frames. Both number them by track."""

from typing import NamedTuple

import tensorflow as tf

from deeplab.ops.heatmap import gaussian_heatmap
from deeplab.ops.randomness import uniform
from deeplab.pipeline.targets import Instances, TargetOptions

_FALSE_CENTER_RATE = 0.2
_NOISE_SALT = -2


class Links(NamedTuple):
    """From the later frame's pixels to their instances' centres in the earlier frame."""

    offsets: tf.Tensor  # [B, H, W, 2]
    weight: tf.Tensor  # [B, H, W]; 0 off the instances that both frames show, and on the centre


def link_targets(earlier: Instances, later: Instances, centers: tf.Tensor) -> Links:
    """`centers` are the earlier frame's, as [B, slots, 2]."""
    offsets = later.offsets_to(centers, later.is_member & later.spread(earlier.areas > 0))
    return Links(offsets, tf.cast(tf.reduce_any(offsets != 0, axis=-1), tf.float32))


def noisy_centers(instances: Instances, options: TargetOptions) -> tuple[tf.Tensor, tf.Tensor]:
    """Centres as a model might have found them (arXiv:2004.01177), and their [B, H, W] heatmap.

    Each strays a little, and one in five has a false twin nearby, which only the heatmap shows.
    """
    present, last = instances.areas > 0, [side - 1.0 for side in instances.size]
    draws = uniform([*present.shape, 5], _NOISE_SALT)
    normal = tf.math.ndtri(tf.maximum(draws[..., :4], 1e-7))
    first, last = instances.extremes()
    reach = options.center_noise * (last - first)

    def stray(points: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        return tf.minimum(tf.maximum(tf.round(points + noise * reach), 0.0), last)

    centers = stray(instances.centers(), normal[..., :2])
    points = tf.concat([centers, stray(centers, normal[..., 2:])], axis=1)
    shown = tf.concat([present, present & (draws[..., 4] < _FALSE_CENTER_RATE)], axis=1)
    return centers, gaussian_heatmap(points, shown, instances.size, options.sigma)
