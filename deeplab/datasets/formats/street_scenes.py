"""Cityscapes, and what the video datasets that follow it have in common with it."""

import abc
import dataclasses
from collections.abc import Collection

import numpy as np

from deeplab.datasets.builtin import builtin_dataset
from deeplab.datasets.class_map import ClassMap
from deeplab.datasets.formats.base import Annotations, Candidate, with_stuff
from deeplab.datasets.formats.pairs import LabelImages
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.layout import INSTANCES, sibling_folders
from deeplab.datasets.rle import distinct
from deeplab.datasets.segmentation import Segmentation
from deeplab.errors import DataError
from deeplab.io.images import read_segment_ids


class PublicDataset(LabelImages):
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


CITYSCAPES = builtin_dataset("cityscapes_panoptic").categories
TRAINED_IDS = np.array([category.id for category in CITYSCAPES])


class Cityscapes(PublicDataset):
    """*_instanceIds.png: label id * 1000 + instance, or the bare label id for stuff and crowds."""

    title = "Cityscapes"
    dataset = "cityscapes_panoptic"
    declared = CITYSCAPES

    @classmethod
    def claim(cls, candidate: Candidate) -> Annotations | None:
        path = candidate.path
        if labels := candidate.ending("gt(Fine|Coarse)_instanceIds"):
            return cls(path, labels, candidate.image_dir, candidate.ending("leftImg8bit"))
        if candidate.mask_kind or not candidate.ending("gt(Fine|Coarse)_labelIds"):
            return None
        if sibling := next(sibling_folders(path, INSTANCES), None):
            return cls.claim(dataclasses.replace(candidate, path=sibling))
        raise DataError(f"{path} has no *_instanceIds.png. Unpack the whole of gtFine.")

    def decode(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ids = np.where(values >= 1000, values // 1000, values)
        is_official = (ids <= 33) | (values == 65535)  # The licence plate is -1.
        return ids, values >= 1000, is_official & ~np.isin(ids, TRAINED_IDS)
