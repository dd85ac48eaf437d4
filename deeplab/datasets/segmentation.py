"""A panoptic segmentation as a map of ids and a table of segments, as in COCO's format."""

from typing import NamedTuple, Self

import numpy as np

from deeplab.datasets.info import DatasetInfo
from deeplab.ops.runs import distinct, find_runs


class Segmentation(NamedTuple):
    """N segments of one image. A pixel whose id is not in `ids` is void."""

    pixels: np.ndarray  # [H, W] ids
    ids: np.ndarray  # [N]
    classes: np.ndarray  # [N]
    crowd: np.ndarray  # [N] bool

    @classmethod
    def from_label(cls, label: np.ndarray, info: DatasetInfo) -> Self:
        ids = distinct(label)
        ids = ids[ids // info.label_divisor != info.ignore_label]
        classes, instances = np.divmod(ids, info.label_divisor)
        return cls(label, ids, classes, info.is_thing[classes] & (instances == 0))

    def rows_of(self, values: np.ndarray) -> np.ndarray:
        """The table row of each pixel value; N for void."""
        order = np.append(np.argsort(self.ids), len(self.ids))
        rows = order[np.searchsorted(self.ids[order[:-1]], values)]
        return np.where(np.append(self.ids, 0)[rows] == values, rows, len(self.ids))

    def paint(self, values: np.ndarray, void: int) -> np.ndarray:
        """An [H, W] map that holds `values[n]` on segment n."""
        (runs,), lengths = find_runs(self.pixels)
        table = np.append(values, void).astype(values.dtype)
        return np.repeat(table[self.rows_of(runs)], lengths).reshape(self.pixels.shape)

    def to_label(self, info: DatasetInfo) -> np.ndarray:
        """The int32 label map. The caller sees to it that the instances fit the divisor."""
        instances = number_within_class(self.classes, info.is_thing[self.classes] & ~self.crowd)
        labels = self.classes * info.label_divisor + instances
        return self.paint(labels.astype(np.int32), info.void_label)


def number_within_class(classes: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Numbers the `counted` entries of each class from 1; the rest get 0."""
    numbers = np.zeros(len(classes), np.int64)
    for number in np.unique(classes[counted]):
        members = counted & (classes == number)
        numbers[members] = np.arange(1, members.sum() + 1)
    return numbers
