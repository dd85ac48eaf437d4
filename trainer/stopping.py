"""SIGTERM and Ctrl-C, put off until a step has ended and can be saved."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class Stopped(KeyboardInterrupt):
    """The job was asked to stop, and has. `status` is what shells expect after that signal."""

    def __init__(self, number: int) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}.")
        self.status = 128 + number


class StopRequest:
    def __init__(self) -> None:
        self.number = 0  # Of the signal, once one has come.

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        in_main_thread = threading.current_thread() is threading.main_thread()
        numbers = [signal.SIGINT, signal.SIGTERM] if in_main_thread else []
        previous = {number: signal.signal(number, self._note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler or signal.SIG_DFL)

    def _note(self, number: int, _: object) -> None:
        if self.number == number == signal.SIGINT:  # A second Ctrl-C does not wait.
            raise KeyboardInterrupt
        self.number = number
