"""A run's figures over time, in metrics.jsonl and in TensorBoard."""

import contextlib
import dataclasses
import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Self

import keras
import numpy as np
import tensorflow as tf

from deeplab.errors import DataError
from deeplab.io import files
from deeplab.io.storage import as_os_errors

JOURNAL = "metrics.jsonl"

Figures = Mapping[str, float | None]


@dataclasses.dataclass(frozen=True)
class Entry:
    """One line of the journal."""

    step: int
    split: str  # "train" or "eval".
    figures: Figures
    validation: str = ""
    """A digest of the examples and settings of an evaluation. Scores compare only within one."""

    @classmethod
    def parse(cls, text: bytes) -> Self:
        figures = json.loads(text)
        labels = figures.pop("step"), figures.pop("split", "eval"), figures.pop("validation", "")
        return cls(labels[0], labels[1], figures, labels[2])

    def dump(self, indent: int | None = None) -> bytes:
        figures = {k: v if v is None or math.isfinite(v) else None for k, v in self.figures.items()}
        validation = {"validation": self.validation} if self.validation else {}
        line = {"step": self.step, "split": self.split, **figures, **validation}
        return json.dumps(line, indent=indent).encode() + b"\n"


class Journal:
    """Writes nothing until it is first given something."""

    def __init__(self, folder: str) -> None:
        self._folder, self._path = folder, f"{folder}/{JOURNAL}"
        self._writers: dict[str, tf.summary.SummaryWriter] = {}
        self._ends_whole = False

    def entries(self) -> list[Entry]:
        return [entry for entry, _ in self._lines(self._content())]

    def evaluations_at(self, step: int) -> list[Entry]:
        return [entry for entry in self.entries() if (entry.split, entry.step) == ("eval", step)]

    def forget_after(self, step: float) -> None:
        """Drops the entries of steps that were not saved and will be run again."""
        content = self._content()
        kept = b"".join(line + b"\n" for entry, line in self._lines(content) if entry.step <= step)
        if kept != content:
            files.write_bytes(self._path, kept, durable=True)

    def record(self, entry: Entry) -> None:
        """The line comes last, so an entry that failed may be recorded again."""

        def write_scalars() -> None:
            for name, value in entry.figures.items():
                if value is not None and math.isfinite(value):
                    tf.summary.scalar(f"losses/{name}" if "loss" in name else name, value)

        self._write_events(entry.split, entry.step, write_scalars)
        if not self._ends_whole:
            self.forget_after(math.inf)  # Half a line would spoil the next.
        self._ends_whole = False
        files.append_bytes(self._path, entry.dump())
        self._ends_whole = True

    def record_pictures(self, step: int, pictures: Sequence[np.ndarray]) -> None:
        def write() -> None:
            for number, picture in enumerate(pictures):
                tf.summary.image(f"predictions/{number:02d}", picture[None])

        self._write_events("eval", step, write)

    def record_histograms(self, step: int, variables: Mapping[str, keras.Variable]) -> None:
        def write() -> None:
            for key, variable in variables.items():
                tf.summary.histogram(key, variable.numpy())

        self._write_events("train", step, write)

    def close(self) -> None:
        while self._writers:
            with contextlib.suppress(tf.errors.OpError):  # Every write was flushed, or reported.
                self._writers.popitem()[1].close()

    def _content(self) -> bytes:
        return files.read_bytes(self._path) if files.exists(self._path) else b""

    def _lines(self, content: bytes) -> list[tuple[Entry, bytes]]:
        """Every whole line. A job that was killed may have left half of one."""
        try:
            return [(Entry.parse(line), line) for line in content.split(b"\n")[:-1] if line.strip()]
        except (KeyError, ValueError) as error:
            raise DataError(f"{self._path} has a damaged line ({error}). Delete it.") from None

    def _write_events(self, split: str, step: int, write: Callable[[], None]) -> None:
        def attempt() -> None:
            with as_os_errors():
                if split not in self._writers:
                    self._writers[split] = tf.summary.create_file_writer(folder)
                with self._writers[split].as_default(step), tf.summary.record_if(True):
                    write()
                self._writers[split].flush()

        files.attempt(folder := f"{self._folder}/{split}", "written", attempt)
