"""Finds the reader for an annotation file or a folder of labels. Importing one registers it."""

from deeplab.datasets.formats import (  # noqa: F401
    coco_instances,
    coco_panoptic,
    masks,
    street_scenes,
    video,
)
from deeplab.datasets.formats.base import FORMATS, Annotations, Candidate
from deeplab.errors import ConfigError, DataError
from deeplab.plugins import load_plugins


def open_annotations(candidate: Candidate) -> Annotations:
    load_plugins()
    readers = sorted(FORMATS, key=lambda reader: reader.rank)
    if not (found := next(filter(None, (reader.claim(candidate) for reader in readers)), None)):
        what = (
            "holds no COCO .json file, no masks and no"
            if candidate.is_folder
            else "is no COCO .json file, and holds no uncompressed"
        )
        raise DataError(f"{candidate.path} {what} TFRecords.")
    for field, flag in (("label_dir", ""), ("mask_kind", " (--masks)")):
        if getattr(candidate, field) and field not in found.options:
            raise ConfigError(f"{field}{flag} has no effect on {found.title}. Remove it.")
    return found
