"""Runs a function on every replica of a strategy."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf


def local_replicas(strategy: tf.distribute.Strategy) -> int:
    """How many replicas this process drives."""
    return len(strategy.extended.worker_devices) if strategy.num_replicas_in_sync > 1 else 1


def on_replicas(
    function: Callable[..., Any], strategy: tf.distribute.Strategy, *, xla: bool
) -> Any:
    """One traced program that takes and returns distributed values."""
    if strategy.num_replicas_in_sync == 1:
        return tf.function(function, jit_compile=xla, autograph=False)
    if xla and not isinstance(strategy, tf.distribute.TPUStrategy):  # That compiles by itself.
        function = tf.function(function, jit_compile=True, autograph=False)
    function = tf.autograph.experimental.do_not_convert(function)
    return tf.function(lambda *arguments: strategy.run(function, arguments), autograph=False)


def deal(strategy: tf.distribute.Strategy, values: Sequence[Any]) -> Any:
    """A distributed value that gives one of `values` to each of this process's replicas."""
    if strategy.num_replicas_in_sync == 1:
        return values[0]
    return strategy.experimental_distribute_values_from_function(
        lambda context: values[context.replica_id_in_sync_group % len(values)]
    )
