"""Finds the reader for an annotation file or a folder of labels. Importing one registers it."""

import collections
import posixpath

from deeplab.datasets import layout
from deeplab.datasets.formats import (  # noqa: F401
    coco_instances,
    coco_panoptic,
    cvat,
    label_studio,
    labelme,
    masks,
    object_masks,
    street_scenes,
    supervisely,
    via,
    video,
    yolo,
)
from deeplab.datasets.formats.base import FORMATS, Annotations, Candidate
from deeplab.errors import ConfigError, DataError, some_of
from deeplab.io.files import is_folder
from deeplab.plugins import load_plugins

_FLAGS = {"label_dir": "", "mask_kind": " (--masks)", "mask_encoding": "", "class_attribute": ""}
_NEAREST = {
    ".xml": "CVAT XML is nearest, which is one file with an <annotations> root. Pascal VOC's XML "
    "files hold only boxes; it needs its SegmentationClass/ folder",
    ".json": 'COCO is nearest, which needs "images" and "annotations". labelme needs "shapes", VIA '
    '"regions", and Label Studio a list of tasks',
    ".txt": "YOLO is nearest, which needs a line `class x y x y ...` for each object",
    ".yaml": "YOLO is nearest, whose data.yaml needs `names` and `train`",
    ".zip": "Name the archive to read",
    ".csv": "Tables are not read. Export the labels as COCO JSON or as masks",
}


def open_annotations(candidate: Candidate) -> Annotations:
    load_plugins()
    readers = sorted(FORMATS, key=lambda reader: reader.rank)
    if not (found := next(filter(None, (reader.claim(candidate) for reader in readers)), None)):
        raise DataError(_why_nothing_fits(candidate))
    for field, flag in _FLAGS.items():
        if getattr(candidate, field) and field not in found.options:
            raise ConfigError(f"{field}{flag} has no effect on {found.title}. Remove it.")
    return found


def has_validation(path: str) -> bool:
    """Whether a dataset keeps validation photos apart: in a folder, or within its own file."""
    load_plugins()
    if layout.has_own_split(path, "val"):
        return True
    file = layout.find_annotations(path, "train")
    return not is_folder(file) and any(reader.has_validation(file) for reader in FORMATS)


def _why_nothing_fits(candidate: Candidate) -> str:
    path, names = candidate.path, candidate.files if candidate.is_folder else [candidate.path]
    kinds = collections.Counter(posixpath.splitext(name)[1].lower() for name in names)
    nearest = next((_NEAREST[kind] for kind, _ in kinds.most_common() if kind in _NEAREST), "")
    if not candidate.is_folder:
        nearest = nearest or "Nor does it hold uncompressed TFRecords"
        return f"{path} is no annotation file that can be read. {nearest}."
    if not names:
        return f"{path} is empty."
    found = some_of(f"{count:,} {kind or 'other'}" for kind, count in kinds.most_common())
    if not nearest:
        nearest = (
            "If some images are masks, name their folder, or put it beside images/ as masks/"
            if candidate.images
            else "Name the dataset's own folder or archive"
        )
    return f"{path} holds these files: {found}. None is a label that can be read. {nearest}."
