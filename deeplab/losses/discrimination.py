"""Instance discrimination: [B, P, D] embeddings of one segment should be alike, and others not."""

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
    """Each of the [B, k] `pixels` must pick out those of its own segment (arXiv:2206.08948)."""
    index, drawn = (tf.gather(t, pixels, batch_dims=1) for t in (segments.index, embeddings))
    same = tf.cast((index[..., None] == index[:, None]) & (index[..., None] >= 0), tf.float32)
    targets = same / tf.maximum(tf.reduce_sum(same, axis=-1, keepdims=True), 1)
    logits = tf.matmul(drawn, drawn, transpose_b=True) / _TEMPERATURE
    return top_k_mean(tf.nn.softmax_cross_entropy_with_logits(targets, logits), keep)
