"""A run's figures over time, in metrics.jsonl and in TensorBoard."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from deeplab.datasets.files import gfile, read_bytes, write_bytes


class Journal:
    """Writes nothing until it is first given something."""

    def __init__(self, folder: str) -> None:
        self._folder, self._path = folder, f"{folder}/metrics.jsonl"
        self._writers: dict[str, tf.summary.SummaryWriter] = {}

    def entries(self) -> list[dict[str, Any]]:
        """Every whole line. A job that was killed may have left half of one."""
        content = read_bytes(self._path) if gfile.exists(self._path) else b""
        return [json.loads(line) for line in content.split(b"\n")[:-1] if line.strip()]

    def forget_after(self, step: int) -> None:
        """Drops the entries of steps that were not saved and will be run again."""
        if gfile.exists(self._path):
            kept = (_line(entry) for entry in self.entries() if entry["step"] <= step)
            write_bytes(self._path, "".join(kept).encode())

    def record(self, split: str, step: int, figures: Mapping[str, float | None]) -> None:
        known = {k: v for k, v in figures.items() if v is not None and math.isfinite(v)}
        with self._writer(split).as_default(step):
            for name, value in known.items():
                tf.summary.scalar(f"losses/{name}" if "loss" in name else name, value)
        self._writer(split).flush()
        with gfile.GFile(self._path, "a") as file:
            file.write(_line({"step": step, "split": split, **dict.fromkeys(figures), **known}))

    def record_pictures(self, step: int, pictures: Sequence[np.ndarray]) -> None:
        with self._writer("eval").as_default(step):
            for number, picture in enumerate(pictures):
                tf.summary.image(f"predictions/{number:02d}", picture[None])

    def record_histograms(self, step: int, variables: Mapping[str, keras.Variable]) -> None:
        with self._writer("train").as_default(step):
            for key, variable in variables.items():
                tf.summary.histogram(key, variable.numpy())

    def close(self) -> None:
        while self._writers:
            self._writers.popitem()[1].close()

    def _writer(self, split: str) -> tf.summary.SummaryWriter:
        if split not in self._writers:
            self._writers[split] = tf.summary.create_file_writer(f"{self._folder}/{split}")
        return self._writers[split]


def _line(entry: Mapping[str, Any]) -> str:
    return json.dumps(entry) + "\n"
