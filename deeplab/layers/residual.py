"""The residual block that every ResNet-like network here is made of."""

from collections.abc import Sequence

import tensorflow as tf

from deeplab.layers.activations import Activation
from deeplab.layers.base import Block, Chain, Layer
from deeplab.layers.conv import ConvNorm
from deeplab.layers.dropout import Dropout
from deeplab.layers.norm import Norm


class Residual(Block):
    """Adds `branch`, which ends in `channels` at `stride`, to its input.

    The activation comes first instead of last. The network is the same, but the sums are then
    at hand un-activated for the decoders that fuse them.
    """

    def __init__(
        self,
        branch: Sequence[Layer],
        *,
        name: str,
        channels: int,
        norm: Norm,
        activation: Activation,
        stride: int = 1,
        keep_prob: float = 1.0,
    ) -> None:
        super().__init__(name)
        self.branch = Chain([*branch, Dropout(1 - keep_prob, whole_examples=True)])
        self.activation = activation
        self._channels, self._stride, self._norm = channels, stride, norm

    def build(self, input_shape: Sequence[int]) -> None:
        self.shortcut = None
        if input_shape[-1] != self._channels:
            self.shortcut = ConvNorm(
                self._channels, name="_shortcut", norm=self._norm, stride=self._stride
            )

    def call(self, features: tf.Tensor) -> tf.Tensor:
        features = self.activation(features)
        update = self.branch(features)
        if self.shortcut:
            features = self.shortcut(features)
        elif self._stride > 1:
            features = features[:, :: self._stride, :: self._stride]
        return features + update
