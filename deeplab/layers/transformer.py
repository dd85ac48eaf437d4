"""The dual-path transformer of MaX-DeepLab (arXiv:2012.00759), and the parts that kMaX shares.

*Memory* is a sequence [B, N, C] with one entry for each mask slot.
"""

import dataclasses
from collections.abc import Sequence

import keras
import tensorflow as tf

from deeplab.layers.activations import Activation
from deeplab.layers.attention import Attention
from deeplab.layers.base import Block, Chain
from deeplab.layers.conv import ConvNorm
from deeplab.layers.dropout import Dropout
from deeplab.layers.norm import Norm


@dataclasses.dataclass(frozen=True)
class TransformerParts:
    """Makes the pieces of one transformer layer. Values and bottlenecks are twice `keys` wide."""

    keys: int
    hidden: int  # Of the feed-forward network.
    norm: Norm
    activation: Activation
    keep_prob: float

    def entry(self, name: str) -> ConvNorm:
        return ConvNorm(2 * self.keys, name=name, norm=self.norm, activation=self.activation)

    def projection(self, name: str, channels: int) -> ConvNorm:
        initializer = keras.initializers.TruncatedNormal(stddev=(2 * self.keys) ** -0.5)
        return ConvNorm(channels, name=name, norm=self.norm, initializer=initializer)

    def qkv(self, name: str) -> ConvNorm:
        return self.projection(name, 4 * self.keys)

    def split(self, qkv: tf.Tensor) -> list[tf.Tensor]:
        return tf.split(qkv, [self.keys, self.keys, 2 * self.keys], axis=-1)

    def attention(self, name: str) -> Attention:
        return Attention(name, norm=self.norm, activation=self.activation)

    def exit(self, name: str, channels: int) -> Chain:
        """The end of a residual branch, which starts at zero and can be dropped."""
        project = ConvNorm(channels, name=name, norm=self.norm, gamma=0)
        return Chain([project, Dropout(1 - self.keep_prob, whole_examples=True)])

    def feed_forward(self, channels: int) -> Chain:
        widen = ConvNorm(
            self.hidden, name="_memory_ffn_conv1_bn_act", norm=self.norm, activation=self.activation
        )
        return Chain([widen, self.exit("_memory_ffn_conv2_bn", channels)])


def as_sequence(pixels: tf.Tensor) -> tf.Tensor:
    """[B, H, W, C] -> [B, H W, C]."""
    _, height, width, channels = pixels.shape
    return tf.reshape(pixels, [-1, height * width, channels])


class DualPathTransformer(Block):
    """The memory attends to itself and to the pixels, and the pixels attend to the memory."""

    def __init__(self, name: str, make: TransformerParts) -> None:
        super().__init__(name)
        self._make = make

    def build(self, pixels_shape: Sequence[int], memory_shape: Sequence[int]) -> None:  # type: ignore[override]
        make = self._make
        self.memory_in = Chain(
            [make.entry("_memory_conv1_bn_act"), make.qkv("_memory_qkv_conv_bn")]
        )
        self.pixels_in = Chain([make.entry("_pixel_conv1_bn_act"), make.qkv("_pixel_qkv_conv_bn")])
        self.memory_attention = make.attention("_memory_attention")
        self.pixel_attention = make.attention("_pixel_attention")
        self.memory_out = make.exit("_memory_conv3_bn", memory_shape[-1])
        self.pixels_out = make.exit("_pixel_conv3_bn", pixels_shape[-1])
        self.feed_forward = make.feed_forward(memory_shape[-1])

    def call(self, pixels: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        split, activation = self._make.split, self._make.activation
        query, key, value = split(self.memory_in(memory))
        pixel_query, pixel_key, pixel_value = split(self.pixels_in(activation(as_sequence(pixels))))

        all_keys, all_values = tf.concat([pixel_key, key], 1), tf.concat([pixel_value, value], 1)
        memory = activation(
            memory + self.memory_out(self.memory_attention(query, all_keys, all_values))
        )
        memory = activation(memory + self.feed_forward(memory))

        feedback = self.pixels_out(self.pixel_attention(pixel_query, key, value))
        return pixels + tf.reshape(feedback, [-1, *pixels.shape[1:]]), memory
