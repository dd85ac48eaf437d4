"""Multi-head attention as MaX-DeepLab does it, with batch norm in place of a fixed scale."""

import tensorflow as tf

from deeplab.layers.activations import Activation
from deeplab.layers.base import Layer
from deeplab.layers.norm import BatchNorm, Norm

HEADS = 8


def whole_heads(channels: float) -> int:
    """The nearest width that the heads can share."""
    return HEADS * max(round(channels / HEADS), 1)


def split_heads(sequence: tf.Tensor) -> tf.Tensor:
    """[B, L, C] -> [B, HEADS, L, C / HEADS]."""
    _, length, channels = sequence.shape
    return tf.transpose(tf.reshape(sequence, [-1, length, HEADS, channels // HEADS]), [0, 2, 1, 3])


def join_heads(heads: tf.Tensor) -> tf.Tensor:
    _, _, length, depth = heads.shape
    return tf.reshape(tf.transpose(heads, [0, 2, 1, 3]), [-1, length, HEADS * depth])


class Attention(Layer):
    """[B, L, K] queries retrieve from [B, M, K] keys and [B, M, V] values, giving [B, L, V]."""

    def __init__(self, name: str, *, norm: Norm, activation: Activation) -> None:
        super().__init__(name)
        self.logit_norm = BatchNorm(norm, "_batch_norm_similarity", axes=(1,))
        self.output_norm = BatchNorm(norm, "_batch_norm_retrieved_value", axes=(1, 3))
        self.activation = activation

    def call(self, query: tf.Tensor, key: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
        logits = tf.matmul(split_heads(query), split_heads(key), transpose_b=True)
        retrieved = tf.matmul(tf.nn.softmax(self.logit_norm(logits)), split_heads(value))
        return join_heads(self.activation(self.output_norm(retrieved)))
