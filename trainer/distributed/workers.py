"""What the processes of a job tell one another besides gradients, over the same collectives."""

import contextlib
import io
import pickle
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from deeplab.errors import TrainingError, UserError
from deeplab.ops.replicas import distribute_values, local_replicas

Value = TypeVar("Value")

_LOST = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)


class Workers:
    """Every worker must make the same calls in the same order. One alone exchanges nothing."""

    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self._strategy, self._replicas = strategy, local_replicas(strategy)
        self.count = strategy.num_replicas_in_sync // self._replicas
        self.index = 0
        if self.count > 1:
            ranks = strategy.experimental_distribute_values_from_function(
                lambda context: context.replica_id_in_sync_group
            )
            self.index = int(strategy.experimental_local_results(ranks)[0]) // self._replicas
        words = [tf.TensorSpec([None], tf.int64)]  # Of a type that NCCL can gather too.
        self._gather_words = tf.function(self._concatenate, input_signature=words, autograph=False)

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    def gather(self, value: Value) -> list[Value]:
        """Each worker's value, the chief's first."""
        if self.count == 1:
            return [value]
        # Pickle trusts the workers no further than TensorFlow does, which runs their graphs.
        message = pickle.dumps(value)
        words = np.frombuffer(message + bytes(-len(message) % 8), np.int64)
        stream, values = io.BytesIO(self._gather_words(words).numpy().tobytes()), []
        for _ in range(self.count):
            values.append(pickle.load(stream))
            stream.seek(-stream.tell() % 8, io.SEEK_CUR)
        return values

    def on_chief(self, action: Callable[..., Value], *arguments: Any) -> Value:
        """Runs `action` on the chief alone. All workers get its result, or its `UserError`."""
        return self.on_each(lambda: action(*arguments) if self.is_chief else None)[0]

    def on_each(self, action: Callable[[], Any]) -> list[Any]:
        """Gathers the results of `action`. If it fails anywhere, all raise that `UserError`."""
        try:
            outcome = action()
        except UserError as error:
            outcome = error
        outcomes = self.gather(outcome)
        for outcome in outcomes:
            if isinstance(outcome, UserError):
                raise outcome
        return outcomes

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Says in plain words that a peer has gone."""
        try:
            yield
        except tf.errors.OpError as error:
            is_collective = isinstance(error, _LOST) or "ollective" in error.message
            if self.count == 1 or not is_collective:
                raise
            raise TrainingError(
                f"Worker {self.index} lost contact with another of the {self.count} workers, whose "
                "own output should say why. Start them all again to resume from the last save."
            ) from None

    def _concatenate(self, words: tf.Tensor) -> tf.Tensor:
        shares = [words] + [words[:0]] * (self._replicas - 1)
        return self._strategy.gather(distribute_values(self._strategy, shares), axis=0)
