"""Runs a function on every replica of a strategy."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf


def is_default(strategy: tf.distribute.Strategy) -> bool:
    """Whether it is no strategy at all. One replica of a real one, such as a TPU's, is not."""
    return not tf.distribute.has_strategy() and strategy is tf.distribute.get_strategy()


def local_replicas(strategy: tf.distribute.Strategy) -> int:
    """How many replicas this process drives."""
    return 1 if is_default(strategy) else len(strategy.extended.worker_devices)


def on_replicas(
    function: Callable[..., Any], strategy: tf.distribute.Strategy, *, xla: bool
) -> Any:
    """One traced program that takes and returns distributed values."""
    if is_default(strategy):
        return tf.function(function, jit_compile=xla, autograph=False)
    if xla and not isinstance(strategy, tf.distribute.TPUStrategy):  # That compiles by itself.
        function = tf.function(function, jit_compile=True, autograph=False)
    function = tf.autograph.experimental.do_not_convert(function)
    return tf.function(lambda *arguments: strategy.run(function, arguments), autograph=False)


def distribute_values(strategy: tf.distribute.Strategy, values: Sequence[Any]) -> Any:
    """A distributed value that gives one of `values` to each of this process's replicas."""
    if is_default(strategy):
        return values[0]
    return strategy.experimental_distribute_values_from_function(
        lambda context: values[context.replica_id_in_sync_group % len(values)]
    )


class BoundFunction:
    """Calls a `tf.function` whose arguments keep their types, with little work in Python.

    At every call TensorFlow would walk all the variables that the function captures, on every
    replica, and run a closure for each collective. Here both are done once. A collective then
    keeps its key from call to call, as it does within a loop.
    """

    def __init__(self, function: Any) -> None:
        self._function = function
        self._concrete: Any = None

    def __call__(self, *arguments: Any) -> Any:
        if self._concrete is None:
            self._concrete = self._function.get_concrete_function(*arguments)
            self._captured = self._concrete.captured_inputs
        tensors = [t for t in tf.nest.flatten(arguments, expand_composites=True) if t is not None]
        outputs = self._concrete.inference_fn.call_flat(*tensors, *self._captured)
        return self._concrete.function_type.pack_output(outputs)
