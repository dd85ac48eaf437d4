"""Label maps as runs of equal pixels.

A label map has about a hundred times fewer runs than pixels, so whatever would sort or hash
every pixel is done on the runs instead.
"""

import functools
import operator
from typing import NamedTuple

import numpy as np

_CHUNK = 2**17  # Pixels. Its comparisons stay in the processor's cache.


def find_runs(*maps: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Each map's value in, and the length of, every stretch over which no map changes."""
    rows = [values.ravel() for values in maps]
    size, found = rows[0].size, [np.zeros(1, np.intp)]
    for start in range(1, size, _CHUNK):
        stop = min(start + _CHUNK, size)
        changes = (row[start:stop] != row[start - 1 : stop - 1] for row in rows)
        found.append(np.flatnonzero(functools.reduce(operator.ior, changes)) + start)
    starts = np.concatenate(found)
    return [row[starts] for row in rows], np.diff(starts, append=size)


def distinct(values: np.ndarray) -> np.ndarray:
    """`np.unique` for a label map."""
    (runs,), _ = find_runs(values)
    return np.unique(runs)


class Pairs(NamedTuple):
    """The N pairs of values that meet in two maps."""

    values: np.ndarray  # [N, 2]
    areas: np.ndarray  # [N]
    row_of_run: np.ndarray
    run_lengths: np.ndarray

    def rows(self, shape: tuple[int, ...]) -> np.ndarray:
        """Each pixel's pair."""
        return np.repeat(self.row_of_run.astype(np.int32), self.run_lengths).reshape(shape)


def count_pairs(first: np.ndarray, second: np.ndarray) -> Pairs:
    """Of two maps of numbers that are not negative."""
    (high, low), lengths = find_runs(first, second)
    keys, rows = np.unique(high.astype(np.int64) << 32 | low, return_inverse=True)
    areas = np.bincount(rows, lengths).astype(np.int64)
    return Pairs(np.stack(np.divmod(keys, 2**32), axis=1), areas, rows, lengths)
