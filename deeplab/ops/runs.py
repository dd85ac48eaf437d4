"""Label maps as runs of equal pixels.

A label map has about a hundred times fewer runs than pixels, so whatever would sort or hash
every pixel is done on the runs instead.
"""

import numpy as np


def find_runs(*maps: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Each map's value in, and the length of, every stretch over which no map changes."""
    rows = [values.ravel() for values in maps]
    begins = np.zeros(rows[0].size, bool)
    begins[0] = True
    for row in rows:
        begins[1:] |= row[1:] != row[:-1]
    starts = np.flatnonzero(begins)
    return [row[starts] for row in rows], np.diff(starts, append=begins.size)


def distinct(values: np.ndarray) -> np.ndarray:
    """`np.unique` for a label map."""
    (runs,), _ = find_runs(values)
    return np.unique(runs)
