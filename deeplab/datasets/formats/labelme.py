"""labelme: a JSON file for each photo, and the folders that its `export_json` makes of those."""

import base64
import posixpath
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from deeplab.datasets.class_map import ClassMap
from deeplab.datasets.formats import shapes
from deeplab.datasets.formats.base import Annotations, Candidate, Item, parsing
from deeplab.datasets.formats.drawings import Drawing, Drawings, Region
from deeplab.datasets.formats.legend import read_legend
from deeplab.datasets.formats.mask_files import decode_bitmap, read_mask
from deeplab.datasets.formats.pairs import find_partners
from deeplab.datasets.info import Category, DatasetInfo
from deeplab.datasets.layout import json_kind
from deeplab.datasets.rle import distinct
from deeplab.datasets.segmentation import Segmentation
from deeplab.errors import DataError, some_of
from deeplab.io.files import read_json
from deeplab.io.folders import Finder
from deeplab.io.photos import Stored, decode_photo
from deeplab.types import Size

_LINE_WIDTH = 10  # As labelme paints it.


class Labelme(Drawings):
    title = "labelme"

    @classmethod
    def claim(cls, candidate: Candidate) -> Annotations | None:
        names = candidate.labels(".json")
        is_labelme = any(json_kind(f"{candidate.path}/{name}") == "labelme" for name in names[:5])
        return cls(candidate, names) if is_labelme else None

    def __init__(self, candidate: Candidate, names: Sequence[str]) -> None:
        super().__init__(candidate.path)
        folder, partners, spare = find_partners(
            self.path, names, candidate.image_dir, candidate.images, required=False
        )
        drawings, others, finder = list[Drawing](), [], Finder()
        for name in names:
            content = read_json(path := f"{self.path}/{name}")
            if not (isinstance(content, dict) and content.keys() & {"shapes", "imagePath"}):
                others.append(name)
                continue
            with parsing(path, "a labelme file"):
                regions = list(self._regions(content["shapes"], name))
                size = int(content.get("imageHeight") or 0), int(content.get("imageWidth") or 0)
                stated = (content.get("imagePath") or "").replace("\\", "/")
            # A photo of the file's own name comes first: renaming leaves imagePath as it was.
            if name in partners:
                item = Item(str(len(drawings) + 1), partners[name], f"{folder}/{partners[name]}")
            else:
                home = candidate.image_dir or posixpath.dirname(path)
                photo = finder.loosely(home, stated) or (path if content.get("imageData") else "")
                fault = f"{path} embeds no photo, and {stated!r} is not in {home}. Restore it."
                item = Item(str(len(drawings) + 1), name, photo, "" if photo else fault)
            drawings.append(Drawing(item, regions, size))
        used = {drawing.item.photo for drawing in drawings}
        if not candidate.only and (bare := [n for n in spare if f"{folder}/{n}" not in used]):
            self.notes.append(f"{some_of(bare, 3)} has no JSON file, and is left out.")
        if others:
            self.notes.append(f"{some_of(others, 3)} is not a labelme file, and is left out.")
        self.adopt(drawings, labelled=candidate.labelled)

    def encoded_photo(self, index: int) -> bytes:
        if not self._is_embedded(index):
            return super().encoded_photo(index)
        with parsing(path := self.items[index].photo, "a labelme file"):
            return base64.b64decode(read_json(path)["imageData"])

    def photo(self, index: int) -> Stored:
        return decode_photo(self.encoded_photo(index), self.items[index].photo)

    def photo_size(self, index: int) -> Size:
        height, width, _ = self.photo(index).upright().shape
        return height, width

    def _is_embedded(self, index: int) -> bool:
        return self.items[index].photo.lower().endswith(".json")

    def _regions(self, rows: Sequence[dict[str, Any]], name: str) -> Iterator[Region]:
        for number, row in enumerate(rows, start=1):
            if shape := _shape(kind := row.get("shape_type") or "polygon", row):
                group = None if row.get("group_id") is None else str(row["group_id"])
                yield Region(f"{name}:{number}", str(row["label"]).strip(), shape, group=group)
            else:
                self.skipped.append(kind)


def _shape(kind: str, row: dict[str, Any]) -> shapes.Shape:
    points = [(float(x), float(y)) for x, y in row["points"]]
    if kind in ("polygon", "oriented_rectangle", "rotation") or (kind, len(points)) == (
        "rectangle",
        4,
    ):
        return shapes.polygon(points)
    if kind in ("line", "linestrip"):
        return shapes.line(points, _LINE_WIDTH)
    if kind in ("point", "points"):
        return []
    (x, y), (other_x, other_y) = points
    if kind == "rectangle":
        return shapes.rectangle(x, y, other_x - x, other_y - y)
    if kind == "circle":
        radius = float(np.hypot(other_x - x, other_y - y))
        return shapes.ellipse(x, y, radius, radius)
    if kind == "mask":
        png = base64.b64decode(row["mask"])
        return shapes.bitmap(lambda: decode_bitmap(png), (int(x), int(y)))
    raise ValueError(f"it has a shape of the unknown type {kind!r}")


class LabelmeFolders(Annotations):
    """NAME_json/ holds img.png, label.png and label_names.txt, and numbers its own classes."""

    title, rank = "labelme's folders of class masks", 1

    @classmethod
    def claim(cls, candidate: Candidate) -> Annotations | None:
        files = {f"/{name}" for name in candidate.files}
        homes = sorted(
            name.removesuffix("/label.png") for name in files if name.endswith("/label.png")
        )
        homes = [h for h in homes if {f"{h}/img.png", f"{h}/label_names.txt"} <= files]
        return cls(candidate.path, homes) if homes else None

    def __init__(self, path: str, homes: Sequence[str]) -> None:
        super().__init__(path)
        self._homes = [path + home for home in homes]
        self._names = [read_legend(f"{home}/label_names.txt").names for home in self._homes]
        names = sorted({name for names in self._names for name in names.values()})
        self.declared = [Category(number, name, False) for number, name in enumerate(names)]
        self._ids = {category.name: category.id for category in self.declared}
        self.items = [
            Item(str(number), f"{posixpath.basename(home)}.png", f"{home}/img.png")
            for number, home in enumerate(self._homes, start=1)
        ]

    def own_table(self, stuff: Collection[str]) -> DatasetInfo:
        self.notes.append("its masks do not tell objects apart. The JSON files behind them do.")
        return DatasetInfo.of(self.declared)

    def segmentation(self, index: int, classes: ClassMap) -> Segmentation:
        path, names = f"{self._homes[index]}/label.png", self._names[index]
        values = distinct(pixels := read_mask(path).values)
        values = values[(values != 255) | (255 in names)]
        if unknown := set(values.tolist()) - names.keys():
            raise DataError(
                f"{path} holds {some_of(unknown)}, which label_names.txt does not name."
            )
        numbers = classes(np.array([self._ids[names[value]] for value in values.tolist()]), path)
        return Segmentation(pixels, values, numbers, classes.info.is_thing[numbers])
