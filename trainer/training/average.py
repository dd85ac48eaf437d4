"""An exponential moving average of the weights."""

import contextlib
from collections.abc import Iterator, Mapping

import keras
import tensorflow as tf

TRAINING_WEIGHTS = "training_weights"


class WeightAverage:
    """A checkpoint is written while `swapped`.

    The averages then lie under the model's own keys, where every reader finds them, and the
    weights that training goes on from lie under `TRAINING_WEIGHTS`.
    """

    def __init__(self, variables: Mapping[str, keras.Variable], decay: float) -> None:
        """With a `decay` of zero there is no average, and every method does nothing."""
        self._decay, self._variables = decay, dict(variables) if decay else {}
        self._spares = {
            key: tf.Variable(tf.zeros(variable.shape), trainable=False)
            for key, variable in self._variables.items()
        }

    def state(self) -> dict[str, tf.Variable]:
        return {f"{TRAINING_WEIGHTS}/{key}": spare for key, spare in self._spares.items()}

    def start_from_network(self) -> None:
        for key, spare in self._spares.items():
            spare.assign(self._variables[key].value)

    def update(self, step: tf.Tensor) -> None:
        # A young average decays faster, so that the first weights are soon forgotten.
        age = tf.cast(step, tf.float32)
        share = 1 - tf.minimum(self._decay, (1 + age) / (10 + age))
        for key, average in self._spares.items():
            average.assign_add(share * (self._variables[key].value - average))

    @contextlib.contextmanager
    def swapped(self) -> Iterator[None]:
        """Inside, the network holds the averages."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for key, spare in self._spares.items():
            weights = self._variables[key].numpy()
            self._variables[key].assign(spare.numpy())
            spare.assign(weights)
