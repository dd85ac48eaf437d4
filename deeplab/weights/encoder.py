"""What the loader needs to know of a backbone."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any, ClassVar

import tensorflow as tf

from deeplab.layers.base import Layer
from deeplab.layers.conv import Conv
from deeplab.layers.norm import BatchNorm
from deeplab.weights.conventions import Conventions
from deeplab.weights.rules import Scheme

DEEPLAB2_FAMILY = "deeplab2"


class Encoder(Layer):
    """The part of a network that comes pretrained. Its conventions are saved with its weights."""

    family: ClassVar[str] = DEEPLAB2_FAMILY
    """Tells apart networks that have the same keys and shapes but compute differently."""

    def __init__(self, variant: str) -> None:
        super().__init__("encoder")
        self.variant = variant
        self.conventions = Conventions()

    def schemes(self) -> Sequence[Scheme]:
        """How other libraries name this network's tensors."""
        return ()

    def adopt(self, conventions: Conventions) -> None:
        """Takes effect in functions that are traced afterwards."""
        self.conventions = conventions
        for key, part in self.walk():
            if isinstance(part, BatchNorm) and is_pretrained(key):
                part.epsilon = conventions.batchnorm_epsilon or part.configured_epsilon
            elif isinstance(part, Conv):
                part.pads_by_size = conventions.padding == "same"

    def normalize(self, images: tf.Tensor) -> tf.Tensor:
        """From [B, H, W, 3] values of 0 to 255 to the float32 input that the weights expect."""
        mean, std = self.conventions.mean, self.conventions.std
        return (tf.cast(images, tf.float32) / 255 - mean) / std

    def describe(self) -> str:
        """The JSON that a checkpoint keeps beside the encoder's variables."""
        return json.dumps({"family": self.family, **dataclasses.asdict(self.conventions)})


def parse_description(text: str | bytes) -> tuple[str, Conventions]:
    """The family and conventions from `Encoder.describe`."""
    fields: dict[str, Any] = {
        k: tuple(v) if isinstance(v, list) else v for k, v in json.loads(text).items()
    }
    return str(fields.pop("family")), Conventions(**fields)


def is_pretrained(key: str) -> bool:
    """Whether an ImageNet checkpoint holds this part of an encoder.

    MaX-DeepLab's encoder also contains its transformer, its extra stages and its memory, which
    start fresh and so learn at the head's rate.
    """
    return not any(mark in key for mark in ("_transformer", "_extra", "memory_feature"))
