"""Dropout that draws from the step's seed, so that a resumed or recomputed step repeats it."""

import random

import tensorflow as tf

from deeplab.layers.base import Layer
from deeplab.ops.randomness import uniform


class Dropout(Layer):
    """Zeroes values, or with `whole_examples` all of an example's: drop path (arXiv:1603.09382)."""

    def __init__(self, rate: float, *, whole_examples: bool = False) -> None:
        super().__init__("dropout")
        self.rate = rate
        self._whole_examples = whole_examples
        self._salt = random.getrandbits(31)  # Fixed, like initial weights, by Keras's global seed.

    def call(self, features: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not (training and self.rate):
            return features
        shape = tf.shape(features)
        if self._whole_examples:
            shape = [shape[0]] + [1] * (features.shape.rank - 1)
        kept = uniform(shape, self._salt) >= self.rate
        return features * tf.cast(tf.cast(kept, tf.float32) / (1 - self.rate), features.dtype)
