"""Writes photos and their segments as the datasets that annotation tools import."""

import abc
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import yaml

from deeplab.datasets.info import DatasetInfo, is_background
from deeplab.datasets.outlines import joined, trace_outlines
from deeplab.datasets.rle import find_runs
from deeplab.datasets.segmentation import Segmentation
from deeplab.io.files import write_bytes
from deeplab.types import Size


class Outlined(NamedTuple):
    number: int  # Of its class.
    pieces: list[np.ndarray]  # Each [N, 2].
    area: int
    box: list[int]
    score: float | None
    crowd_runs: list[int] | None  # Of a crowd, as COCO stores it.


class OutlinedPhoto(NamedTuple):
    name: str  # With its extension.
    size: Size
    segments: list[Outlined]
    uncertainty: float = 0.0

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0]


def outline_segments(
    segmentation: Segmentation, info: DatasetInfo, scores: Sequence[float] | None = None
) -> Iterator[Outlined]:
    """All but the background, which is what no shape covers. Stuff comes first, to lie below."""
    areas, boxes = segmentation.extents()
    for row in np.lexsort((-areas, info.is_thing[segmentation.classes])):
        number, (left, top, width, height) = int(segmentation.classes[row]), boxes[row]
        if is_background(info.categories[number].name) or not areas[row]:
            continue
        mask = segmentation.pixels[top : top + height, left : left + width] == segmentation.ids[row]
        runs = None
        if segmentation.crowd[row]:
            (values,), lengths = find_runs(segmentation.ids[row] == segmentation.pixels.T)
            runs = [0] * int(values[0]) + lengths.tolist()
        pieces = [piece + np.array([left, top]) for piece in trace_outlines(mask)]
        score = None if scores is None else round(float(scores[row]), 4)
        yield Outlined(number, pieces, int(areas[row]), boxes[row].tolist(), score, runs)


class PolygonWriter(abc.ABC):
    """Where a format lists its photos, the least certain come first."""

    photo_folder: str
    has_crowds = False

    def __init__(self, folder: str, info: DatasetInfo) -> None:
        self._folder = folder
        self._classes = {
            number: category
            for number, category in enumerate(info.categories)
            if number != info.ignore_label and not is_background(category.name)
        }
        self._photos: list[OutlinedPhoto] = []

    def add(self, photo: OutlinedPhoto, content: bytes) -> None:
        write_bytes(f"{self._folder}/{self.photo_folder}{photo.name}", content)
        kept = [s for s in photo.segments if self.has_crowds or s.crowd_runs is None]
        self._photos.append(self._write_labels(photo._replace(segments=kept)))

    def finish(self) -> None:
        self._write_index(sorted(self._photos, key=lambda photo: -photo.uncertainty))

    @abc.abstractmethod
    def _write_labels(self, photo: OutlinedPhoto) -> OutlinedPhoto:
        """Returns what the index will need."""

    @abc.abstractmethod
    def _write_index(self, photos: Sequence[OutlinedPhoto]) -> None: ...

    def _write(self, name: str, text: str) -> None:
        write_bytes(f"{self._folder}/{name}", text.encode(errors="surrogateescape"))


class CocoInstancesWriter(PolygonWriter):
    photo_folder, has_crowds = "images/default/", True

    def _write_labels(self, photo: OutlinedPhoto) -> OutlinedPhoto:
        return photo

    def _write_index(self, photos: Sequence[OutlinedPhoto]) -> None:
        shift = int(any(c.id == 0 for c in self._classes.values()))  # To CVAT, 0 is no class.
        images, annotations = [], list[dict[str, Any]]()
        for image_id, (name, (height, width), segments, _) in enumerate(photos, start=1):
            images.append({"id": image_id, "file_name": name, "height": height, "width": width})
            for number, pieces, area, box, score, runs in segments:
                polygons = [piece.round(2).ravel().tolist() for piece in pieces]
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": image_id,
                        "category_id": self._classes[number].id + shift,
                        "segmentation": {"size": [height, width], "counts": runs}
                        if runs
                        else polygons,
                        "area": area,
                        "bbox": box,
                        "iscrowd": int(bool(runs)),
                        **({} if score is None else {"score": score}),
                    }
                )
        categories = [
            {"id": category.id + shift, "name": category.name, "supercategory": ""}
            for category in self._classes.values()
        ]
        content = {"images": images, "annotations": annotations, "categories": categories}
        self._write(
            "annotations/instances_default.json",
            json.dumps({"info": {}, "licenses": [], **content}),
        )


class YoloWriter(PolygonWriter):
    photo_folder = "images/train/"

    def _write_labels(self, photo: OutlinedPhoto) -> OutlinedPhoto:
        numbers, lines = list(self._classes), []
        for segment in photo.segments:
            values = (joined(segment.pieces) / photo.size[::-1]).ravel()
            lines += [f"{numbers.index(segment.number)} {' '.join(f'{v:.6f}' for v in values)}\n"]
        self._write(f"labels/train/{photo.stem}.txt", "".join(lines))
        return photo._replace(segments=[])

    def _write_index(self, photos: Sequence[OutlinedPhoto]) -> None:
        names = dict(enumerate(category.name for category in self._classes.values()))
        self._write("train.txt", "".join(f"./{self.photo_folder}{p.name}\n" for p in photos))
        self._write(
            "data.yaml", yaml.safe_dump({"train": "train.txt", "names": names}, allow_unicode=True)
        )


class LabelmeWriter(PolygonWriter):
    photo_folder = ""

    def _write_labels(self, photo: OutlinedPhoto) -> OutlinedPhoto:
        shapes = [
            {
                "label": self._classes[segment.number].name,
                "points": piece.round(2).tolist(),
                "group_id": group if len(segment.pieces) > 1 else None,
                "description": "" if segment.score is None else f"score {segment.score:.2f}",
                "shape_type": "polygon",
                "flags": {},
            }
            for group, segment in enumerate(photo.segments, start=1)
            for piece in segment.pieces
        ]
        sides = {"imageHeight": photo.size[0], "imageWidth": photo.size[1]}
        content = {"version": "5.0.1", "flags": {}, "shapes": shapes, "imagePath": photo.name}
        self._write(f"{photo.stem}.json", json.dumps({**content, "imageData": None, **sides}))
        return photo._replace(segments=[])

    def _write_index(self, photos: Sequence[OutlinedPhoto]) -> None:
        """It has none."""


POLYGON_WRITERS: dict[str, type[PolygonWriter]] = {
    "coco_instances": CocoInstancesWriter,
    "yolo": YoloWriter,
    "labelme": LabelmeWriter,
}
