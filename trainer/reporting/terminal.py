"""What the user sees while a job runs."""

import contextlib
import datetime
import sys
import time
from collections.abc import Callable, Iterator
from typing import Protocol

import rich.progress
from rich.console import Console, RenderableType

from deeplab.errors import redact

_SECONDS_BETWEEN_LINES = 10.0


class Advance(Protocol):
    def __call__(self, done: int, status: str = "") -> None:
        """Takes the count reached, and a few words on how it is going."""


class Terminal:
    """Standard output as it is now, even if that is redirected later. Text is never markup."""

    def __init__(self, *, quiet: bool = False, aside: bool = False) -> None:
        """With `aside` it is standard error, so that a program can read the output."""
        self._console = Console(
            file=sys.stderr if aside else sys.stdout,
            markup=False,
            emoji=False,
            highlight=False,
            quiet=quiet,
        )
        if not self._console.is_terminal:
            self._console.width = 120

    def say(self, text: object) -> None:
        self._console.print(redact(str(text)), soft_wrap=True)

    def show(self, table: RenderableType) -> None:
        self._console.print(table)

    @contextlib.contextmanager
    def progress(
        self,
        title: str,
        total: int,
        *,
        quiet_start: bool = False,
        work: Callable[[int], float] = float,
    ) -> Iterator[Advance]:
        """A bar on a terminal; otherwise a plain line now and then.

        `work` is what it takes to reach a count, if not every unit takes the same.
        """
        clock = _Countdown(total, work)
        if not self._console.is_terminal:
            yield self._lines(title, total, clock, time.monotonic() if quiet_start else None)
            return
        columns = (
            rich.progress.TextColumn(title),
            rich.progress.BarColumn(bar_width=24),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
        )
        with rich.progress.Progress(
            *columns,
            console=self._console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        ) as bar:
            task = bar.add_task("", total=total)
            yield lambda done, status="": bar.update(
                task, completed=done, description=f"{status}  {clock.left(done)}"
            )

    def _lines(self, title: str, total: int, clock: "_Countdown", last: float | None) -> Advance:
        def advance(done: int, status: str = "") -> None:
            nonlocal last
            left = clock.left(done)
            if last is None or time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
                self.say("  ".join(filter(None, [f"{title} {done}/{total}", status, left])))
                last = time.monotonic()

        return advance


class _Countdown:
    """Time left at the pace since the first report, which leaves compilation out."""

    def __init__(self, total: int, work: Callable[[int], float]) -> None:
        self._total, self._work = total, work
        self._first: tuple[int, float] | None = None

    def left(self, done: int) -> str:
        start, since = self._first = self._first or (done, time.monotonic())
        if done == start or done > self._total:
            return ""
        first, reached, last = map(self._work, (start, done, self._total))
        seconds = (last - reached) * (time.monotonic() - since) / (reached - first)
        return f"{datetime.timedelta(seconds=round(seconds))} left"
