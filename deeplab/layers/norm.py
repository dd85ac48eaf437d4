"""Batch and layer normalisation. Both compute in float32, and return their input's type."""

import dataclasses
from collections.abc import Sequence

import keras
import tensorflow as tf

from deeplab.layers.base import Layer


@dataclasses.dataclass(frozen=True)
class Norm:
    """The settings that the batch norms of a network share."""

    momentum: float = 0.99
    epsilon: float = 1e-3
    synchronized: bool = True


class BatchNorm(Layer):
    """Normalises with statistics of its own for each position along `axes`.

    Keras 3's layer takes a single axis and does not use TensorFlow's fused kernel, which is
    several times faster wherever XLA is not compiling.
    """

    def __init__(
        self,
        norm: Norm,
        name: str = "_batch_norm",
        *,
        axes: Sequence[int] = (-1,),
        gamma: float = 1,
    ) -> None:
        super().__init__(name, autocast=False)
        self.momentum = norm.momentum
        self.epsilon = self.configured_epsilon = norm.epsilon  # Loaded weights may bring their own.
        self.synchronized = norm.synchronized
        self.frozen = False  # Whether training too uses the moving statistics, and leaves them be.
        self._axes, self._initial_gamma = tuple(axes), gamma

    def build(self, input_shape: Sequence[int]) -> None:
        rank = len(input_shape)
        kept = [axis % rank for axis in self._axes]
        self._reduced = tuple(axis for axis in range(rank) if axis not in kept)
        self._broadcast = tuple(input_shape[axis] if axis in kept else 1 for axis in range(rank))
        shape = (input_shape[kept[0]],) if len(kept) == 1 else self._broadcast

        def add(name: str, value: float, trainable: bool) -> keras.Variable:
            initializer = keras.initializers.Constant(value)
            return self.add_weight(
                shape, initializer, name=name, trainable=trainable, autocast=False
            )

        self.gamma, self.beta = add("gamma", self._initial_gamma, True), add("beta", 0, True)
        self.moving_mean = add("moving_mean", 0, False)
        self.moving_variance = add("moving_variance", 1, False)

    def call(self, features: tf.Tensor, training: bool = False) -> tf.Tensor:
        if self.frozen or not training:
            return self._normalize(features)
        context = tf.distribute.get_replica_context()
        shared = self.synchronized and context is not None and context.num_replicas_in_sync > 1
        if shared or self._axes != (-1,) or features.shape[-1] == 1:
            mean, variance = self._moments(features, context if shared else None)
            normalized = self._normalize(features, mean, variance)
        else:
            normalized, mean, variance = self._fused(features)
        for moving, batch in ((self.moving_mean, mean), (self.moving_variance, variance)):
            batch = _reshaped(tf.stop_gradient(batch), moving.shape)
            moving.assign(self.momentum * moving + (1 - self.momentum) * batch)
        return normalized

    def affine(self, *statistics: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Its scale and shift under a mean and a variance; by default, the moving ones."""
        given = [_reshaped(values, self.gamma.shape) for values in statistics]
        mean, variance = given or (self.moving_mean, self.moving_variance)
        scale = self.gamma * tf.math.rsqrt(variance + self.epsilon)
        return scale, self.beta - mean * scale

    def _moments(
        self, features: tf.Tensor, context: tf.distribute.ReplicaContext | None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        mean, variance = tf.nn.moments(tf.cast(features, tf.float32), self._reduced)
        if context is None:
            return mean, variance
        # Replicas hold equal shares. Averaging around the moving mean takes one exchange, and
        # avoids the cancellation of E[x^2] - E[x]^2.
        anchor = tf.stop_gradient(tf.reshape(self.moving_mean, mean.shape))
        shift = mean - anchor
        shift, square = tf.unstack(
            context.all_reduce("MEAN", tf.stack([shift, variance + shift**2]))
        )
        return anchor + shift, tf.maximum(square - shift**2, 0)

    def _normalize(self, features: tf.Tensor, *statistics: tf.Tensor) -> tf.Tensor:
        scale, shift = (_reshaped(part, self._broadcast) for part in self.affine(*statistics))
        return tf.cast(tf.cast(features, tf.float32) * scale + shift, features.dtype)

    def _fused(self, features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        shape = features.shape
        maps = features if shape.rank == 4 else tf.reshape(features, [-1, 1, 1, shape[-1]])
        normalized, mean, unbiased, *_ = tf.raw_ops.FusedBatchNormV3(
            x=maps, scale=self.gamma, offset=self.beta, mean=[], variance=[], epsilon=self.epsilon
        )
        count = shape[:-1].num_elements() or tf.cast(tf.size(maps) // shape[-1], tf.float32)
        if shape.rank != 4:
            normalized = tf.reshape(normalized, [-1, *shape[1:]])
        return normalized, mean, unbiased * ((count - 1) / count)


def _reshaped(values: tf.Tensor, shape: Sequence[int]) -> tf.Tensor:
    """Idle operations would lengthen every trace."""
    return values if values.shape == shape else tf.reshape(values, shape)


class LayerNorm(Layer):
    """Normalises each pixel over its channels."""

    def __init__(self, name: str, epsilon: float = 1e-6) -> None:
        super().__init__(name, autocast=False)
        self._epsilon = epsilon

    def build(self, input_shape: Sequence[int]) -> None:
        self.gamma = self.add_weight(input_shape[-1:], "ones", name="gamma", autocast=False)
        self.beta = self.add_weight(input_shape[-1:], "zeros", name="beta", autocast=False)

    def call(self, features: tf.Tensor) -> tf.Tensor:
        values = tf.cast(features, tf.float32)
        centered = values - tf.reduce_mean(values, axis=-1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centered), axis=-1, keepdims=True)
        scale = tf.math.rsqrt(variance + self._epsilon)
        return tf.cast(centered * scale * self.gamma + self.beta, features.dtype)
