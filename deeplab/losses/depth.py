"""ViP-DeepLab's depth loss (arXiv:2012.05258)."""

import tensorflow as tf


def depth_loss(truth: tf.Tensor, prediction: tf.Tensor) -> tf.Tensor:
    """The variance of the log error plus the root mean square relative error: [B, H, W] -> [B].

    Only pixels of known depth count. An image without any has a loss of zero.
    """
    known = truth > 0
    count = tf.maximum(tf.reduce_sum(tf.cast(known, tf.float32), axis=(1, 2)), 1)
    ratio = tf.where(known, prediction / tf.where(known, truth, 1.0), 1.0)

    def mean(values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(values, axis=(1, 2)) / count

    log_error = tf.math.log(tf.maximum(ratio, 1e-12))
    square = mean(tf.square(ratio - 1))
    root = tf.where(square > 0, tf.sqrt(tf.maximum(square, 1e-20)), 0.0)  # Its slope at 0 is inf.
    return mean(tf.square(log_error)) - tf.square(mean(log_error)) + root
