"""The layer class whose names make up the checkpoint format."""

import enum
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf

from deeplab.layers.weights import are_blank
from deeplab.ops.recompute import is_recomputing, recomputable
from deeplab.ops.resize import DEEPLAB_GRID


class Role(enum.Enum):
    """What a last layer gives."""

    PIXEL_CLASSES = enum.auto()  # A logit for each class of the table.
    MASK_CLASSES = enum.auto()  # Logits of the things, the stuff, and "no segment".
    QUERY_CLASSES = enum.auto()  # Logits of the table's classes less void, and "no segment".
    INSTANCES = enum.auto()


class Layer(keras.layers.Layer):
    """A Keras layer whose `name` is its place in a checkpoint.

    A variable's key is the names of the layers above it and then its own. The names are those
    of DeepLab2's checkpoints, underscores and all, so that weights move both ways; attributes
    can be renamed freely. A dot in a name stands for a slash, which Keras forbids.
    """

    inline = False
    """Whether the layer only groups others, and adds nothing to their keys."""

    role: Role | None = None
    grid = DEEPLAB_GRID
    """How it resizes. A model gives all its layers its own."""

    def __init__(self, name: str, **keras_options: Any) -> None:
        super().__init__(name=name, **keras_options)

    def build(self, input_shape: Any) -> None:
        """Sublayers build when first called. Without this, Keras would trace them to that end."""

    def add_weight(self, shape: Sequence[int], initializer: Any, **options: Any) -> keras.Variable:
        return super().add_weight(shape, "zeros" if are_blank() else initializer, **options)

    def parts(self) -> Iterator[tuple[str, "Layer | keras.Variable"]]:
        """The sublayers and variables directly below this layer in a checkpoint, by key."""
        attributes = [value for name, value in vars(self).items() if not name.startswith("_")]
        for part in tf.nest.flatten(attributes):
            if isinstance(part, Layer) and part.inline:
                yield from part.parts()
            elif isinstance(part, Layer | keras.Variable):
                yield part.name.replace(".", "/"), part

    def walk(self) -> Iterator[tuple[str, "Layer | keras.Variable"]]:
        """Every sublayer and variable at any depth, by key."""
        for key, part in self.parts():
            yield key, part
            if isinstance(part, Layer):
                yield from ((f"{key}/{below}", member) for below, member in part.walk())

    def variables_by_key(self) -> dict[str, keras.Variable]:
        return {key: part for key, part in self.walk() if isinstance(part, keras.Variable)}


class Block(Layer):
    """A unit of gradient recomputation. Its `call` takes and returns only tensors."""

    def __call__(self, *inputs: tf.Tensor, **options: Any) -> Any:
        if is_recomputing():  # The backward pass is outside the call that said so.
            options["training"] = True
        return recomputable(functools.partial(super().__call__, **options), *inputs)


class Chain(Layer):
    """Applies layers one after another. Without a name it is inline."""

    def __init__(self, steps: Sequence[keras.layers.Layer], name: str = "") -> None:
        super().__init__(name or "chain")
        self.inline = not name
        self.steps = list(steps)

    def call(self, features: tf.Tensor) -> tf.Tensor:
        for step in self.steps:
            features = step(features)
        return features
