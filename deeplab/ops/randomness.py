"""Random numbers that depend on a seed alone, so that any step can be replayed exactly."""

import contextlib
import contextvars
from collections.abc import Iterator

import tensorflow as tf

_step_seed: contextvars.ContextVar[tf.Tensor | None] = contextvars.ContextVar("seed", default=None)


def derive(seed: tf.Tensor, salt: int | tf.Tensor) -> tf.Tensor:
    """An independent int32 [2] seed for each `salt`."""
    key = tf.stack([seed[0], tf.cast(salt, tf.int32)])
    noise = tf.random.stateless_uniform([2], key, minval=None, maxval=None, dtype=tf.int32)
    return tf.bitwise.bitwise_xor(noise, tf.stack([seed[1], 0]))


@contextlib.contextmanager
def seeded(seed: tf.Tensor) -> Iterator[None]:
    """Makes `seed` the one that dropout, drop path and sampled losses draw from."""
    token = _step_seed.set(seed)
    try:
        yield
    finally:
        _step_seed.reset(token)


def current_seed() -> tf.Tensor:
    """The seed of the enclosing `seeded` block, or a fresh one outside any."""
    seed = _step_seed.get()
    return tf.random.uniform([2], maxval=tf.int32.max, dtype=tf.int32) if seed is None else seed
