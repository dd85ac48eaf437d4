"""COCO's polygons and run-length masks."""

import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

from deeplab.errors import DataError
from deeplab.types import Size


class Rle(NamedTuple):
    """Runs of pixels down the columns, outside and inside by turns."""

    size: Size
    counts: str | Sequence[int]


Polygons = list[Sequence[float]]  # Parts, each x0, y0, x1, y1 and so on.
Shape = Rle | Polygons


def parse_shape(value: Any) -> Shape:
    """Holds numbers in arrays, at a quarter of a list's size. No polygons means no mask."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        (value,) = value
    if isinstance(value, dict):
        counts, (height, width) = value["counts"], value["size"]
        packed = counts if isinstance(counts, str) else array.array("q", map(int, counts))
        return Rle((int(height), int(width)), packed)
    if value and not isinstance(value[0], list):
        value = [value]
    return [array.array("d", part) for part in value or [] if len(part) >= 6]


def runs_of(shape: Shape, size: Size) -> np.ndarray:
    """The shape's runs on an image of `size`."""
    if not isinstance(shape, Rle):
        shape = _rasterize(shape, size)
    if shape.size != size:
        raise DataError(
            f"its mask is {shape.size[0]} x {shape.size[1]}, but the image is {size[0]} x "
            f"{size[1]}. Export both at one size."
        )
    runs = _unpack(shape.counts) if isinstance(shape.counts, str) else np.array(shape.counts)
    if not runs.size or not 0 <= runs.min() <= runs.max() <= runs.sum() == size[0] * size[1]:
        raise DataError("its RLE counts do not add up to the image's pixels. Export it again.")
    return runs


def paint_runs(columns: np.ndarray, runs: np.ndarray, value: int) -> None:
    """Paints on an image that is flattened column by column, touching only the shape's span."""
    inner = runs[1 : len(runs) // 2 * 2]
    inside = np.repeat(np.arange(len(inner)) % 2 == 0, inner)
    np.copyto(columns[runs[0] : runs[0] + len(inside)], value, where=inside)


def _rasterize(polygons: Polygons, size: Size) -> Rle:
    for part in polygons:
        if len(part) % 2:
            raise DataError("its polygon has an odd number of coordinates. Export it again.")
        # The rasterizer takes memory in proportion to the outline, wherever that lies.
        if not np.abs(part).max() <= 10 * max(size):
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


class Annotation(NamedTuple):
    id: object
    image_id: str
    category_id: int
    crowd: bool
    shape: Shape  # Of the box, if there is no mask.
    has_mask: bool
    has_attributes: bool


def compact(row: dict[str, Any]) -> Any:
    """A hook for the JSON parser. COCO's own file would take gigabytes as dicts and lists."""
    if "category_id" not in row or "image_id" not in row:
        return row
    try:
        return _parse_annotation(row)
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"annotation {row.get('id')} cannot be read ({cause}).") from None


def _parse_annotation(row: dict[str, Any]) -> Annotation:
    shape = parse_shape(row.get("segmentation"))
    has_mask = bool(shape)
    if not has_mask and row.get("bbox"):
        x, y, width, height = map(float, row["bbox"][:4])
        shape = [[x, y, x + width, y, x + width, y + height, x, y + height]]
    keys = str(row["image_id"]), int(row["category_id"]), bool(int(row.get("iscrowd") or 0))
    return Annotation(row.get("id"), *keys, shape, has_mask, "attributes" in row)
