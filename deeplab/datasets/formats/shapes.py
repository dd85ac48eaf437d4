"""The shapes that annotation tools draw, and the pixels that each covers.

Pixels come as *runs*: lengths down the columns, outside and inside by turns, as in COCO.
"""

import array
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

from deeplab.datasets.rle import find_runs
from deeplab.errors import DataError
from deeplab.types import Size

_ELLIPSE_CORNERS = 128
_FARTHEST = 10  # In image sides. The rasterizer takes memory for an outline wherever it lies.


class Rle(NamedTuple):
    size: Size
    counts: str | Sequence[int]


Polygons = list[Sequence[float]]  # Parts, each x0, y0, x1, y1 and so on.
Shape = Rle | Polygons | Callable[[Size], np.ndarray]
"""A function gives the runs on an image of some size. It is called each time they are needed."""


def polygon(points: Iterable[Sequence[float]]) -> Polygons:
    """From (x, y) pairs. Arrays take a quarter of a list's memory."""
    values = array.array("d", (float(value) for x, y in points for value in (x, y)))
    return [values] if len(values) >= 6 else []


def rectangle(left: float, top: float, width: float, height: float, angle: float = 0) -> Polygons:
    """`angle` is in radians, clockwise on the screen, around the top left corner."""
    return _turned(left, top, np.array([0, width, width + 1j * height, 1j * height]), angle)


def ellipse(x: float, y: float, x_radius: float, y_radius: float, angle: float = 0) -> Polygons:
    turns = np.linspace(0, 2 * math.pi, _ELLIPSE_CORNERS, endpoint=False)
    return _turned(x, y, x_radius * np.cos(turns) + 1j * y_radius * np.sin(turns), angle)


def line(points: Sequence[Sequence[float]], width: float) -> Polygons:
    corners = [complex(x, y) for x, y in points]
    parts: Polygons = []
    for start, end in itertools.pairwise(corners):
        outline = np.array([0, 1, 1, 0]) * abs(end - start) + np.array([-1, -1, 1, 1]) * width / 2j
        parts += _turned(start.real, start.imag, outline, float(np.angle(end - start)))
    return parts


def relative(shape: Polygons) -> Shape:
    """With coordinates from 0 to 1."""

    def runs(size: Size) -> np.ndarray:
        return runs_of(
            [(np.reshape(p, (-1, 2)) * size[::-1]).ravel().tolist() for p in shape], size
        )

    return runs if shape else []


def with_holes(outline: Polygons, holes: Polygons) -> Shape:
    def runs(size: Size) -> np.ndarray:
        whole, cut = (flat_mask(runs_of(part, size)) for part in (outline, holes))
        return _runs_of_flat(whole & ~cut)

    return runs if outline and holes else outline


def bitmap(read: Callable[[], np.ndarray], origin: tuple[int, int] | None = None) -> Shape:
    """`read` gives a bool mask: of the whole image, or of a part whose (x, y) is `origin`."""
    return functools.partial(_placed, read, origin)


def runs_of(shape: Shape, size: Size) -> np.ndarray:
    if callable(shape):
        return shape(size)
    if not isinstance(shape, Rle):
        shape = _rasterize(shape, size)
    _require_size(shape.size, size)
    runs = _unpack(shape.counts) if isinstance(shape.counts, str) else np.array(shape.counts)
    if not runs.size or not 0 <= runs.min() <= runs.max() <= runs.sum() == size[0] * size[1]:
        raise DataError("its RLE counts do not add up to the image's pixels. Export it again.")
    return runs


def pixels_of(runs: np.ndarray) -> tuple[slice, np.ndarray]:
    """In an image flattened column by column: the shape's span, and which of it is inside."""
    inside = ~flat_mask(runs[1 : len(runs) // 2 * 2])
    return slice(runs[0], runs[0] + len(inside)), inside


def lies_outside(shape: Shape, size: Size) -> bool:
    """Of polygons: whether they all lie past one edge of the image."""
    if not isinstance(shape, list) or not shape:
        return False
    if 0 < shape[0][0] < size[1] and 0 < shape[0][1] < size[0]:
        return False
    xs, ys = ([value for part in shape for value in part[start::2]] for start in (0, 1))
    return max(xs) < 0 or max(ys) < 0 or min(xs) > size[1] or min(ys) > size[0]


def _turned(x: float, y: float, offsets: np.ndarray, angle: float) -> Polygons:
    return polygon((p.real, p.imag) for p in complex(x, y) + offsets * np.exp(1j * angle))


def _placed(
    read: Callable[[], np.ndarray], origin: tuple[int, int] | None, size: Size
) -> np.ndarray:
    mask = read()
    if origin is None:
        _require_size(mask.shape, size)
        return _runs_of_flat(mask.T.ravel())
    left, top = origin
    part = mask[max(-top, 0) : max(size[0] - top, 0), max(-left, 0) : max(size[1] - left, 0)]
    if not part.size:
        raise DataError("its mask lies outside the image. Export both at one size.")
    left, top = max(left, 0), max(top, 0)
    columns = np.zeros((part.shape[1], size[0]), bool)  # Only those that it touches.
    columns[:, top : top + len(part)] = part.T
    runs = _runs_of_flat(np.append(columns, False))
    runs[0] += left * size[0]
    runs[-1] += size[0] * size[1] - runs.sum()
    return runs


def flat_mask(runs: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs)


def _runs_of_flat(mask: np.ndarray) -> np.ndarray:
    lengths = find_runs(mask)[1]
    return np.append(0, lengths) if mask[0] else lengths


def _require_size(own: tuple[int, ...], size: Size) -> None:
    if own != size:
        raise DataError(
            f"its mask is {own[0]} x {own[1]}, but the image is {size[0]} x {size[1]}. Export "
            "both at one size."
        )


def _rasterize(polygons: Polygons, size: Size) -> Rle:
    for part in polygons:
        if len(part) % 2:
            raise DataError("its polygon has an odd number of coordinates. Export it again.")
        if not np.abs(part).max() <= _FARTHEST * max(size):
            raise DataError("its polygon lies far outside the image. Export both at one size.")
    merged = coco_mask.merge(coco_mask.frPyObjects([list(part) for part in polygons], *size))
    return Rle(size, merged["counts"].decode())


def _unpack(text: str) -> np.ndarray:
    """Each character holds five bits of a signed number, lowest first, and whether more follow."""
    codes = np.frombuffer(text.encode(errors="replace"), np.uint8).astype(np.int64) - ord("0")
    ends = np.flatnonzero(codes & 32 == 0)
    if not ends.size or ends[-1] != len(codes) - 1:
        return np.zeros(0, np.int64)
    starts = np.append(0, ends[:-1] + 1)
    shifts = 5 * (np.arange(len(codes)) - np.repeat(starts, ends - starts + 1))
    runs = np.add.reduceat((codes & 31) << shifts, starts)
    runs -= (codes[ends] & 16) << (shifts[ends] + 1)
    for first in (1, 2):  # From the fourth on, each is a difference to the last run of its kind.
        runs[first::2] = np.cumsum(runs[first::2])
    return runs
