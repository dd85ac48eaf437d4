"""Writes the COCO panoptic format: DIR/panoptic.json and DIR/panoptic/*.png."""

import json
import posixpath
import re
from collections.abc import Sequence
from typing import Any

from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.segmentation import Segmentation
from deeplab.io.files import write_bytes
from deeplab.io.folders import fold


def safe_name(text: str) -> str:
    """A name for one file or folder that every system takes."""
    return re.sub(r'[\x00-\x1f<>:"|?*/\\]', "_", text).lstrip(".")[:100] or "image"


class FileStems:
    """Hands out file names without extension or folder, none of them twice."""

    def __init__(self) -> None:
        self._taken: dict[str, int] = {}

    def claim(self, name: str) -> str:
        base = posixpath.splitext(posixpath.basename(name.replace("\\", "/")))[0]
        stem = base = safe_name(base)
        while fold(stem) in self._taken:
            self._taken[fold(base)] += 1
            stem = f"{base}_{self._taken[fold(base)]}"
        self._taken[fold(stem)] = 1
        return stem


def describe_segment(
    number: int, category_id: int, area: int, box: Sequence[int], *, is_crowd: bool
) -> dict[str, Any]:
    """A row of `segments_info`."""
    facts = {"iscrowd": int(is_crowd), "area": int(area), "bbox": list(map(int, box))}
    return {"id": number, "category_id": category_id, **facts}


def describe_segments(segmentation: Segmentation, info: DatasetInfo) -> list[dict[str, Any]]:
    """The `segments_info` that goes with `segmentation.numbered()`."""
    rows = zip(segmentation.classes, *segmentation.extents(), segmentation.crowd, strict=True)
    return [
        describe_segment(row + 1, info.categories[number].id, area, box, is_crowd=is_crowd)
        for row, (number, area, box, is_crowd) in enumerate(rows)
    ]


class PanopticWriter:
    """The JSON file is written last, so without it the folder is plainly unfinished."""

    def __init__(self, folder: str, info: DatasetInfo) -> None:
        self._folder, self._info = folder, info
        self._image_ids: set[str] = set()
        self._images: list[dict[str, Any]] = []
        self._annotations: list[dict[str, Any]] = []

    def add(
        self,
        image_id: str,
        photo: str,
        stem: str,
        size: Sequence[int],
        png: bytes,
        segments: list[dict[str, Any]],
    ) -> None:
        while image_id in self._image_ids:  # Several files may each have numbered from 1.
            image_id += f"_{len(self._images)}"
        self._image_ids.add(image_id)
        key = int(image_id) if re.fullmatch(r"0|[1-9]\d*", image_id) else image_id
        write_bytes(f"{self._folder}/panoptic/{stem}.png", png)
        self._images.append({"id": key, "file_name": photo, "height": size[0], "width": size[1]})
        self._annotations.append(
            {"image_id": key, "file_name": f"{stem}.png", "segments_info": segments}
        )

    def finish(self) -> None:
        categories = [
            {"id": category.id, "name": category.name, "isthing": int(category.is_thing)}
            for number, category in enumerate(self._info.categories)
            if number != self._info.ignore_label
        ]
        content = {
            "images": self._images,
            "annotations": self._annotations,
            "categories": categories,
        }
        write_bytes(f"{self._folder}/panoptic.json", json.dumps(content).encode())
