"""XLA's state, and the lines of TensorFlow's C++ that obey no log level."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator

import tensorflow as tf


def is_compiling() -> bool:
    """Whether XLA will compile what is being traced."""
    return tf.__internal__.get_enclosing_xla_context() is not None


@contextlib.contextmanager
def native_log_hidden() -> Iterator[None]:
    """Errors still arrive, as exceptions."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


@functools.cache
def start_xla() -> None:
    """XLA announces the first program that a process compiles. Let it be this one."""
    with native_log_hidden():
        tf.function(tf.square, jit_compile=True, autograph=False)(tf.constant(1.0))
