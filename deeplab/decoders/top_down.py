"""A light decoder of whole 3x3 convolutions, which a CPU trains far faster than separable ones."""

import functools
from collections.abc import Mapping

import tensorflow as tf

from deeplab.layers.activations import relu
from deeplab.layers.base import Layer
from deeplab.layers.conv import ConvNorm
from deeplab.layers.dropout import Dropout
from deeplab.layers.norm import Norm

_WIDTHS = {"res5": 4, "res4": 4, "res3": 2, "res2": 1}  # As multiples of the last.
_CONTEXT_RATES = (1, 2, 4)  # At stride 32 they reach across 450 pixels.


class TopDownDecoder(Layer):
    """From the coarsest feature to stride 4: each is enlarged, added to the next, and mixed."""

    def __init__(self, channels: int, norm: Norm, dropout_rate: float) -> None:
        super().__init__("decoder")
        conv = functools.partial(ConvNorm, norm=norm)
        top, *widths = (channels * factor for factor in _WIDTHS.values())
        self.dropouts = [Dropout(dropout_rate) for _ in range(2)]
        self.laterals = [conv(channels * n, name=f"lateral_{key}") for key, n in _WIDTHS.items()]
        self.contexts = [
            conv(top, 3, name=f"context{rate}", rate=rate, activation=relu, gamma=0.5)
            for rate in _CONTEXT_RATES
        ]
        self.enlargers = [conv(4 * width, name=f"enlarge{n}") for n, width in enumerate(widths)]
        self.mixers = [
            conv(width, 3, name=f"mix{n}", activation=relu) for n, width in enumerate(widths)
        ]

    def call(self, features: Mapping[str, tf.Tensor]) -> tf.Tensor:
        levels = [features[key] for key in _WIDTHS]
        levels[:2] = [drop(level) for drop, level in zip(self.dropouts, levels, strict=False)]
        current, *skips = (part(level) for part, level in zip(self.laterals, levels, strict=True))
        for context in self.contexts:
            current += context(current)
        for skip, enlarge, mix in zip(skips, self.enlargers, self.mixers, strict=True):
            # Each cell gives its own four, as it knows more of their layout than a blur would.
            enlarged = tf.nn.depth_to_space(enlarge(current), 2)
            current = skip + enlarged[:, : skip.shape[1], : skip.shape[2]]
            current += mix(relu(current))
        return relu(current)
