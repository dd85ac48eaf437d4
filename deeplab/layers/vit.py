"""The parts of a Vision Transformer (arXiv:2010.11929). Tokens are [B, N, C]."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from deeplab.layers.activations import gelu
from deeplab.layers.base import Block, Layer
from deeplab.layers.dropout import Dropout
from deeplab.layers.linear import Linear
from deeplab.layers.norm import LayerNorm
from deeplab.ops.attention import attend
from deeplab.types import Size

_ROTARY_BASE = 100
_HIDDEN = -3e4  # Added to a logit. It fits float16.


class Shape(NamedTuple):
    width: int
    depth: int
    heads: int
    hidden_width: int = 0  # If not four times the width.
    gated: bool = False  # Whether that layer is a SwiGLU (arXiv:2002.05202).
    patch: int = 14
    stride: int = 16  # The image is resized so that this many of its pixels become a patch.
    trained_side: int = 37  # Of the table of positions, in patches.
    registers: int = 0  # Spare tokens, which keep the patches' clean (arXiv:2309.16588).
    rotary: bool = False  # Whether positions turn queries and keys, instead of being added.
    epsilon: float = 1e-6


class TransformerBlock(Block):
    def __init__(self, name: str, shape: Shape, keep_prob: float) -> None:
        super().__init__(name)
        self._heads, width = shape.heads, shape.width
        hidden = shape.hidden_width or 4 * width
        self.norms = [LayerNorm(f"norm{n}", shape.epsilon) for n in (1, 2)]
        self.query, self.value, self.out = (
            Linear(name, width, width) for name in ("query", "value", "out")
        )
        self.key = Linear("key", width, width, bias=not shape.rotary)
        self.widen, self.narrow = Linear("widen", width, hidden), Linear("narrow", hidden, width)
        self.gate = Linear("gate", width, hidden) if shape.gated else None
        self.drop_paths = [Dropout(1 - keep_prob, whole_examples=True) for _ in range(2)]

    def build(self, tokens_shape: Sequence[int]) -> None:
        self.scales = [self.add_weight(tokens_shape[-1:], "ones", name=f"scale{n}") for n in (1, 2)]

    def call(
        self, tokens: tf.Tensor, angles: tf.Tensor | None = None, hidden: tf.Tensor | None = None
    ) -> tf.Tensor:
        """`hidden` is bool [B, Q, N]: the tokens that each of the first Q may not attend to."""
        attended = self._attend(self.norms[0](tokens), angles, hidden)
        tokens += self.drop_paths[0](attended * self.scales[0])
        normed = self.norms[1](tokens)
        wide = self.widen(normed)
        wide = tf.nn.silu(self.gate(normed)) * wide if self.gate else gelu(wide)
        return tokens + self.drop_paths[1](self.narrow(wide) * self.scales[1])

    def _attend(
        self, tokens: tf.Tensor, angles: tf.Tensor | None, hidden: tf.Tensor | None
    ) -> tf.Tensor:
        _, count, width = tokens.shape
        depth = width // self._heads
        query, key, value = (
            tf.transpose(tf.reshape(part(tokens), [-1, count, self._heads, depth]), [0, 2, 1, 3])
            for part in (self.query, self.key, self.value)
        )
        if angles is not None:
            query, key = _rotate(query, angles), _rotate(key, angles)
        query *= depth**-0.5
        if hidden is None:
            heads = attend(query, key, value)
        else:
            first, rest = query[:, :, : hidden.shape[1]], query[:, :, hidden.shape[1] :]
            bias = tf.cast(hidden[:, None], tokens.dtype) * _HIDDEN
            heads = tf.concat([attend(first, key, value, bias), attend(rest, key, value)], axis=2)
        return self.out(tf.reshape(tf.transpose(heads, [0, 2, 1, 3]), [-1, count, width]))


def rotary_angles(patches: Size, others: int, depth: int) -> np.ndarray:
    """[others + patches, depth / 2]: half of them for each axis. Only patches turn."""
    rates = 2 * np.pi * _ROTARY_BASE ** -np.arange(0, 1, 4 / depth)
    centers = [(2 * np.arange(side) + 1) / side - 1 for side in patches]  # From -1 to 1.
    angles = np.stack(np.meshgrid(*centers, indexing="ij"), axis=-1)[..., None] * rates
    return np.pad(angles.reshape(-1, depth // 2), [(others, 0), (0, 0)]).astype(np.float32)


def _rotate(heads: tf.Tensor, angles: tf.Tensor) -> tf.Tensor:
    (real, imaginary), cos, sin = tf.split(heads, 2, axis=-1), tf.cos(angles), tf.sin(angles)
    return tf.concat([real * cos - imaginary * sin, imaginary * cos + real * sin], axis=-1)


class PatchEmbedding(Layer):
    """[B, H, W, C] to a class token, the registers, and the patches in reading order."""

    def __init__(self, shape: Shape) -> None:
        super().__init__("embedding")
        self._shape = shape
        self.antialias = False

    def build(self, input_shape: Sequence[int]) -> None:
        def tokens(name: str, count: int) -> keras.Variable:
            initializer = keras.initializers.TruncatedNormal(stddev=0.02)
            return self.add_weight((1, count, shape.width), initializer, name=name)

        shape = self._shape
        self.project = Linear("patches", shape.patch, shape.patch, input_shape[-1], shape.width)
        self.class_token = tokens("class_token", 1)
        self.registers = tokens("registers", shape.registers) if shape.registers else None
        self.positions = None if shape.rotary else tokens("positions", 1 + shape.trained_side**2)

    def call(self, images: tf.Tensor) -> tf.Tensor:
        patches, leading = self.project(images), tf.convert_to_tensor(self.class_token)
        _, height, width, channels = patches.shape
        if self.positions is not None:
            side = self._shape.trained_side
            rows, columns = (
                tf.constant(bicubic_weights(side, new, self.antialias), patches.dtype)
                for new in (height, width)
            )
            table = tf.matmul(rows, tf.reshape(self.positions[0, 1:], [side, -1]))
            patches += tf.matmul(columns[None], tf.reshape(table, [height, side, channels]))
            leading += self.positions[:, :1]
        if self.registers is not None:
            leading = tf.concat([leading, self.registers], axis=1)
        patches = tf.reshape(patches, [-1, height * width, channels])
        return tf.concat([tf.tile(leading, [tf.shape(patches)[0], 1, 1]), patches], axis=1)


def bicubic_weights(old: int, new: int, antialias: bool) -> np.ndarray:
    """The [new, old] weights of PyTorch's two bicubic resizings. TensorFlow's are neither."""

    def cubic(distance: np.ndarray, a: float) -> np.ndarray:  # Keys's kernel.
        x = np.minimum(abs(distance), 2)
        return np.where(x < 1, ((a + 2) * x - a - 3) * x**2 + 1, a * (((x - 5) * x + 8) * x - 4))

    centers = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    if antialias:  # The kernel widens as the map shrinks, and is cut off at the edges.
        weights = cubic((np.arange(old) - centers) / max(old / new, 1), a=-0.5)
        return weights / weights.sum(axis=1, keepdims=True)
    taps = np.arange(-2, old + 2)  # The edges repeat.
    return cubic(taps - centers, a=-0.75) @ np.eye(old)[taps.clip(0, old - 1)]
