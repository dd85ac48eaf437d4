"""Data echoing (arXiv:1907.05550): a crop that was costly to make is learnt from several times."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf

from deeplab.ops.randomness import derive

Crop = TypeVar("Crop")


@dataclasses.dataclass(frozen=True)
class Echo:
    """A run goes in rounds. Each makes new crops for `steps` steps, and deals them `times` times.

    Which crop stands at a position follows from the seed alone. The cache only saves work, so
    neither its size nor a resumed run's empty one changes a result.
    """

    steps: int
    times: int
    batch_size: int
    cache_bytes: int

    def crop_number(self, position: tf.Tensor, seed: int) -> tf.Tensor:
        """A crop keeps its place in the batch, so each worker caches only its own."""
        step, place = position // self.batch_size, position % self.batch_size
        deal, turn = step // self.steps, step % self.steps
        noise = tf.random.stateless_uniform([self.steps], derive(derive([seed, 2], deal), place))
        shuffled = tf.cast(tf.argsort(noise, stable=True)[turn], turn.dtype)
        turn = tf.where(deal % self.times == 0, turn, shuffled)
        return (deal // self.times * self.steps + turn) * self.batch_size + place

    def cached(self, make: Callable[[tf.Tensor], Crop]) -> Callable[[tf.Tensor], Crop]:
        """`make`, from a crop's number to tensors of fixed shapes, with a memory of one round."""
        make = tf.function(make, input_signature=[tf.TensorSpec([], tf.int64)], autograph=False)
        layout = make.get_concrete_function().structured_outputs  # type: ignore[attr-defined]
        parts = [part for part in tf.nest.flatten(layout) if part is not None]
        room = self.cache_bytes // sum(p.shape.num_elements() * p.dtype.size for p in parts)
        # Each entry holds its crop's number, and is overwritten in the next round.
        table = tf.lookup.experimental.MutableHashTable(
            tf.int64, tf.string, [""] * (1 + len(parts)), experimental_is_anonymous=True
        )

        def crop(number: tf.Tensor) -> Crop:
            key, tag = number % (self.steps * self.batch_size), tf.as_string(number)
            found, *stored = tf.unstack(table.lookup(key[None])[0], num=1 + len(parts))

            def recall() -> list[tf.Tensor]:
                return [tf.io.parse_tensor(s, p.dtype) for s, p in zip(stored, parts, strict=True)]

            def make_and_keep() -> list[tf.Tensor]:
                made = [part for part in tf.nest.flatten(make(number)) if part is not None]
                entry = tf.stack([tag, *map(tf.io.serialize_tensor, made)])
                fits = [key < room]
                table.insert(tf.boolean_mask([key], fits), tf.boolean_mask([entry], fits))
                return made

            values = iter(tf.cond(found == tag, recall, make_and_keep))

            def fill(part: Any) -> Any:
                return None if part is None else tf.ensure_shape(next(values), part.shape)

            return tf.nest.map_structure(fill, layout)

        return crop
