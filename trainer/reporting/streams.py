"""Standard output and error that outlive their reader: a closed terminal, or `| head`."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any, TextIO


class _Forgiving:
    def __init__(self, stream: TextIO) -> None:
        self._stream, self.is_broken = stream, False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._forgiving():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._forgiving():
            self._stream.flush()

    @contextlib.contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            self.is_broken = True
            with open(os.devnull, "wb") as nowhere:  # Python flushes it once more as it exits.
                os.dup2(nowhere.fileno(), self._stream.fileno())


_streams: list[_Forgiving] = []


@contextlib.contextmanager
def forgiving_streams() -> Iterator[None]:
    originals = sys.stdout, sys.stderr
    sys.stdout, sys.stderr = _streams[:] = [_Forgiving(stream) for stream in originals]
    try:
        yield
    finally:
        sys.stdout.flush()
        sys.stdout, sys.stderr = originals


def is_output_closed() -> bool:
    return bool(_streams) and _streams[0].is_broken
