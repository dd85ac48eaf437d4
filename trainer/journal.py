"""A run's figures over time, in metrics.jsonl and in TensorBoard."""

import contextlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from deeplab.datasets.files import gfile, read_bytes, write_bytes, writing
from deeplab.errors import DataError


class Journal:
    """Writes nothing until it is first given something."""

    def __init__(self, folder: str) -> None:
        self._folder, self._path = folder, f"{folder}/metrics.jsonl"
        self._writers: dict[str, tf.summary.SummaryWriter] = {}

    def entries(self) -> list[dict[str, Any]]:
        """Every whole line. A job that was killed may have left half of one."""
        try:
            return [json.loads(line) for line in self._content().split(b"\n")[:-1] if line.strip()]
        except ValueError as error:
            raise DataError(f"{self._path} has a damaged line ({error}). Delete it.") from None

    def has_evaluated(self, step: int) -> bool:
        return any(e["split"] == "eval" and e["step"] == step for e in self.entries())

    def forget_after(self, step: float) -> None:
        """Drops the entries of steps that were not saved and will be run again."""
        kept = "".join(_line(entry) for entry in self.entries() if entry["step"] <= step).encode()
        if kept != self._content():
            write_bytes(self._path, kept)

    def record(self, split: str, step: int, figures: Mapping[str, float | None]) -> None:
        known = {k: v for k, v in figures.items() if v is not None and math.isfinite(v)}
        with self._events(split, step):
            for name, value in known.items():
                tf.summary.scalar(f"losses/{name}" if "loss" in name else name, value)
        with writing(self._path), gfile.GFile(self._path, "a") as file:
            file.write(_line({"step": step, "split": split, **dict.fromkeys(figures), **known}))

    def record_pictures(self, step: int, pictures: Sequence[np.ndarray]) -> None:
        with self._events("eval", step):
            for number, picture in enumerate(pictures):
                tf.summary.image(f"predictions/{number:02d}", picture[None])

    def record_histograms(self, step: int, variables: Mapping[str, keras.Variable]) -> None:
        with self._events("train", step):
            for key, variable in variables.items():
                tf.summary.histogram(key, variable.numpy())

    def close(self) -> None:
        while self._writers:
            with contextlib.suppress(tf.errors.OpError):  # Every write was flushed, or reported.
                self._writers.popitem()[1].close()

    def _content(self) -> bytes:
        return read_bytes(self._path) if gfile.exists(self._path) else b""

    @contextlib.contextmanager
    def _events(self, split: str, step: int) -> Iterator[None]:
        if not self._writers:
            self.forget_after(math.inf)  # Half a line would spoil the next.
        with writing(folder := f"{self._folder}/{split}"):
            if split not in self._writers:
                self._writers[split] = tf.summary.create_file_writer(folder)
            with self._writers[split].as_default(step), tf.summary.record_if(True):
                yield
            self._writers[split].flush()


def _line(entry: Mapping[str, Any]) -> str:
    return json.dumps(entry) + "\n"
