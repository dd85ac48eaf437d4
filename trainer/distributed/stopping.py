"""Requests to stop, put off until a step has ended and can be saved."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

from trainer.reporting.streams import is_output_closed

# Besides the terminal's own, those with which batch systems announce a time limit.
_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGALRM")


class Stopped(KeyboardInterrupt):
    """The job was asked to stop, and has. `status` is what shells expect after that signal."""

    def __init__(self, number: int) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}.")
        self.status = 128 + number


class StopRequest:
    def __init__(self) -> None:
        self._number = 0

    @property
    def number(self) -> int:
        """Of the signal, once one has come. A closed pipe counts as SIGPIPE."""
        return self._number or (signal.SIGPIPE if is_output_closed() else 0)

    @contextlib.contextmanager
    def listening(self, has_unsaved_steps: Callable[[], bool]) -> Iterator[None]:
        def note(number: int, _: object) -> None:
            if self._number == number == signal.SIGINT and not has_unsaved_steps():
                raise KeyboardInterrupt  # A second Ctrl-C waits only for what would be lost.
            self._number = self._number or number

        in_main_thread = threading.current_thread() is threading.main_thread()
        numbers = [signal.Signals[name] for name in _SIGNALS if in_main_thread]
        # Under `nohup` a hang-up is to be ignored, and a program around us may have its own uses.
        free = [n for n in numbers if n in numbers[:2] or signal.getsignal(n) == signal.SIG_DFL]
        previous = {number: signal.signal(number, note) for number in free}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler or signal.SIG_DFL)
