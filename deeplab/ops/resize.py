"""Resizing with aligned corners, the convention that DeepLab's weights were trained under."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from deeplab.types import DenseOutputs, Size


def is_compiling() -> bool:
    """Whether XLA will compile what is being traced."""
    return tf.__internal__.get_enclosing_xla_context() is not None


def spatial_size(features: tf.Tensor) -> Size | tf.Tensor:
    """(H, W) of [B, H, W, ...]: plain numbers where they are known while tracing."""
    size = features.shape[1:3]
    return (size[0], size[1]) if size.is_fully_defined() else tf.shape(features)[1:3]


def scaled_size(size: Sequence[int], scale: float) -> Size:
    """Scales the distance between the corner pixels, so 641 at 1/32 is 21."""
    height, width = (int((side - 1) * scale + 1) for side in size)
    return height, width


def resize_bilinear(features: tf.Tensor, size: Size | tf.Tensor) -> tf.Tensor:
    """Resizes floating-point [B, H, W, C]."""
    if isinstance(size, tuple) and tuple(features.shape[1:3]) == size:
        return features
    if isinstance(size, tuple) and is_compiling():
        # XLA runs two small matrix products several times faster than its own resize.
        rows, columns = (
            tf.constant(_interpolation(old, new), features.dtype)
            for old, new in zip(features.shape[1:3], size, strict=True)
        )
        return tf.einsum("Ww,bHwc->bHWc", columns, tf.einsum("Hh,bhwc->bHwc", rows, features))
    # The op always returns float32, and has no gradient for narrower inputs on every device.
    images = tf.cast(features, tf.float32)
    resized = tf.raw_ops.ResizeBilinear(images=images, size=size, align_corners=True)
    return tf.cast(resized, features.dtype)


def _interpolation(old: int, new: int) -> np.ndarray:
    """The [new, old] weights of linear interpolation."""
    return np.maximum(1 - abs(np.linspace(0, old - 1, new)[:, None] - np.arange(old)), 0)


def resize_offsets(offsets: tf.Tensor, size: Size | tf.Tensor) -> tf.Tensor:
    """Resizes [B, H, W, 2] vectors, and converts their lengths to the new pixels."""
    old, new = (tf.cast(s, offsets.dtype) for s in (spatial_size(offsets), size))
    return resize_bilinear(offsets * ((new - 1) / tf.maximum(old - 1, 1)), size)


def resize_output(name: str, values: tf.Tensor, size: Size | tf.Tensor) -> tf.Tensor:
    """Resizes the field of `DenseOutputs` that has this name."""
    if values.shape.rank == 3:
        return resize_bilinear(values[..., None], size)[..., 0]
    return (resize_offsets if "offset" in name else resize_bilinear)(values, size)


def resize_outputs(outputs: DenseOutputs, size: Size | tf.Tensor) -> DenseOutputs:
    present = {name: values for name, values in outputs._asdict().items() if values is not None}
    return outputs._replace(**{name: resize_output(name, v, size) for name, v in present.items()})


def nearest_indices(positions: tf.Tensor, old: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
    """The source pixel of each of `positions`, on an axis that is resized from `old` to `new`."""
    step = tf.cast(old - 1, tf.float32) / tf.cast(tf.maximum(new - 1, 1), tf.float32)
    nearest = tf.cast(tf.cast(positions, tf.float32) * step + 0.5, tf.int32)
    return tf.minimum(nearest, old - 1)


def resize_nearest(labels: tf.Tensor, size: Size | tf.Tensor) -> tf.Tensor:
    """Resizes [..., H, W] of any type."""
    old = tf.shape(labels)[-2:]
    rows, columns = (nearest_indices(tf.range(size[i]), old[i], size[i]) for i in (0, 1))
    return tf.gather(tf.gather(labels, rows, axis=-2), columns, axis=-1)
