"""Activations, with the constants that the published weights were trained with."""

from collections.abc import Callable

import tensorflow as tf

Activation = Callable[[tf.Tensor], tf.Tensor]

relu: Activation = tf.nn.relu
gelu: Activation = tf.nn.gelu


def hard_swish(values: tf.Tensor) -> tf.Tensor:
    return values * tf.nn.relu6(values + 3) * (1 / 6)


def hard_sigmoid(values: tf.Tensor) -> tf.Tensor:
    return tf.nn.relu6(values + 3) * (1 / 6)


def rounded_hard_sigmoid(values: tf.Tensor) -> tf.Tensor:
    """DeepLab2's, with a sixth written out to five places."""
    return tf.nn.relu6(values + 3) * 0.16667
