"""A panoptic segmentation as a map of ids and a table of segments, as in COCO's format."""

from typing import NamedTuple, Self

import numpy as np

from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.rle import distinct, find_runs
from deeplab.errors import DataError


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

    def keeping(self, kept: np.ndarray) -> Self:
        """The other segments become void."""
        return self._replace(ids=self.ids[kept], classes=self.classes[kept], crowd=self.crowd[kept])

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

    def numbered(self) -> np.ndarray:
        """An int32 [H, W] map that holds n + 1 on segment n, and 0 on void."""
        return self.paint(np.arange(1, len(self.ids) + 1, dtype=np.int32), void=0)

    def extents(self) -> tuple[np.ndarray, np.ndarray]:
        """Each segment's area, and its box as [N, 4] left, top, width, height."""
        height, width = self.pixels.shape
        lines = np.broadcast_to(np.arange(height, dtype=np.int32)[:, None], (height, width))
        (values, ys), lengths = find_runs(self.pixels, lines)
        rows, ends = self.rows_of(values), np.cumsum(lengths) - ys.astype(np.int64) * width
        first = np.full((len(self.ids) + 1, 2), max(height, width))
        last = np.zeros_like(first)
        np.minimum.at(first, rows, np.stack([ends - lengths, ys], axis=1))
        np.maximum.at(last, rows, np.stack([ends, ys + 1], axis=1))
        areas = np.bincount(rows, lengths, minlength=len(first)).astype(np.int64)
        return areas[:-1], np.hstack([first, last - first])[:-1]

    def to_label(self, info: DatasetInfo, tracks: np.ndarray | None = None) -> np.ndarray:
        """The int32 label map. Instances are numbered from 1, unless `tracks` has their numbers."""
        is_instance = info.is_thing[self.classes] & ~self.crowd
        info.require_room(self.classes[is_instance])
        instances = number_within_class(self.classes, is_instance)
        if tracks is not None:
            instances = np.where(is_instance, tracks, 0)
            if instances.max(initial=0) >= info.label_divisor:
                raise DataError(
                    f"it has track {instances.max()}. List the `categories` in place of `dataset`, "
                    f"and set panoptic_label_divisor, now {info.label_divisor}, above that."
                )
        labels = self.classes * info.label_divisor + instances
        return self.paint(labels.astype(np.int32), info.void_label)


def number_within_class(classes: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Numbers the `counted` entries of each class from 1; the rest get 0."""
    numbers = np.zeros(len(classes), np.int64)
    for number in np.unique(classes[counted]):
        members = counted & (classes == number)
        numbers[members] = np.arange(1, members.sum() + 1)
    return numbers
