"""Lets a program end while its input pipeline is still reading.

As Python exits it kills any thread that asks for the GIL, and TensorFlow would then wait for that
thread's read for ever. Reads that begin later still are refused by TensorFlow itself.
"""

import atexit
import contextlib
import functools
import threading
from collections.abc import Iterator

from deeplab.errors import DataError

_SECONDS_OF_QUIET = 0.1


class _Gate:
    def __init__(self) -> None:
        self._change, self._reads, self._is_closed = threading.Condition(), 0, False
        atexit.register(self._close)

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        with self._change:
            self._reads += 1
        try:
            if self._is_closed:  # Failures fill the pipeline's buffers at once, and it rests.
                raise DataError("The program is ending.")
            yield
        finally:
            with self._change:
                self._reads -= 1
                self._change.notify()

    def _close(self) -> None:
        with self._change:
            self._is_closed = True
            while self._change.wait(_SECONDS_OF_QUIET) or self._reads:
                pass


exit_gate = functools.cache(_Gate)
