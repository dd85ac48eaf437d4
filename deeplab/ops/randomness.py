"""Random numbers that depend on a seed alone, so that any step can be replayed exactly."""

import contextlib
import contextvars
from collections.abc import Iterator, Sequence

import tensorflow as tf

_NUMBERS_PER_COUNT = 4  # Philox makes four numbers from each value of its counter.

_stream: contextvars.ContextVar[tuple[tf.Tensor, tf.Tensor | int]] = contextvars.ContextVar("noise")


def derive(seed: tf.Tensor, salt: int | tf.Tensor) -> tf.Tensor:
    """An independent int32 [2] seed for each `salt`."""
    key = tf.stack([seed[0], tf.cast(salt, tf.int32)])
    noise = tf.random.stateless_uniform([2], key, minval=None, maxval=None, dtype=tf.int32)
    return tf.bitwise.bitwise_xor(noise, tf.stack([seed[1], 0]))


@contextlib.contextmanager
def seeded(seed: tf.Tensor, first_example: tf.Tensor | int = 0) -> Iterator[None]:
    """Makes `uniform` draw from the int32 [2] `seed`, for a batch that starts at that example."""
    token = _stream.set((seed, first_example))
    try:
        yield
    finally:
        _stream.reset(token)


def current_stream() -> tuple[tf.Tensor, tf.Tensor | int]:
    """The arguments of the enclosing `seeded` block, or fresh ones outside any."""
    return _stream.get(None) or (tf.random.uniform([2], maxval=tf.int32.max, dtype=tf.int32), 0)


def uniform(shape: Sequence[int] | tf.Tensor, salt: int) -> tf.Tensor:
    """Numbers in [0, 1) of shape [B, ...]. Each use within a step needs a `salt` of its own.

    An example's numbers follow from its place in the global batch. So they stay the same however
    that batch is divided among devices and passes.
    """
    seed, first_example = current_stream()
    size = tf.reduce_prod(tf.convert_to_tensor(shape)[1:])
    counts = -(-size // _NUMBERS_PER_COUNT)
    start = tf.cast(first_example, tf.int64) * tf.cast(counts, tf.int64)
    numbers = tf.raw_ops.StatelessRandomUniformV2(
        shape=[shape[0], counts * _NUMBERS_PER_COUNT],
        key=tf.bitcast(seed[None], tf.uint64),
        counter=tf.bitcast(tf.stack([start, salt]), tf.uint64),
        alg=tf.random.Algorithm.PHILOX.value,
    )
    return tf.reshape(numbers[:, :size], shape)
