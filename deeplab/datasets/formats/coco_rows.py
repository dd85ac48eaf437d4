"""Packs COCO's annotations as they are parsed. As dicts and lists, its own would take gigabytes."""

import array
from typing import Any, NamedTuple

from deeplab.datasets.formats.shapes import Rle, Shape, rectangle


class Row(NamedTuple):
    """It begins with the fields of a `Region`."""

    id: object
    category_id: int
    shape: Shape
    is_box: bool
    crowd: bool
    image_id: str
    has_attributes: bool


def compact(row: dict[str, Any]) -> Any:
    """A hook for the JSON parser."""
    if "category_id" not in row or "image_id" not in row:
        return row
    try:
        shape = _parse_shape(row.get("segmentation"))
        if (is_box := not shape) and row.get("bbox"):
            shape = rectangle(*map(float, row["bbox"][:4]))
        category, crowd = int(row["category_id"]), bool(int(row.get("iscrowd") or 0))
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"annotation {row.get('id')} cannot be read ({cause}).") from None
    image_id = str(row["image_id"])
    return Row(row.get("id"), category, shape, is_box, crowd, image_id, "attributes" in row)


def _parse_shape(value: Any) -> Shape:
    """No polygons means no mask."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        (value,) = value
    if isinstance(value, dict):
        counts, (height, width) = value["counts"], value["size"]
        packed = counts if isinstance(counts, str) else array.array("q", map(int, counts))
        return Rle((int(height), int(width)), packed)
    if value and not isinstance(value[0], list):
        value = [value]
    return [array.array("d", part) for part in value or [] if len(part) >= 6]
