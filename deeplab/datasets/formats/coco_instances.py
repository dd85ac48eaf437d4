"""COCO instance files, as annotation tools export them: shapes that may overlap."""

import collections
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from deeplab.datasets.class_map import ClassMap
from deeplab.datasets.formats import coco_json
from deeplab.datasets.formats.base import Annotations, Candidate, with_stuff
from deeplab.datasets.formats.shapes import Annotation, Rle, paint_runs, runs_of
from deeplab.datasets.info import BACKGROUND, Category, DatasetInfo
from deeplab.datasets.rle import distinct
from deeplab.datasets.segmentation import Segmentation
from deeplab.errors import DataError, error_context, some_of
from deeplab.io.images import MAX_PIXELS, read_photo
from deeplab.types import Size

_PLACEHOLDERS = ("_background_", "__background__", BACKGROUND, "__ignore__")


class CocoInstances(Annotations):
    title, rank = "COCO instances", 1

    @classmethod
    def claim(cls, candidate: Candidate) -> Annotations | None:
        if (content := candidate.json) is None:
            return None
        if not isinstance(content, dict):
            raise DataError(
                f'{candidate.path}: it is a list, with no "images". Export in the COCO format.'
            )
        return cls(candidate.path, content, candidate.image_dir, labelled=candidate.labelled)

    def __init__(self, path: str, content: Any, image_dir: str, *, labelled: bool) -> None:
        super().__init__(path)
        with coco_json.parsing(path, self.title):
            images, rows = content.get("images") or [], content.get("annotations") or []
            if not images:
                raise DataError("it lists no images. Export in the COCO format.")
            if not all(isinstance(row, Annotation) for row in rows):
                raise DataError('an annotation lacks "image_id" or "category_id".')
            if labelled:
                _require_masks(rows)
            self.declared = self._without_placeholders(content.get("categories") or [], rows)
            names: dict[str, str | None] = {**coco_json.parse_photo_names(images)}
            self._sizes = {
                str(image["id"]): (int(image.get("height") or 0), int(image.get("width") or 0))
                for image in images
            }
        self._rows: dict[str, list[Annotation]] = collections.defaultdict(list)
        for row in self._with_true_crowds(rows, images[0]):
            self._rows[row.image_id].append(row)
            names.setdefault(row.image_id)
        self.items = coco_json.find_photos(path, names, image_dir)
        if boxes := [row.id for row in rows if not row.has_mask]:
            self.notes.append(f"annotation {some_of(boxes, 3)} has no mask, so its box is void.")

    def own_table(self, stuff: Collection[str]) -> DatasetInfo:
        categories = list(self.declared)
        if not categories:
            raise DataError(f'{self.path} has no "categories". Add them there or in the config.')
        names, ids = [c.name for c in categories], [c.id for c in categories]
        stuff = stuff or [c.name for c in categories if not c.is_thing] or [BACKGROUND]
        if BACKGROUND in stuff and BACKGROUND not in names:
            categories.append(Category(max(ids) + 1, BACKGROUND, False))
        if BACKGROUND in stuff:
            self.notes.append(f"whatever is not annotated is the stuff class {BACKGROUND!r}.")
        else:
            self.notes.append(
                f"whatever is not annotated is void. Add {BACKGROUND} to --stuff to learn it."
            )
        return DatasetInfo.of(with_stuff(categories, stuff), self.most_instances())

    def listed(self, index: int) -> np.ndarray:
        rows = self._rows.get(self.items[index].image_id, [])
        return np.array([row.category_id for row in rows], np.int64)

    def segmentation(self, index: int, classes: ClassMap) -> Segmentation:
        """Paints bare boxes, stuff, crowds and things in turn, each from large to small."""
        item, size = self.items[index], self._size(index)
        rows = self._rows.get(item.image_id, [])
        numbers = classes(self.listed(index), f"{self.path}: {item.name}").tolist()
        # A stuff class is one segment, however many shapes it was drawn with.
        keys = {} if classes.background is None else {(classes.background, False, 0): 1}
        columns = np.full(size[0] * size[1], len(keys), np.int32)
        strokes = []
        for position, (row, number) in enumerate(zip(rows, numbers, strict=True), start=1):
            if row.shape:
                with error_context(f"{self.path}: annotation {row.id} of {item.name}"):
                    runs = runs_of(row.shape, size)
                is_thing = bool(classes.info.is_thing[number])
                key = (number, row.crowd, position) if is_thing else (number, False, 0)
                segment = keys.setdefault(key, len(keys) + 1) if row.has_mask else 0
                order = (row.has_mask, is_thing, is_thing and not row.crowd, -runs[1::2].sum())
                strokes.append((order, runs, segment))
        for _, runs, segment in sorted(strokes, key=lambda stroke: stroke[0]):
            paint_runs(columns, runs, segment)

        table = np.array(list(keys), np.int64).reshape(-1, 3)
        ids = np.setdiff1d(distinct(columns), [0])  # Some may be wholly hidden.
        pixels = np.ascontiguousarray(columns.reshape(size[::-1]).T)
        return Segmentation(pixels, ids, table[ids - 1, 0], table[ids - 1, 1].astype(bool))

    def _size(self, index: int) -> Size:
        item = self.items[index]
        height, width = self._sizes[item.image_id]
        if min(height, width) <= 0:
            height, width = read_photo(item.photo).shape[:2]
        if height * width > MAX_PIXELS:
            raise DataError(
                f"{self.path}: {item.name} has more than {MAX_PIXELS:,} pixels. Shrink or tile it."
            )
        return height, width

    def _without_placeholders(
        self, rows: Sequence[dict[str, Any]], annotations: Sequence[Annotation]
    ) -> list[Category]:
        """Roboflow adds the parent of all categories as one, and labelme a background."""
        used = {annotation.category_id for annotation in annotations}
        parents = {row.get("supercategory") for row in rows}
        roots = {int(row["id"]) for row in rows if row.get("supercategory") == "none"}
        kept = []
        for c in coco_json.parse_categories(rows):
            is_placeholder = c.name in _PLACEHOLDERS or (c.id in roots and c.name in parents)
            if c.id in used or not is_placeholder:
                kept.append(c)
            else:
                self.notes.append(f"category {c.id} ({c.name!r}) is an unused placeholder.")
        return kept

    def _with_true_crowds(
        self, rows: Sequence[Annotation], image: dict[str, Any]
    ) -> Sequence[Annotation]:
        """CVAT, and Datumaro under it, mark every mask that is not a polygon as a crowd."""
        flagged = sum(row.crowd and isinstance(row.shape, Rle) for row in rows)
        from_cvat = image.get("date_captured") == 0 or any(row.has_attributes for row in rows)
        if not flagged or not (from_cvat or flagged > len(rows) / 2):
            return rows
        self.notes.append(f"its {flagged:,} brush masks are marked iscrowd, but count as objects.")
        return [row._replace(crowd=False) if isinstance(row.shape, Rle) else row for row in rows]


def _require_masks(rows: Sequence[Annotation]) -> None:
    if not rows:
        raise DataError("it has no annotations. For a test set, set decode_groundtruth_label.")
    shapes = [row.shape for row in rows if row.has_mask]
    if not shapes:
        raise DataError("it holds only boxes, and no masks. Export polygons or brush masks.")
    if all(not isinstance(shape, Rle) and max(shape[0]) <= 1 for shape in shapes):
        raise DataError("its polygons run from 0 to 1. Export their coordinates in pixels.")
