"""How a model's feature maps lie on its input, and resizing that keeps to it."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from deeplab.ops.xla import is_compiling
from deeplab.types import Size


def spatial_size(features: tf.Tensor) -> Size | tf.Tensor:
    """(H, W) of [B, H, W, ...]: plain numbers where they are known while tracing."""
    size = features.shape[1:3]
    return (size[0], size[1]) if size.is_fully_defined() else tf.shape(features)[1:3]


@dataclasses.dataclass(frozen=True)
class Grid:
    """With `align_corners`, as DeepLab's weights were trained, the corner pixels of all maps
    coincide, and the natural sizes are `multiple` * k + 1. Without it their outer edges do, as in
    PyTorch, and the sizes are `multiple` * k."""

    multiple: int = 32
    align_corners: bool = True
    padding: float = 127.5  # The grey around an image that does not fill the input.

    def snap(self, length: float, rounding: Callable[[float], int] = round) -> int:
        """A natural size near `length`."""
        steps = rounding((float(length) - self.align_corners) / self.multiple - 1e-6)
        return self.multiple * max(steps, 1) + self.align_corners

    def scaled_size(self, size: Sequence[int], scale: float) -> Size:
        """With aligned corners, 641 at 1/32 is 21."""
        extra = self.align_corners
        height, width = (max(int((side - extra) * scale + extra), 1) for side in size)
        return height, width

    def source_positions(self, positions: tf.Tensor, old: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
        """Where pixels of an axis that is resized from `old` to `new` lie among the old ones."""
        positions, old, new = (tf.cast(value, tf.float32) for value in (positions, old, new))
        if self.align_corners:
            return positions * ((old - 1) / tf.maximum(new - 1, 1))
        return tf.maximum((positions + 0.5) * (old / new) - 0.5, 0)

    def places(self, positions: np.ndarray, old: int, new: int) -> np.ndarray:
        """The same in NumPy, to the last bit, but without the limit at zero."""
        if self.align_corners:
            return positions.astype(np.float32) * np.float32((old - 1) / max(new - 1, 1))
        return (positions.astype(np.float32) + 0.5) * np.float32(old / new) - 0.5

    def nearest_indices(self, positions: tf.Tensor, old: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
        return tf.minimum(
            tf.cast(self.source_positions(positions, old, new) + 0.5, tf.int32), old - 1
        )

    def nearest(self, labels: tf.Tensor, size: Size | tf.Tensor) -> tf.Tensor:
        """Resizes [..., H, W] of any type."""
        old = tf.shape(labels)[-2:]
        rows, columns = (self.nearest_indices(tf.range(size[i]), old[i], size[i]) for i in (0, 1))
        return tf.gather(tf.gather(labels, rows, axis=-2), columns, axis=-1)

    def bilinear(self, features: tf.Tensor, size: Size | tf.Tensor) -> tf.Tensor:
        """Resizes floating-point [B, H, W, C]."""
        if isinstance(size, tuple) and tuple(features.shape[1:3]) == size:
            return features
        if isinstance(size, tuple) and is_compiling():
            # XLA runs two small matrix products several times faster than its own resize.
            rows, columns = (
                tf.constant(self._weights(old, new), features.dtype)
                for old, new in zip(features.shape[1:3], size, strict=True)
            )
            return tf.einsum("Ww,bHwc->bHWc", columns, tf.einsum("Hh,bhwc->bHwc", rows, features))
        # The op has no gradient for narrower inputs on every device.
        return tf.cast(
            self.bilinear_to_float32(tf.cast(features, tf.float32), size), features.dtype
        )

    def bilinear_to_float32(self, images: tf.Tensor, size: Size | tf.Tensor) -> tf.Tensor:
        aligned = self.align_corners
        return tf.raw_ops.ResizeBilinear(
            images=images, size=size, align_corners=aligned, half_pixel_centers=not aligned
        )

    def vectors(self, offsets: tf.Tensor, size: Size | tf.Tensor) -> tf.Tensor:
        """Resizes [B, H, W, 2] offsets, and converts their lengths to the new pixels."""
        sizes = (spatial_size(offsets), size)
        old, new = (tf.cast(sides, offsets.dtype) - int(self.align_corners) for sides in sizes)
        return self.bilinear(offsets * (new / tf.maximum(old, 1)), size)

    def matrix(self, old: int | tf.Tensor, new: int | tf.Tensor) -> tf.Tensor:
        """`bilinear` along one axis as [new, old] weights, for sizes that may be tensors."""
        sources = tf.cast(tf.range(old), tf.float32)
        positions = tf.minimum(self.source_positions(tf.range(new), old, new), sources[-1])
        return tf.nn.relu(1 - tf.abs(positions[:, None] - sources))

    def _weights(self, old: int, new: int) -> np.ndarray:
        """The [new, old] weights of linear interpolation."""
        positions = self.places(np.arange(new), old, new).clip(0, old - 1)
        return np.maximum(1 - abs(positions[:, None] - np.arange(old)), 0)


DEEPLAB_GRID = Grid()


def antialiased_weights(old: int | tf.Tensor, new: int | tf.Tensor) -> tf.Tensor:
    """The [new, old] weights of a linear filter that widens as an axis shrinks."""
    step = tf.cast(old, tf.float32) / tf.cast(new, tf.float32)
    sources, targets = (tf.cast(tf.range(side), tf.float32) + 0.5 for side in (old, new))
    weights = tf.nn.relu(1 - tf.abs(sources - targets[:, None] * step) / tf.maximum(step, 1.0))
    return weights / tf.reduce_sum(weights, axis=1, keepdims=True)
