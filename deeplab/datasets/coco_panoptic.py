"""The COCO panoptic format: a JSON file of segments, and a PNG of segment ids for each image."""

import collections
import dataclasses
import posixpath
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from deeplab.datasets.files import read_json
from deeplab.datasets.images import read_photo, read_segment_ids
from deeplab.datasets.info import Category, DatasetInfo
from deeplab.datasets.layout import find_folder, require_files
from deeplab.datasets.segmentation import Segmentation
from deeplab.datasets.source import Example, Source
from deeplab.errors import DataError, some_of
from deeplab.ops.runs import distinct


class Entry(NamedTuple):
    """One image of a JSON file. Prediction files name no photo, and test sets no PNG."""

    image_id: str
    photo: str | None
    png: str | None
    segments: np.ndarray  # int64 [N, 3]: id, category id, is crowd


@dataclasses.dataclass(frozen=True)
class PanopticFile:
    """The parts of a JSON file that training and scoring need."""

    path: str
    categories: tuple[Category, ...]  # By id.
    entries: tuple[Entry, ...]

    @classmethod
    def read(cls, path: str) -> Self:
        content = read_json(path)
        if isinstance(content, list):  # The bare list of annotations that some tools write.
            content = {"annotations": content}
        try:
            entries = _parse_entries(content)
            return cls(path, _parse_categories(content.get("categories") or []), entries)
        except DataError as error:
            raise DataError(f"{path}: {error}") from None
        except KeyError as error:
            raise DataError(f"{path} is not COCO panoptic: an entry lacks {error}.") from None
        except (AttributeError, OverflowError, TypeError, ValueError) as error:
            raise DataError(f"{path} is not COCO panoptic: {error}.") from None

    def find_pngs(self, folder: str = "") -> str:
        """The folder of the PNGs, all of which must be there."""
        names = [entry.png for entry in self.entries if entry.png]
        folder = folder or find_folder(self.path, names, what="PNGs", option="label_dir")
        require_files(folder, names, self.path)
        return folder

    def classes_in(self, info: DatasetInfo) -> dict[int, int]:
        """The class of each category id in use: by name, as two exports may number differently."""
        used = np.unique(np.concatenate([[], *(entry.segments[:, 1] for entry in self.entries)]))
        own = {category.id: category for category in self.categories}
        known = [(n, c) for n, c in enumerate(info.categories) if n != info.ignore_label]
        classes = {}
        for category_id in used.astype(int).tolist():
            category = own.get(category_id)
            same_id = [n for n, c in known if c.id == category_id]
            same_name = [n for n, c in known if category and c.name == category.name]
            matches = [n for n in same_name if n in same_id] or same_name
            if not matches and (info.name or not own):  # Public tables are spelt in many ways.
                matches = same_id
            if len(matches) != 1:
                which = f"{category_id} ({category.name!r})" if category else category_id
                table = some_of(f"{c.id} ({c.name!r})" for _, c in known)
                raise DataError(
                    f"{self.path} uses category {which}, which is not in the class table: "
                    f"{table}. Give every split and the config the same categories."
                )
            if category and category.is_thing != info.categories[matches[0]].is_thing:
                raise DataError(
                    f"{self.path} gives {category.name!r} isthing {int(category.is_thing)}, "
                    "unlike the class table. Give every split and the config the same categories."
                )
            classes[category_id] = matches[0]
        return classes

    def segmentation(self, entry: Entry, folder: str, classes: Mapping[int, int]) -> Segmentation:
        """Reads an entry's PNG, which must hold exactly the ids that the entry lists."""
        path = posixpath.join(folder, entry.png or "")
        pixels = read_segment_ids(path)
        ids, category_ids, crowd = entry.segments.T
        painted = distinct(pixels)
        if unlisted := np.setdiff1d(painted, [0, *ids]).tolist():
            raise DataError(
                f"{path} holds segment id {some_of(unlisted)}, which {self.path} does not list "
                "for it. Export both again; resize label PNGs only by nearest neighbour."
            )
        if absent := np.setdiff1d(ids, painted).tolist():
            raise DataError(
                f"{self.path} lists segment id {some_of(absent)}, which has no pixel in {path}. "
                "Remove it from segments_info."
            )
        numbers = np.array([classes[n] for n in category_ids.tolist()], np.int64)
        return Segmentation(pixels, ids, numbers, crowd.astype(bool))


class _Split(NamedTuple):
    file: PanopticFile
    photos: str
    pngs: str
    classes: dict[int, int]


class CocoPanopticSource(Source):
    """Reads photos and PNGs where they lie, with no conversion."""

    def __init__(
        self,
        files: Sequence[PanopticFile],
        info: DatasetInfo,
        *,
        image_dir: str = "",
        label_dir: str = "",
        labelled: bool = True,
    ) -> None:
        self.info = info
        self._labelled = labelled
        self._examples: list[tuple[_Split, Entry]] = []
        for file in files:
            _require_photos_and_labels(file, labelled)
            pngs = file.find_pngs(label_dir) if labelled else ""
            names = [entry.photo or "" for entry in file.entries]
            photos = image_dir or find_folder(
                file.path, names, what="photos", option="image_dir", but_not=pngs
            )
            require_files(photos, names, file.path)
            split = _Split(file, photos, pngs, file.classes_in(info) if labelled else {})
            if labelled:
                _require_room_for_instances(split, info)
            self._examples += [(split, entry) for entry in file.entries]

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, index: int) -> Example:
        split, entry = self._examples[index]
        name = entry.photo or ""
        path = posixpath.join(split.photos, name)
        if not self._labelled:
            return self.unlabelled(name, read_photo(path))
        label = split.file.segmentation(entry, split.pngs, split.classes).to_label(self.info)
        image = read_photo(path, label.shape)
        if image.shape[:2] != label.shape:
            raise DataError(
                f"{path} is {image.shape[0]} x {image.shape[1]}, but its label {entry.png} is "
                f"{label.shape[0]} x {label.shape[1]}. Export both at one size."
            )
        return Example(name, image, label)

    def truth(self, index: int, label: np.ndarray) -> Segmentation:
        # A label map merges a class's crowds, and its stuff segments. Official PQ does not.
        split, entry = self._examples[index]
        return split.file.segmentation(entry, split.pngs, split.classes)


def _parse_categories(rows: Sequence[dict[str, Any]]) -> tuple[Category, ...]:
    if unmarked := [row["name"] for row in rows if row.get("isthing") is None]:
        raise DataError(f'category {unmarked[0]!r} lacks "isthing": 1 for objects, 0 for regions.')
    categories = sorted(
        Category(int(row["id"]), str(row["name"]), bool(int(row["isthing"]))) for row in rows
    )
    _require_distinct([category.id for category in categories], "category id")
    return tuple(categories)


def _parse_entries(content: dict[str, Any]) -> tuple[Entry, ...]:
    images, annotations = content.get("images") or [], content.get("annotations") or []
    if not images and not annotations:
        raise DataError("it lists no images.")
    if annotations and "segments_info" not in annotations[0]:
        raise DataError('its annotations have no "segments_info", so it is not COCO panoptic.')
    _require_distinct([str(image["id"]) for image in images], "image id")
    _require_distinct([str(row["image_id"]) for row in annotations], "the annotation of image")
    photos = {str(image["id"]): _posix(image["file_name"]) for image in images}
    entries = {key: Entry(key, photo, None, np.zeros((0, 3), int)) for key, photo in photos.items()}
    for row in annotations:
        key, png = str(row["image_id"]), _posix(row["file_name"])
        segments = [
            (int(segment["id"]), int(segment["category_id"]), int(segment.get("iscrowd") or 0))
            for segment in row["segments_info"] or []
        ]
        ids = [segment[0] for segment in segments]
        _require_distinct(ids, f"in {png}, segment id")
        if 0 in ids:
            raise DataError(f"{png} has a segment with id 0, which means void. Number from 1.")
        entries[key] = Entry(key, photos.get(key), png, np.array(segments, np.int64).reshape(-1, 3))
    return tuple(entries.values())


def _posix(path: str) -> str:
    return path.replace("\\", "/")


def _require_distinct(values: Sequence[object], what: str) -> None:
    if len(set(values)) < len(values):
        ((value, _),) = collections.Counter(values).most_common(1)
        raise DataError(f"{what} {value} occurs more than once.")


def _require_photos_and_labels(file: PanopticFile, labelled: bool) -> None:
    if ids := [entry.image_id for entry in file.entries if entry.photo is None]:
        raise DataError(f'{file.path}: image id {some_of(ids)} is annotated but not in "images".')
    if labelled and (names := [entry.photo for entry in file.entries if entry.png is None]):
        raise DataError(
            f'{file.path} has no annotation for {some_of(names)}. Remove them from "images", or '
            "set decode_groundtruth_label: false for a test set."
        )


def _require_room_for_instances(split: _Split, info: DatasetInfo) -> None:
    for entry in split.file.entries:
        if len(entry.segments) >= info.label_divisor:
            ((category_id, count),) = collections.Counter(entry.segments[:, 1]).most_common(1)
            if count >= info.label_divisor:
                raise DataError(
                    f"{split.file.path}: {entry.photo} has {count} segments of category "
                    f"{category_id}. Set panoptic_label_divisor above that."
                )
