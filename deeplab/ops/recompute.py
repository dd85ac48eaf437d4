"""Gradient recomputation: trades a second forward pass for the memory of activations."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from deeplab.ops.randomness import current_stream, seeded

_enabled = contextvars.ContextVar("recompute", default=False)


@contextlib.contextmanager
def recomputing(enabled: bool = True) -> Iterator[None]:
    """Turns `recomputable` on for a training pass."""
    token = _enabled.set(enabled)
    try:
        yield
    finally:
        _enabled.reset(token)


def is_recomputing() -> bool:
    return _enabled.get()


def recomputable(function: Callable[..., Any], *inputs: tf.Tensor) -> Any:
    """`function(*inputs)`, which while `recomputing` keeps only its inputs for the gradient.

    The second pass draws the same random numbers, and its updates of batch-norm statistics are
    thrown away, so results are those of one pass.
    """
    if not is_recomputing():
        return function(*inputs)
    stream, is_first_pass = current_stream(), True

    def replayable(*inputs: tf.Tensor) -> Any:
        nonlocal is_first_pass
        with contextlib.ExitStack() as stack:
            if not is_first_pass:
                stack.enter_context(keras.StatelessScope(initialize_variables=False))
                stack.enter_context(tf.name_scope("recompute"))
            is_first_pass = False
            with seeded(*stream), recomputing(False):
                return function(*inputs)

    return tf.recompute_grad(replayable)(*inputs)
