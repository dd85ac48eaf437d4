"""Whether labels were drawn on photos as a viewer shows them, or on the pixels as stored."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np

from deeplab.errors import DataError
from deeplab.io import tiff
from deeplab.io.photos import Stored, peek_photo

_MOST_HEADERS, _ENOUGH_VOTES = 5000, 20


def fit_to_label(
    photo: Stored, size: tuple[int, ...], ignores_exif: Callable[[], bool]
) -> np.ndarray:
    """A quarter turn shows in the label's `size`. Of any other, only the whole dataset can tell."""
    if photo.orientation == 1:
        return photo.pixels
    upright = photo.upright()
    if upright.shape != photo.pixels.shape:
        return photo.pixels if photo.pixels.shape[:2] == size else upright
    return photo.pixels if ignores_exif() else upright


def find_votes(
    photos: Sequence[str], label_size: Callable[[int], tuple[int, ...]]
) -> dict[bool, str]:
    """By whether its label ignores the rotation, a photo that is stored on its side."""
    votes: list[tuple[bool, str]] = []
    for index, path in enumerate(photos[:_MOST_HEADERS]):
        with contextlib.suppress(DataError):  # Reading the example reports it.
            is_snapshot = path and not path.lower().endswith(
                tiff.SUFFIXES
            )  # Cameras save no TIFFs.
            (height, width), orientation = peek_photo(path) if is_snapshot else ((0, 0), 1)
            if orientation >= 5 and height != width:
                votes.append((label_size(index) == (height, width), path))
        if len(votes) == _ENOUGH_VOTES:
            break
    return dict(votes)
