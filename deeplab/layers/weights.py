"""Two short cuts for a model that is only loaded and run."""

import contextlib
import contextvars
from collections.abc import Iterator

_are_blank = contextvars.ContextVar("blank", default=False)
_are_constant = contextvars.ContextVar("constant", default=False)


@contextlib.contextmanager
def _setting(flag: contextvars.ContextVar[bool], value: bool) -> Iterator[None]:
    before = flag.set(value)
    try:
        yield
    finally:
        flag.reset(before)


def blank_weights() -> contextlib.AbstractContextManager[None]:
    """Inside, new variables are zero, which is quicker than drawing them."""
    return _setting(_are_blank, True)


def are_blank() -> bool:
    return _are_blank.get()


def constant_weights(enabled: bool) -> contextlib.AbstractContextManager[None]:
    """What is traced inside holds its kernels as constants, which oneDNN lays out only once."""
    return _setting(_are_constant, enabled)


def are_constant() -> bool:
    return _are_constant.get()
