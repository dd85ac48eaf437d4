"""Predictions as tables for a spreadsheet."""

import collections
import csv
import io
from collections.abc import Iterable, Sequence

from deeplab.datasets.info import DatasetInfo
from deeplab.inference.prediction import Segment, uncertainty_of
from deeplab.io.files import write_bytes

TABLE_FILES = ("segments.csv", "counts.csv", "uncertainty.csv")
_SEGMENT_COLUMNS = ("image", "class", "is_thing", "area", "score", "left", "top", "width", "height")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Row = Sequence[object]


class ResultTables:
    def __init__(self, folder: str, info: DatasetInfo, *, is_panoptic: bool) -> None:
        self._folder = folder
        self._things = [c for c in info.categories if c.is_thing and is_panoptic]
        self._segments: list[Row] = []
        self._counts: list[Row] = []
        self._uncertainties: list[tuple[str, float]] = []

    def add(self, name: str, segments: Sequence[Segment]) -> None:
        self._segments += [
            (name, s.name, str(s.is_thing).lower(), s.area, round(s.score, 4), *s.box)
            for s in segments
        ]
        counts = collections.Counter(segment.category_id for segment in segments)
        self._counts.append((name, *(counts[thing.id] for thing in self._things)))
        self._uncertainties.append((name, round(uncertainty_of(segments), 4)))

    def finish(self) -> None:
        tables: Sequence[Sequence[Row]] = (
            [_SEGMENT_COLUMNS, *self._segments],
            [("image", *(thing.name for thing in self._things)), *self._counts],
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
