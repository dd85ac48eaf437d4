"""COCO instance files, as annotation tools export them: shapes that may overlap."""

import collections
from collections.abc import Sequence
from typing import Any

from deeplab.datasets.formats import coco_json
from deeplab.datasets.formats.base import Annotations, Candidate, parsing
from deeplab.datasets.formats.coco_rows import Row
from deeplab.datasets.formats.drawings import IGNORED, Drawing, Drawings, Region
from deeplab.datasets.formats.shapes import Rle
from deeplab.datasets.info import Category, is_background
from deeplab.errors import DataError


class CocoInstances(Drawings):
    title, rank = "COCO instances", 1

    @classmethod
    def claim(cls, candidate: Candidate) -> Annotations | None:
        content = candidate.json
        is_coco = isinstance(content, dict) and content.keys() & {"images", "annotations"}
        return cls(candidate) if is_coco else None

    def __init__(self, candidate: Candidate) -> None:
        super().__init__(candidate.path)
        content = candidate.json
        with parsing(self.path, self.title):
            images, rows = content.get("images") or [], content.get("annotations") or []
            if not images:
                raise DataError("it lists no images. Export in the COCO format.")
            if not all(isinstance(row, Row) for row in rows):
                raise DataError('an annotation lacks "image_id" or "category_id".')
            shapes = [row.shape for row in rows if not row.is_box]
            if shapes and all(isinstance(s, list) and max(s[0]) <= 1 for s in shapes):
                raise DataError("its polygons run from 0 to 1. Export their coordinates in pixels.")
            categories = self._without_placeholders(content.get("categories") or [], rows)
            names: dict[str, str | None] = {**coco_json.parse_photo_names(images)}
            sizes = {
                str(image["id"]): (int(image.get("height") or 0), int(image.get("width") or 0))
                for image in images
            }
        regions = collections.defaultdict(list)
        for row in self._with_true_crowds(rows, images[0]):
            regions[row.image_id].append(Region(*row[:5]))
            names.setdefault(row.image_id)
        items = coco_json.find_photos(self.path, names, candidate.image_dir)
        drawings = [Drawing(i, regions[i.image_id], sizes.get(i.image_id)) for i in items]
        self.adopt(drawings, categories, labelled=candidate.labelled)

    def _without_placeholders(
        self, rows: Sequence[dict[str, Any]], annotations: Sequence[Row]
    ) -> list[Category]:
        """Roboflow adds the parent of all categories as one, and labelme a background."""
        used = {annotation.category_id for annotation in annotations}
        parents = {row.get("supercategory") for row in rows}
        roots = {int(row["id"]) for row in rows if row.get("supercategory") == "none"}
        kept = []
        for c in coco_json.parse_categories(rows):
            is_root = c.id in roots and c.name in parents
            if c.id in used or not (is_root or is_background(c.name) or c.name == IGNORED):
                kept.append(c)
            else:
                self.notes.append(f"category {c.id} ({c.name!r}) is an unused placeholder.")
        return kept

    def _with_true_crowds(self, rows: Sequence[Row], image: dict[str, Any]) -> Sequence[Row]:
        """CVAT, and Datumaro under it, mark every mask that is not a polygon as a crowd."""
        flagged = sum(row.crowd and isinstance(row.shape, Rle) for row in rows)
        from_cvat = image.get("date_captured") == 0 or any(row.has_attributes for row in rows)
        if not flagged or not (from_cvat or flagged > len(rows) / 2):
            return rows
        self.notes.append(f"its {flagged:,} brush masks are marked iscrowd, but count as objects.")
        return [row._replace(crowd=False) if isinstance(row.shape, Rle) else row for row in rows]
