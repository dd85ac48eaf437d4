"""Heatmaps of points."""

import math

import tensorflow as tf

from deeplab.types import Size


def gaussian_heatmap(points: tf.Tensor, present: tf.Tensor, size: Size, sigma: float) -> tf.Tensor:
    """[B, H, W]: the highest of Gaussian bumps at the whole-numbered [B, N, 2] (y, x) `points`."""
    batch, (height, width) = points.shape[0], size
    y, x = tf.unstack(tf.cast(points, tf.int32), axis=-1)
    pixels = tf.where(present, (tf.range(batch)[:, None] * height + y) * width + x, -1)
    peaks = tf.math.unsorted_segment_sum(
        tf.ones_like(y, tf.float32), pixels, batch * height * width
    )
    heatmap = tf.minimum(tf.reshape(peaks, [batch, height, width]), 1.0)
    return _widen_peaks(_widen_peaks(heatmap, sigma, axis=1), sigma, axis=2)


def _widen_peaks(heatmap: tf.Tensor, sigma: float, axis: int) -> tf.Tensor:
    """Like a Gaussian blur along `axis`, with the maximum in place of the sum.

    A 2-D Gaussian is a product of two 1-D ones, so two passes give each pixel the height of the
    highest bump over it. Where 3 sigma is not whole, the bump sits a fraction of a pixel off
    its centre, as it did when the published weights were trained.
    """
    taps, middle = int(6 * sigma + 3), 3 * sigma + 1
    reach = round(middle)
    widths = [[0, 0]] * 3
    widths[axis] = [taps - 1 - reach, reach]
    padded = tf.pad(heatmap, widths)
    result = tf.zeros_like(heatmap)
    for tap in range(taps):
        start = [0, 0, 0]
        start[axis] = taps - 1 - tap
        height = math.exp(-((tap - middle) ** 2) / (2 * sigma**2))
        result = tf.maximum(result, height * tf.slice(padded, start, heatmap.shape))
    return result
