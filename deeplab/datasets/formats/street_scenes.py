"""Cityscapes, and the single frames of the video datasets that follow it."""

import abc
import dataclasses
from collections.abc import Collection

import numpy as np

from deeplab.datasets.builtin import builtin_dataset
from deeplab.datasets.class_map import ClassMap
from deeplab.datasets.formats.base import with_stuff
from deeplab.datasets.formats.pairs import LabelImages
from deeplab.datasets.images import open_image, read_segment_ids
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.segmentation import Segmentation
from deeplab.ops.runs import distinct


class _PublicDataset(LabelImages):
    """Labels whose pixel values each stand for a category and an instance."""

    dataset: str

    def own_table(self, stuff: Collection[str]) -> DatasetInfo:
        info = builtin_dataset(self.dataset)
        if not stuff:
            return info
        categories = tuple(with_stuff(info.categories, stuff))
        return dataclasses.replace(info, categories=categories, name="")

    def read(self, path: str) -> np.ndarray:
        return read_segment_ids(path)

    @abc.abstractmethod
    def decode(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each value: its category id, whether it is one instance, and whether it is void."""

    def segmentation(self, index: int, classes: ClassMap) -> Segmentation:
        pixels = self.read(self.labels[index])
        values = distinct(pixels)
        category_ids, is_instance, is_void = self.decode(values)
        numbers = classes(category_ids[~is_void], self.labels[index])
        crowd = classes.info.is_thing[numbers] & ~is_instance[~is_void]
        return Segmentation(pixels, values[~is_void], numbers, crowd)


_CITYSCAPES = builtin_dataset("cityscapes_panoptic").categories
_TRAINED_IDS = np.array([category.id for category in _CITYSCAPES])


class Cityscapes(_PublicDataset):
    """*_instanceIds.png: label id * 1000 + instance, or the bare label id for stuff and crowds."""

    title = "Cityscapes"
    dataset = "cityscapes_panoptic"
    declared = _CITYSCAPES

    def decode(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ids = np.where(values >= 1000, values // 1000, values)
        is_official = (ids <= 33) | (values == 65535)  # The licence plate is -1.
        return ids, values >= 1000, is_official & ~np.isin(ids, _TRAINED_IDS)


class CityscapesDvps(_PublicDataset):
    """Train id * 1000 + track. Train id 32 is void."""

    title = "Cityscapes-DVPS, frame by frame"
    dataset = "cityscapes_dvps"
    declared = _CITYSCAPES

    def decode(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        train_ids, tracks = np.divmod(values, 1000)
        known = _TRAINED_IDS[np.minimum(train_ids, len(_TRAINED_IDS) - 1)]
        ids = np.where(train_ids < len(_TRAINED_IDS), known, values)
        return ids, tracks > 0, train_ids == 32


class Step(_PublicDataset):
    """Red is the class, 255 for void. The track is 256 * green + blue."""

    title = "STEP, frame by frame"

    @property
    def dataset(self) -> str:  # type: ignore[override]
        """KITTI's frames are PNGs, and MOTChallenge's are JPEGs."""
        is_png = any(item.photo.lower().endswith(".png") for item in self.items)
        return "kitti_step" if is_png else "motchallenge_step"

    def read(self, path: str) -> np.ndarray:
        channels = np.asarray(open_image(path).convert("RGB")).astype(np.int32)
        return channels[..., 0] << 16 | channels[..., 1] << 8 | channels[..., 2]

    def decode(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ids, tracks = np.divmod(values, 65536)
        return ids, tracks > 0, ids == 255
