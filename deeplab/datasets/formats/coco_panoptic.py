"""The COCO panoptic format: a JSON file of segments, and a PNG of segment ids for each image."""

import posixpath
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from deeplab.datasets.class_map import ClassMap
from deeplab.datasets.formats import coco_json
from deeplab.datasets.formats.base import Annotations, Candidate, Item, parsing, with_stuff
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.layout import find_folder
from deeplab.datasets.rle import distinct
from deeplab.datasets.segmentation import Segmentation
from deeplab.errors import DataError, some_of
from deeplab.io.folders import Finder
from deeplab.io.images import read_segment_ids


class Entry(NamedTuple):
    """One image. Prediction files name no photo, and test sets no PNG."""

    image_id: str
    photo: str | None
    png: str | None
    segments: np.ndarray  # int64 [N, 3]: id, category id, is crowd


class CocoPanoptic(Annotations):
    """Scoring needs no photos, so there are `items` only after `find_photos`."""

    title = "COCO panoptic"
    states_kinds, options = True, ("label_dir",)

    @classmethod
    def claim(cls, candidate: Candidate) -> Annotations | None:
        match candidate.json:
            case {"annotations": [{"segments_info": _}, *_]}:
                file = cls(candidate.path, candidate.json, candidate.label_dir)
                file.find_photos(candidate.image_dir, labelled=candidate.labelled)
                return file
        return None

    def __init__(self, path: str, content: Any, label_dir: str = "") -> None:
        super().__init__(path)
        if isinstance(content, list):  # The bare list of annotations that some tools write.
            content = {"annotations": content}
        with parsing(path, self.title):
            self.entries = _parse_entries(content)
            rows = content.get("categories") or []
            if unmarked := [row["name"] for row in rows if row.get("isthing") is None]:
                raise DataError(
                    f'category {unmarked[0]!r} lacks "isthing": 1 for objects, 0 for regions.'
                )
            self.declared = coco_json.parse_categories(rows)
        self._png_dir, self._finder = label_dir, Finder()

    def find_photos(self, image_dir: str, *, labelled: bool) -> None:
        pngs = self._png_folder() if labelled else ""
        names = {entry.image_id: entry.photo for entry in self.entries}
        items = coco_json.find_photos(self.path, names, image_dir, but_not=pngs)
        self.items = list(map(self._with_label, items, self.entries)) if labelled else items

    def own_table(self, stuff: Collection[str]) -> DatasetInfo:
        if not self.declared:
            raise DataError(f'{self.path} has no "categories". Add them there or in the config.')
        categories = with_stuff(self.declared, stuff) if stuff else self.declared
        return DatasetInfo.of(categories, self.most_instances())

    def listed(self, index: int) -> np.ndarray:
        return self.entries[index].segments[:, 1]

    def segmentation(self, index: int, classes: ClassMap) -> Segmentation:
        """Reads an entry's PNG, which must hold exactly the ids that the entry lists."""
        entry = self.entries[index]
        path = self._png_path(entry)
        pixels = read_segment_ids(path)
        ids, category_ids, crowd = entry.segments.T
        painted, faults = distinct(pixels), []
        if unlisted := np.setdiff1d(painted, [0, *ids]).tolist():
            faults.append(
                f"{path} holds segment id {some_of(unlisted)}, which {self.path} does not list "
                "for it. Export both again; resize label PNGs only by nearest neighbour."
            )
        if absent := np.setdiff1d(ids, painted).tolist():
            faults.append(
                f"{self.path} lists segment id {some_of(absent)}, which has no pixel in {path}. "
                "Remove it from segments_info."
            )
        if faults:
            raise DataError("\n".join(faults))
        numbers = classes(category_ids, f"{self.path}: {entry.png}")
        return Segmentation(pixels, ids, numbers, crowd.astype(bool))

    def _with_label(self, item: Item, entry: Entry) -> Item:
        try:
            self._png_path(entry)
        except DataError as error:
            return item._replace(fault=f"{item.fault}\n{error}".strip())
        return item

    def _png_folder(self) -> str:
        names = [entry.png for entry in self.entries if entry.png] if not self._png_dir else []
        if names:
            self._png_dir = find_folder(self.path, names, what="PNGs", option="label_dir")
        return self._png_dir

    def _png_path(self, entry: Entry) -> str:
        if not entry.png:
            raise DataError(
                f'{self.path} has no annotation for {entry.photo}. Remove it from "images", or '
                "set decode_groundtruth_label: false for a test set."
            )
        folder = self._png_folder()
        if path := self._finder.loosely(folder, entry.png):
            return path
        raise DataError(coco_json.missing_file(posixpath.join(folder, entry.png), self.path))


def _parse_entries(content: dict[str, Any]) -> list[Entry]:
    images, annotations = content.get("images") or [], content.get("annotations") or []
    if not images and not annotations:
        raise DataError("it lists no images.")
    if annotations and "segments_info" not in annotations[0]:
        raise DataError('it has no "segments_info". `deeplab convert` makes COCO panoptic of it.')
    photos = coco_json.parse_photo_names(images)
    coco_json.require_distinct([str(r["image_id"]) for r in annotations], "the annotation of image")
    entries = {key: Entry(key, photo, None, np.zeros((0, 3), int)) for key, photo in photos.items()}
    for row in annotations:
        key, png = str(row["image_id"]), coco_json.posix(row["file_name"])
        segments = [
            (int(segment["id"]), int(segment["category_id"]), int(segment.get("iscrowd") or 0))
            for segment in row["segments_info"] or []
        ]
        ids = [segment[0] for segment in segments]
        coco_json.require_distinct(ids, f"in {png}, segment id")
        if 0 in ids:
            raise DataError(f"{png} has a segment with id 0, which means void. Number from 1.")
        entries[key] = Entry(key, photos.get(key), png, np.array(segments, np.int64).reshape(-1, 3))
    return list(entries.values())
