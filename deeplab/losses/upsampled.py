"""Cross-entropy at the image's size, from logits that stay at their own.

Resized, COCO's 134 logits take 220 MB for each 641 x 641 crop, and their gradient as much again.
Here each pixel's logits exist only within the fused loops that XLA makes of these expressions.
"""

import itertools
from collections.abc import Callable, Iterable

import numpy as np
import tensorflow as tf

from deeplab.ops.resize import Grid
from deeplab.types import Size

_LARGEST_FACTOR = 4  # The gradient's code grows with its square.
_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))


def whole_factor(coarse: Size, fine: Size, grid: Grid) -> int | None:
    """The factor, if it is small and puts equally many pixels between each two of `coarse`."""
    factors = range(2, _LARGEST_FACTOR + 1, 1 if grid.align_corners else 2)
    return next((factor for factor in factors if grid.scaled_size(coarse, factor) == fine), None)


def upsampled_cross_entropy(
    classes: tf.Tensor, logits: tf.Tensor, factor: int, grid: Grid
) -> tf.Tensor:
    """[B, H, W] classes and [B, h, w, C] logits, which are taken as resized bilinearly."""
    if grid.align_corners:
        return _between_logits(classes, logits, factor, first=0.0)
    # The outermost pixels lie beyond the outermost logits, which are repeated for them.
    half, ring = factor // 2, [[0, 0], [1, 1], [1, 1], [0, 0]]
    framed = tf.pad(classes, [[0, 0], [half, half + 1], [half, half + 1]])
    losses = _between_logits(framed, tf.pad(logits, ring, "SYMMETRIC"), factor, first=0.5)
    return losses[:, half : -half - 1, half : -half - 1]


def _between_logits(classes: tf.Tensor, logits: tf.Tensor, factor: int, first: float) -> tf.Tensor:
    """Each logit is followed by `factor` pixels, of which the nearest is `first` pixels away."""
    batch, height, width, count = logits.shape

    def in_cells(pixels: tf.Tensor) -> tf.Tensor:
        """[B, H, W] -> [B, h, factor, w, factor, 1]: the pixels from each logit to the next."""
        padded = tf.pad(pixels, [[0, 0], [0, factor - 1], [0, factor - 1]])
        return tf.reshape(padded, [batch, height, factor, width, factor, 1])

    @tf.custom_gradient
    def loss(logits: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        padded = tf.pad(logits, [[0, 0], [0, 1], [0, 1], [0, 0]])
        corners = [padded[:, y : y + height, x : x + width] for y, x in _CORNERS]
        weights, wanted = _corner_weights(factor, first), in_cells(classes)

        def blend(values: Iterable[tf.Tensor]) -> tf.Tensor:
            return sum(w[:, None, :, None] * v for w, v in zip(weights, values, strict=True))

        # For a GPU, XLA stores whatever two loops share, so each of these three blends anew.
        spread = [corner[:, :, None, :, None] for corner in corners]
        top = tf.reduce_max(blend(spread), -1, keepdims=True)
        exponentials = tf.exp(blend(corner - top for corner in spread))
        log_sum = top + tf.math.log(tf.reduce_sum(exponentials, -1, keepdims=True))
        own = blend(_at_corners(padded, wanted))
        losses = tf.reshape(tf.maximum(log_sum - own, 0), [batch, height * factor, width * factor])

        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            cells, totals = (in_cells(upstream), log_sum, wanted), [0.0] * 4
            for y, x in itertools.product(range(factor), repeat=2):
                scale, normalizer, target = (values[:, :, y, :, x] for values in cells)
                shares = [(n, weight) for n, weight in enumerate(weights[:, y, x]) if weight]
                probs = tf.exp(sum(corners[n] * weight for n, weight in shares) - normalizer)
                slope = scale * (probs - tf.cast(target == tf.range(count), tf.float32))
                for n, weight in shares:
                    totals[n] += slope * weight
            return sum(
                tf.pad(total, [[0, 0], [y, 0], [x, 0], [0, 0]])[:, :height, :width]
                for total, (y, x) in zip(totals, _CORNERS, strict=True)
            )

        return losses[:, : classes.shape[1], : classes.shape[2]], gradient

    return loss(logits)


def _at_corners(logits: tf.Tensor, wanted: tf.Tensor) -> list[tf.Tensor]:
    """Of [B, h + 1, w + 1, C], the logit of each pixel's class at the four corners of its cell."""
    batch, rows, columns, count = logits.shape
    cells = tf.range(rows - 1)[:, None, None, None, None] * columns
    cells += tf.range(columns - 1)[:, None, None]
    flat = tf.reshape(logits, [batch, -1])
    return [
        tf.gather(flat, (cells + y * columns + x) * count + wanted, batch_dims=1)
        for y, x in _CORNERS
    ]


def _corner_weights(factor: int, first: float) -> np.ndarray:
    """[4, factor, factor]: each corner's share in each pixel of a cell."""
    along = (np.arange(factor, dtype=np.float32) + first) / factor
    shares = (1 - along, along)
    return np.stack([np.outer(shares[y], shares[x]) for y, x in _CORNERS])
