"""Order statistics without sorting."""

import tensorflow as tf


def kth_largest(values: tf.Tensor, k: int) -> tf.Tensor:
    """The exact k-th largest of each row of non-negative float32 [B, N], as [B, 1].

    Non-negative floats order as their bit patterns do, so 31 counting passes settle the answer
    bit by bit. Accelerators do that much faster than they sort a million pixels.
    """
    bits = tf.bitcast(tf.stop_gradient(values), tf.int32)

    def try_bit(bit: tf.Tensor, found: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        trial = found + tf.bitwise.left_shift(1, bit)
        above = tf.reduce_sum(tf.cast(bits >= trial, tf.int32), axis=1, keepdims=True)
        return bit - 1, tf.where(above >= k, trial, found)

    start = (tf.constant(30), tf.zeros_like(bits[:, :1]))
    _, found = tf.while_loop(lambda bit, _: bit >= 0, try_bit, start, maximum_iterations=31)
    return tf.bitcast(found, tf.float32)
