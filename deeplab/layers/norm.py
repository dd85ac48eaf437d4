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
            return self._normalize(features, self.moving_mean, self.moving_variance)
        context = tf.distribute.get_replica_context()
        shared = self.synchronized and context is not None and context.num_replicas_in_sync > 1
        if shared or self._axes != (-1,) or features.shape[-1] == 1:
            mean, variance = self._moments(features, context if shared else None)
            normalized = self._normalize(features, mean, variance)
        else:
            normalized, mean, variance = self._fused(features)
        for moving, batch in ((self.moving_mean, mean), (self.moving_variance, variance)):
            batch = tf.reshape(tf.stop_gradient(batch), moving.shape)
            moving.assign(self.momentum * moving + (1 - self.momentum) * batch)
        return normalized

    def scale(self) -> tf.Tensor:
        """Outside training it multiplies by this, and adds the `shift`."""
        return self.gamma * tf.math.rsqrt(self.moving_variance + self.epsilon)

    def shift(self) -> tf.Tensor:
        return self.beta - self.moving_mean * self.scale()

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

    def _normalize(self, features: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
        gamma, beta, mean, variance = (
            tf.reshape(values, self._broadcast)
            for values in (self.gamma, self.beta, mean, variance)
        )
        scale = gamma * tf.math.rsqrt(variance + self.epsilon)
        return tf.cast(
            tf.cast(features, tf.float32) * scale + (beta - mean * scale), features.dtype
        )

    def _fused(self, features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        shape = features.shape
        maps = features if shape.rank == 4 else tf.reshape(features, [-1, 1, 1, shape[-1]])
        normalized, mean, unbiased, *_ = tf.raw_ops.FusedBatchNormV3(
            x=maps, scale=self.gamma, offset=self.beta, mean=[], variance=[], epsilon=self.epsilon
        )
        count = tf.cast(tf.reduce_prod(tf.shape(maps)[:3]), tf.float32)
        if shape.rank != 4:
            normalized = tf.reshape(normalized, [-1, *shape[1:]])
        return normalized, mean, unbiased * (count - 1) / count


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
