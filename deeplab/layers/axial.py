"""Position-sensitive axial attention (arXiv:2003.07853)."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from deeplab.layers.activations import Activation
from deeplab.layers.attention import HEADS, join_heads, split_heads
from deeplab.layers.base import Layer
from deeplab.layers.norm import BatchNorm, Norm

_REACH = 254  # Positions that are further apart share the last embedding.


class LineAttention(Layer):
    """Self-attention within each line of [N, L, C], with embeddings of relative positions."""

    def __init__(self, name: str, *, keys: int, values: int, norm: Norm) -> None:
        super().__init__(name)
        self._widths = (keys, keys, values)
        self.projection_norm = BatchNorm(norm, "_batch_norm_qkv")
        # Each term of the two sums below, in each head, is normalised by itself.
        self.logit_norm = BatchNorm(norm, "_batch_norm_similarity", axes=(0, 2))
        self.output_norm = BatchNorm(norm, "_batch_norm_retrieved_output", axes=(0, 2, 4))

    def build(self, input_shape: Sequence[int]) -> None:
        normal = keras.initializers.TruncatedNormal
        shape = (input_shape[-1], sum(self._widths))
        self.kernel = self.add_weight(shape, normal(stddev=shape[0] ** -0.5), name="qkv_kernel")
        self.embeddings = [
            self.add_weight(
                (2 * _REACH + 1, width // HEADS), normal(stddev=1), name=f"_{role}_rpe.embeddings"
            )
            for role, width in zip(("query", "key", "value"), self._widths, strict=True)
        ]

    def call(self, lines: tf.Tensor) -> tf.Tensor:
        projected = self.projection_norm(tf.einsum("nlc,cd->nld", lines, self.kernel))
        query, key, value = map(split_heads, tf.split(projected, self._widths, axis=-1))
        places = np.arange(lines.shape[1], dtype=np.int32)
        distances = np.clip(places - places[:, None], -_REACH, _REACH) + _REACH
        query_bias, key_bias, value_bias = (
            tf.gather(tf.convert_to_tensor(table), distances) for table in self.embeddings
        )
        logits = [
            tf.einsum("nhld,nhmd->nhlm", query, key),
            tf.einsum("nhld,lmd->nhlm", query, query_bias),
            tf.einsum("nhmd,lmd->nhlm", key, key_bias),
        ]
        weights = tf.nn.softmax(tf.reduce_sum(self.logit_norm(tf.stack(logits)), axis=0))
        retrieved = [
            tf.einsum("nhlm,nhmd->nhld", weights, value),
            tf.einsum("nhlm,lmd->nhld", weights, value_bias),
        ]
        return join_heads(tf.reduce_sum(self.output_norm(tf.stack(retrieved)), axis=0))


class AxialAttention(Layer):
    """Attends along columns and then along rows, in place of a 3x3 convolution."""

    def __init__(
        self, *, keys: int, values: int, stride: int, norm: Norm, activation: Activation
    ) -> None:
        super().__init__("_attention")
        self.passes = [
            LineAttention(name, keys=keys, values=values, norm=norm)
            for name in ("_height_axis", "_width_axis")
        ]
        self.stride, self.activation = stride, activation

    def call(self, features: tf.Tensor) -> tf.Tensor:
        for attend in self.passes:  # Two transpositions bring the map back upright.
            features = tf.transpose(features, [0, 2, 1, 3])
            _, count, length, channels = features.shape
            lines = attend(tf.reshape(features, [-1, length, channels]))
            features = tf.reshape(lines, [-1, count, length, lines.shape[-1]])
            if self.stride > 1:
                features = features[:, :, :: self.stride]
        return self.activation(features)
