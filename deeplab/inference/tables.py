"""Predictions as tables for a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence

import numpy as np

from deeplab.datasets.info import DatasetInfo
from deeplab.inference.prediction import Prediction
from deeplab.io.files import write_bytes

TABLE_FILES = ("segments.csv", "counts.csv", "uncertainty.csv")
_SEGMENT_COLUMNS = ("image", "class", "is_thing", "area", "score", "left", "top", "width", "height")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Row = Sequence[object]


class ResultTables:
    def __init__(self, folder: str, info: DatasetInfo) -> None:
        self._folder, self._info = folder, info
        self._segments: list[Row] = []
        self._counts: list[Row] = []
        self._uncertainties: list[tuple[str, float]] = []

    def add(self, name: str, prediction: Prediction) -> None:
        self._segments += [
            (name, s.name, str(s.is_thing).lower(), s.area, round(s.score, 4), *s.box)
            for s in prediction.segments
        ]
        counts = np.bincount(prediction.segmentation.classes, minlength=self._info.num_classes)
        known = counts[self._info.thing_classes].tolist() if prediction.is_panoptic else []
        self._counts.append((name, *known))
        self._uncertainties.append((name, round(prediction.uncertainty, 4)))

    def finish(self) -> None:
        things = [self._info.categories[number].name for number in self._info.thing_classes]
        tables: Sequence[Sequence[Row]] = (
            [_SEGMENT_COLUMNS, *self._segments],
            [
                ("image", *things)[: len(self._counts[0])],
                *self._counts,
            ],  # Classes cannot be counted.
            [("image", "uncertainty"), *sorted(self._uncertainties, key=lambda row: -row[1])],
        )
        for name, rows in zip(TABLE_FILES, tables, strict=True):
            _write_table(f"{self._folder}/{name}", rows)


def _write_table(path: str, rows: Iterable[Row]) -> None:
    def as_text(cell: object) -> object:
        """A spreadsheet would run a name that looks like a formula."""
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell

    csv.writer(text := io.StringIO()).writerows(map(as_text, row) for row in rows)
    write_bytes(path, text.getvalue().encode(errors="replace"))
