"""What the loader needs to know of a backbone."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Self

import tensorflow as tf

from deeplab.layers.base import Layer
from deeplab.layers.norm import BatchNorm
from deeplab.weights.rules import Rule


@dataclasses.dataclass(frozen=True)
class Conventions:
    """How a set of weights expects to be run. The defaults are DeepLab2's."""

    mean: tuple[float, ...] = (0.5, 0.5, 0.5)  # Of RGB values from 0 to 1.
    std: tuple[float, ...] = (0.5, 0.5, 0.5)
    batchnorm_epsilon: float | None = None  # None leaves the config's.

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        fields = json.loads(text).items()
        return cls(**{name: tuple(v) if isinstance(v, list) else v for name, v in fields})


PYTORCH_IMAGENET = Conventions((0.485, 0.456, 0.406), (0.229, 0.224, 0.225), 1e-5)


class Encoder(Layer):
    """The part of a network that comes pretrained. Its conventions are saved with its weights."""

    def __init__(self, variant: str) -> None:
        super().__init__("encoder")
        self.variant = variant
        self.conventions = Conventions()

    def name_rules(self) -> Mapping[str, Sequence[Rule]]:
        """Translations from other libraries' tensor names, by the name of the scheme."""
        return {}

    def adopt(self, conventions: Conventions) -> None:
        """Takes effect in functions that are traced afterwards."""
        self.conventions = conventions
        if conventions.batchnorm_epsilon is not None:
            for key, part in self.walk():
                if isinstance(part, BatchNorm) and is_pretrained(key):
                    part.epsilon = conventions.batchnorm_epsilon

    def normalize(self, images: tf.Tensor) -> tf.Tensor:
        """From [B, H, W, 3] values of 0 to 255 to the float32 input that the weights expect."""
        mean, std = self.conventions.mean, self.conventions.std
        return (tf.cast(images, tf.float32) / 255 - mean) / std


def is_pretrained(key: str) -> bool:
    """Whether an ImageNet checkpoint holds this part of an encoder.

    MaX-DeepLab's encoder also contains its transformer, its extra stages and its memory, which
    start fresh and so learn at the head's rate.
    """
    return not any(mark in key for mark in ("_transformer", "_extra", "memory_feature"))
