"""What EoMT adds to a Vision Transformer: its queries, and the layers that read masks off them."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from deeplab.layers.activations import gelu
from deeplab.layers.base import Block, Chain, Layer, Role
from deeplab.layers.conv import Conv
from deeplab.layers.linear import Linear
from deeplab.layers.norm import LayerNorm


class Upscale(Block):
    """Doubles the resolution: each pixel becomes 2 x 2, which then mix with their neighbours."""

    def __init__(self, name: str, width: int) -> None:
        super().__init__(name)
        self.spread = Linear("spread", width, 4 * width, bias=False)
        self.mix, self.norm = Conv(None, 3, name="mix"), LayerNorm("norm")

    def build(self, input_shape: Sequence[int]) -> None:
        self.bias = self.add_weight(input_shape[-1:], "zeros", name="bias")

    def call(self, features: tf.Tensor) -> tf.Tensor:
        _, height, width, channels = features.shape
        cells = tf.reshape(self.spread(features), [-1, width, 2, 2 * channels])
        finer = tf.reshape(tf.transpose(cells, [0, 2, 1, 3]), [-1, 2 * height, 2 * width, channels])
        return self.norm(self.mix(gelu(tf.nn.bias_add(finer, self.bias))))


class QueryHead(Layer):
    def __init__(self, width: int, classes: int, queries: int, blocks: int, upscales: int) -> None:
        super().__init__("head")
        normal = keras.initializers.RandomNormal(stddev=1)
        self.queries = self.add_weight((queries, width), normal, name="queries")
        # For each block that has queries, the chance that one's attention is masked.
        self.masking = self.add_weight(
            (blocks,), "ones", name="masking", trainable=False, autocast=False
        )
        self.classify = Linear("classes", width, classes + 1)
        self.classify.role = Role.QUERY_CLASSES
        self.embed = [Linear(f"masks.{n}", width, width) for n in (1, 2, 3)]
        self.upscale = Chain([Upscale(f"upscale.{n}", width) for n in range(upscales)])

    def call(self, queries: tf.Tensor, patches: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """float32 mask and class logits, from [B, Q, C] and [B, h, w, C] tokens."""
        first, second, last = self.embed
        embedded, pixels = last(gelu(second(gelu(first(queries))))), self.upscale(patches)
        _, height, width, channels = pixels.shape
        pixels = tf.reshape(pixels, [-1, height * width, channels])
        masks = tf.matmul(pixels, embedded, transpose_b=True)
        masks = tf.reshape(masks, [-1, height, width, queries.shape[1]])
        return tf.cast(masks, tf.float32), tf.cast(self.classify(queries), tf.float32)
