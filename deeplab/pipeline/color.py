"""AutoAugment's colour operations (arXiv:1805.09501) on uint8 [H, W, 3], as Pillow defines them."""

import functools
from collections.abc import Callable

import tensorflow as tf

_LUMA = (0.299, 0.587, 0.114)


def brightness(image: tf.Tensor, magnitude: float) -> tf.Tensor:
    return _enhance(image, 0.0, magnitude)


def contrast(image: tf.Tensor, magnitude: float) -> tf.Tensor:
    return _enhance(image, tf.reduce_mean(_grey(image)), magnitude)


def saturation(image: tf.Tensor, magnitude: float) -> tf.Tensor:
    return _enhance(image, _grey(image), magnitude)


def sharpness(image: tf.Tensor, magnitude: float) -> tf.Tensor:
    """Moves away from a 3x3 blur whose centre weighs 5 of 13. The border stays as it is."""
    pixels = tf.cast(image, tf.float32)
    rows = pixels[:-2] + pixels[1:-1] + pixels[2:]
    inner = pixels[1:-1, 1:-1]
    blur = (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] + 4 * inner) / 13
    change = tf.pad(blur - inner, [[1, 1], [1, 1], [0, 0]])
    return _enhance(image, pixels + change[: tf.shape(image)[0], : tf.shape(image)[1]], magnitude)


def solarize(image: tf.Tensor, magnitude: float) -> tf.Tensor:
    return tf.where(image < min(int(25.6 * magnitude), 255), image, 255 - image)


def equalize(image: tf.Tensor, magnitude: float) -> tf.Tensor:
    """Flattens each channel's histogram. It has no strength to set."""
    del magnitude
    shape = tf.shape(image)
    starts = tf.tile(256 * tf.range(3), shape[1:2])  # One table serves all three channels.
    entries = tf.cast(tf.reshape(image, [shape[0], -1]), tf.int32) + starts
    counts = tf.raw_ops.Bincount(
        arr=tf.reshape(entries, [-1]), size=768, weights=tf.zeros([0], tf.int32)
    )
    counts = tf.reshape(counts, [3, 256])
    below = tf.cumsum(counts, axis=1, exclusive=True)
    step = tf.reduce_max(tf.where(counts > 0, below, 0), axis=1, keepdims=True) // 255
    table = tf.minimum((below + step // 2) // tf.maximum(step, 1), 255)
    table = tf.where(step > 0, table, tf.range(256))
    pixels = tf.gather(tf.cast(tf.reshape(table, [-1]), tf.uint8), entries)
    return tf.reshape(pixels, [shape[0], shape[1], 3])


def _grey(image: tf.Tensor) -> tf.Tensor:
    return tf.tensordot(tf.cast(image, tf.float32), _LUMA, axes=1)[..., None]


def _enhance(image: tf.Tensor, plain: tf.Tensor | float, magnitude: float) -> tf.Tensor:
    """Scales the distance from `plain`: by 0.1 at magnitude 0, 1 at 5, and 1.9 at 10."""
    factor = 0.1 + 0.18 * magnitude
    blend = factor * tf.cast(image, tf.float32) + (1 - factor) * plain
    return tf.cast(tf.clip_by_value(blend, 0, 255), tf.uint8)


Operation = Callable[[tf.Tensor, float], tf.Tensor]

# One row is drawn for each image. An entry is (operation, probability, magnitude).
_POLICY: tuple[tuple[tuple[Operation, float, int], ...], ...] = (
    ((sharpness, 0.4, 7), (brightness, 0.2, 10)),
    ((contrast, 0.2, 10),),
    ((sharpness, 0.2, 9), (saturation, 0.2, 9)),
    ((solarize, 0.2, 7), (equalize, 0.6, 9)),
    ((sharpness, 0.2, 1), (equalize, 0.2, 7)),
)


def autoaugment(image: tf.Tensor, magnitude_scale: float, seed: tf.Tensor) -> tf.Tensor:
    draws = tf.random.stateless_uniform([3], seed)
    row = tf.cast(draws[0] * len(_POLICY), tf.int32)
    for number, entries in enumerate(_POLICY):
        for turn, (operation, probability, magnitude) in enumerate(entries, start=1):
            image = tf.cond(
                (row == number) & (draws[turn] < probability),
                functools.partial(operation, image, magnitude * magnitude_scale),
                functools.partial(tf.identity, image),
            )
    return image
