"""Label Studio's JSON and JSON-MIN: a list of tasks, with coordinates in per cent."""

import functools
import itertools
import math
import posixpath
import re
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from deeplab.datasets.formats import shapes
from deeplab.datasets.formats.base import Annotations, Candidate, Item, flag_shared_photos, parsing
from deeplab.datasets.formats.drawings import Drawing, Drawings, Region
from deeplab.datasets.layout import usual_folders
from deeplab.errors import DataError, some_of
from deeplab.io.folders import Finder, fold, images_in
from deeplab.io.images import MAX_PIXELS, PHOTO_SUFFIXES
from deeplab.types import Size

Json = Mapping[str, Any]
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")
_OPAQUE = 128


class LabelStudio(Drawings):
    title = "Label Studio JSON"

    @classmethod
    def claim(cls, candidate: Candidate) -> Annotations | None:
        match candidate.json:
            case [{"data": _} | {"annotation_id": _} | {"image": _, "id": _}, *_]:
                return cls(candidate)
        return None

    def __init__(self, candidate: Candidate) -> None:
        super().__init__(candidate.path)
        with parsing(self.path, self.title):
            annotations: dict[str, list[Json]] = {}
            for task in candidate.json:
                annotations.setdefault(_address(task), []).extend(_annotations(task))
            chosen = {name: max(own, key=_standing) for name, own in annotations.items() if own}
            drawn = [self._draw(annotation["result"]) for annotation in chosen.values()]
        if idle := [posixpath.basename(name) for name, own in annotations.items() if not own]:
            self.notes.append(f"{some_of(idle, 3)} was skipped or not annotated, and is left out.")
        if twice := [posixpath.basename(name) for name, own in annotations.items() if len(own) > 1]:
            self.notes.append(
                f"{some_of(twice, 3)} has several annotations. The ground truth counts, or else "
                "the latest."
            )
        items = _find_photos(self.path, list(chosen), candidate.image_dir) if chosen else []
        drawings = [Drawing(item, *rest) for item, rest in zip(items, drawn, strict=True)]
        self.adopt(drawings, labelled=candidate.labelled)

    def _draw(self, results: Sequence[Json]) -> tuple[list[Region], Size | None]:
        """A shape and its label may be two results, which then share an id."""
        merged: dict[object, dict[str, Any]] = {}
        for number, result in enumerate(results):
            if "original_width" in result:
                merged.setdefault(result.get("id", number), {}).update(result, **result["value"])
        regions, size = [], None
        for key, value in merged.items():
            size = int(value["original_height"]), int(value["original_width"])
            labels = next((v for k, v in value.items() if k.endswith("labels") and v), ["object"])
            if shape := _shape(value, size):
                is_box = value.keys().isdisjoint(("rle", "points", "radiusX"))
                regions.append(Region(key, str(labels[0]), shape, is_box))
            else:
                self.skipped.append(str(value.get("type")))
        return regions, size


def _address(task: Json) -> str:
    """The photo's path on the server. It is never fetched."""
    texts = [value for value in task.get("data", task).values() if isinstance(value, str)]
    paths = (re.sub(r"^.*\?d=|\?.*", "", text).replace("\\", "/") for text in texts)
    if not (path := next((p for p in paths if p.lower().endswith(PHOTO_SUFFIXES)), None)):
        raise DataError(f"task {task.get('id')} names no photo.")
    return urllib.parse.unquote(path)


def _annotations(task: Json) -> Iterator[Json]:
    if "data" in task:
        own = task.get("annotations") or task.get("completions") or []
        yield from (a for a in own if not (a.get("was_cancelled") or a.get("skipped")))
    elif values := [
        v
        for field in task.values()
        if isinstance(field, list)
        for v in field
        if isinstance(v, dict)
    ]:  # JSON-MIN has no ids, but repeats a shape in the field that labels it.
        results = [{**v, "value": {}, "id": _outline_of(v)} for v in values]
        yield {"result": results, "updated_at": task.get("updated_at")}


def _outline_of(value: Json) -> int:
    return hash(str([value.get(key) for key in ("rle", "points", "x", "y", "width", "radiusX")]))


def _standing(annotation: Json) -> tuple[bool, str, int]:
    time = annotation.get("updated_at") or annotation.get("created_at") or ""
    return bool(annotation.get("ground_truth")), str(time), int(annotation.get("id") or 0)


def _shape(value: Json, size: Size) -> shapes.Shape:
    y_unit, x_unit = size[0] / 100, size[1] / 100
    if "rle" in value:
        return shapes.bitmap(functools.partial(_brush_mask, bytes(list(value["rle"])), size))
    if "points" in value:
        return shapes.polygon((x * x_unit, y * y_unit) for x, y in value["points"])
    if value.keys().isdisjoint(("radiusX", "height")):
        return []
    x, y, angle = value["x"] * x_unit, value["y"] * y_unit, math.radians(value.get("rotation") or 0)
    if "radiusX" in value:
        return shapes.ellipse(x, y, value["radiusX"] * x_unit, value["radiusY"] * y_unit, angle)
    return shapes.rectangle(x, y, value["width"] * x_unit, value["height"] * y_unit, angle)


def _brush_mask(packed: bytes, size: Size) -> np.ndarray:
    """An RGBA canvas as a stream of bits, of which we want the alpha.

    The header gives the count of values, a value's width, and four widths for lengths. Each block
    then says whether it repeats one value, which width its length has, and that length less one.
    """
    bits, position = f"{int.from_bytes(b'1' + packed):b}"[6:], 0

    def take(width: int) -> int:
        nonlocal position
        if (position := position + width) > len(bits):
            raise DataError("its brush mask is cut short. Export it again.")
        return int(bits[position - width : position], 2)

    total, value_width, length_widths = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    if not 0 < total == 4 * size[0] * size[1] <= 4 * MAX_PIXELS:
        raise DataError("its brush mask is not of the image's size. Export it again.")
    values, lengths, done = [], [], 0
    while done < total:
        repeats = take(1)
        done += (length := take(length_widths[take(2)]) + 1)
        values += [take(value_width) for _ in range(1 if repeats else length)]
        lengths += [length] if repeats else [1] * length
    pixels = np.diff(
        np.minimum(np.cumsum(lengths), total) // 4, prepend=0
    )  # Alpha is every fourth.
    alpha = np.array(values)
    return np.repeat(alpha >= max(min(_OPAQUE, alpha[pixels > 0].max() // 2), 1), pixels).reshape(
        size
    )


def _find_photos(path: str, addresses: Sequence[str], image_dir: str) -> list[Item]:
    """An upload gets a prefix, and loses its spaces and odd signs. The photo may be either file."""

    def plain(name: str) -> str:
        return re.sub(r"[\W_]", "", _UPLOAD_PREFIX.sub("", fold(posixpath.basename(name))))

    finder, folders = Finder(), [image_dir] if image_dir else list(usual_folders(path))
    for folder in folders:
        originals: dict[str, str | None] = {}
        for name in images_in(folder, deep=bool(image_dir)):
            originals[plain(name)] = None if plain(name) in originals else f"{folder}/{name}"
        photos = [
            finder.loosely(folder, a.lstrip("/")) or originals.get(plain(a)) for a in addresses
        ]
        if any(photos):
            break
    else:
        first, where = posixpath.basename(addresses[0]), f"in {image_dir}" if image_dir else "near"
        raise DataError(
            f"{path} is Label Studio JSON, which comes without photos. {first} and the others "
            f"are not {where}. Say where they are with --images."
        )

    def item(number: int, address: str, photo: str | None) -> Item:
        name = posixpath.basename(address)
        fault = f"No photo, or several, in {folder} is {name}. Restore it, or edit {path}."
        return Item(str(number), name, photo or "", "" if photo else fault)

    return flag_shared_photos(list(map(item, itertools.count(1), addresses, photos)), path)
