"""Instance discrimination: [B, P, D] embeddings of one segment should be alike, and others not."""

from collections.abc import Callable

import tensorflow as tf

from deeplab.losses.pixel import top_k_mean
from deeplab.losses.segments import Segments

_TEMPERATURE = 0.3


def against_segment_means(
    segments: Segments, embeddings: tf.Tensor, keep: float = 1.0
) -> tf.Tensor:
    """Each thing pixel must pick out its own segment's mean (arXiv:2012.00759)."""
    means = segments.total(embeddings) / tf.maximum(segments.area, 1)[..., None]
    logits = tf.matmul(embeddings, tf.math.l2_normalize(means, axis=-1), transpose_b=True)
    logits = tf.where(segments.present[:, None], logits / _TEMPERATURE, -99999.0)
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.maximum(segments.index, 0), logits)
    return top_k_mean(losses * segments.on_thing, keep)


def among_pixels(
    segments: Segments, embeddings: tf.Tensor, pixels: tf.Tensor, keep: float = 1.0
) -> tf.Tensor:
    """Each of the [B, k] `pixels` must pick out those of its own segment (arXiv:2206.08948).

    This is a cross-entropy against equal shares for them. Its [B, k, k] targets are never made,
    as the mean of those pixels' logits is the logit of their mean.
    """
    index, drawn = (tf.gather(t, pixels, batch_dims=1) for t in (segments.index, embeddings))
    members = tf.one_hot(index, segments.kinds.shape[1])  # [B, k, M]
    shares = members / tf.maximum(tf.reduce_sum(members, axis=1, keepdims=True), 1)
    means = tf.matmul(members, tf.matmul(shares, drawn, transpose_a=True))
    losses = _log_sum_exp_of_products(drawn) - tf.reduce_sum(drawn * means, -1) / _TEMPERATURE
    # A pixel of no segment has no loss. As in the published models, it is still pushed away.
    return top_k_mean(tf.where(index >= 0, losses, losses - tf.stop_gradient(losses)), keep)


@tf.custom_gradient
def _log_sum_exp_of_products(drawn: tf.Tensor) -> tuple[tf.Tensor, Callable[..., tf.Tensor]]:
    """[B, k, D] -> [B, k]. Embeddings are at most 1 long, so nothing overflows."""
    terms = tf.exp(tf.matmul(drawn / _TEMPERATURE, drawn, transpose_b=True))
    sums = tf.reduce_sum(terms, axis=-1)

    def gradient(upstream: tf.Tensor) -> tf.Tensor:
        """The terms are symmetric, so one pass over them serves both factors."""
        scale = (upstream / sums / _TEMPERATURE)[..., None]
        as_row, as_column = tf.split(tf.matmul(terms, tf.concat([drawn, scale * drawn], -1)), 2, -1)
        return scale * as_row + as_column

    return tf.math.log(sums), gradient
