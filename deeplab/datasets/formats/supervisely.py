"""Supervisely projects: meta.json, and for each dataset img/NAME and ann/NAME.json."""

import base64
import functools
import posixpath
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from deeplab.datasets.formats import shapes
from deeplab.datasets.formats.base import Annotations, Candidate, Item, parsing
from deeplab.datasets.formats.drawings import Drawing, Drawings, Region
from deeplab.datasets.formats.mask_files import decode_bitmap
from deeplab.datasets.info import Category
from deeplab.datasets.layout import folders_around, json_kind
from deeplab.errors import DataError
from deeplab.io.files import read_json
from deeplab.io.folders import Finder, parent_of
from deeplab.io.images import MAX_PIXELS

_WITH_AREA = ("bitmap", "alpha_mask", "polygon", "rectangle", "any")


class Supervisely(Drawings):
    title = "Supervisely"

    @classmethod
    def claim(cls, candidate: Candidate) -> Annotations | None:
        paths = {f"{candidate.path}/{name}": name for name in candidate.labels(".json")}
        own = [path for path in paths if path.lower().split("/")[-2] == "ann"]
        is_project = any(json_kind(path) == "supervisely" for path in own[:5])
        return cls(candidate, own) if is_project else None

    def __init__(self, candidate: Candidate, paths: Sequence[str]) -> None:
        super().__init__(candidate.path)
        finder, drawings = Finder(), []
        for number, path in enumerate(paths, start=1):
            content, regions, name = read_json(path), [], posixpath.basename(path)[: -len(".json")]
            with parsing(path, "a Supervisely annotation"):
                size = int(content["size"]["height"]), int(content["size"]["width"])
                for position, row in enumerate(content["objects"], start=1):
                    kind = row.get("geometryType") or ("bitmap" if row.get("bitmap") else "polygon")
                    if shape := _shape(kind, row):
                        label = str(row["classTitle"])
                        regions.append(Region(position, label, shape, is_box=kind == "rectangle"))
                    else:
                        self.skipped.append(str(kind))
            folder = candidate.image_dir or f"{parent_of(parent_of(path))}/img"
            photo = finder.exactly(folder, name) or finder.by_stem(folder, name)
            fault = f"{path} has no photo in {folder}. Restore it, or pass --images."
            item = Item(str(number), name, photo or "", "" if photo else fault)
            drawings.append(Drawing(item, regions, size))
        self.adopt(drawings, _categories(parent_of(paths[0])), labelled=candidate.labelled)


def _categories(folder: str) -> list[Category]:
    finder, places = Finder(), folders_around(folder)
    found = (finder.exactly(place, "meta.json") for place in [*places, parent_of(places[-1])])
    if not (path := next(filter(None, found), None)):
        return []
    content = read_json(path)
    with parsing(path, "Supervisely's meta.json"):
        names = [str(c["title"]) for c in content["classes"] if c.get("shape", "any") in _WITH_AREA]
    return [Category(number, name, True) for number, name in enumerate(dict.fromkeys(names), 1)]


def _shape(kind: str, row: Mapping[str, Any]) -> shapes.Shape:
    if kind in ("bitmap", "alpha_mask"):
        (x, y), packed = row["bitmap"]["origin"], base64.b64decode(row["bitmap"]["data"])
        return shapes.bitmap(functools.partial(_unpack, packed), (int(x), int(y)))
    if kind == "polygon":
        holes = [
            part for hole in row["points"].get("interior") or [] for part in shapes.polygon(hole)
        ]
        return shapes.with_holes(shapes.polygon(row["points"]["exterior"]), holes)
    if kind == "rectangle":  # Its corners are pixels, and both belong to it.
        (left, top), (right, bottom) = row["points"]["exterior"]
        return shapes.rectangle(left, top, right - left + 1, bottom - top + 1)
    return []


def _unpack(packed: bytes) -> np.ndarray:
    """A PNG, which most versions compress once more."""
    if packed.startswith(b"\x89PNG"):
        return decode_bitmap(packed)
    try:
        return decode_bitmap(zlib.decompressobj().decompress(packed, 4 * MAX_PIXELS))
    except zlib.error as error:
        raise DataError(f"its bitmap is damaged ({error}). Export it again.") from None
