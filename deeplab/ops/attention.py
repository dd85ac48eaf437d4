"""Dot-product attention."""

from collections.abc import Callable

import tensorflow as tf


def attend(
    query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, bias: tf.Tensor | None = None
) -> tf.Tensor:
    """softmax(query keyᵀ + bias) value, for [..., tokens, depth]. `bias` gets no gradient."""

    @tf.custom_gradient
    def attention(
        query: tf.Tensor, key: tf.Tensor, value: tf.Tensor
    ) -> tuple[tf.Tensor, Callable[[tf.Tensor], tuple[tf.Tensor, ...]]]:
        logits = tf.matmul(query, key, transpose_b=True)
        weights = tf.nn.softmax(logits if bias is None else logits + bias)
        result = tf.matmul(weights, value)

        def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
            # The softmax's gradient needs each row's weighted mean slope. As in arXiv:2205.14135
            # that comes from the result, which spares two passes over the [tokens, tokens] table.
            means = tf.reduce_sum(upstream * result, axis=-1, keepdims=True)
            slopes = (tf.matmul(upstream, value, transpose_b=True) - means) * weights
            return (
                tf.matmul(slopes, key),
                tf.matmul(slopes, query, transpose_a=True),
                tf.matmul(weights, upstream, transpose_a=True),
            )

        return result, gradients

    return attention(query, key, value)
