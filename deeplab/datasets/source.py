"""The interface between dataset formats and the input pipeline."""

import abc
from typing import NamedTuple

import numpy as np

from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.segmentation import Segmentation
from deeplab.errors import DataError


class Example(NamedTuple):
    name: str
    image: np.ndarray  # uint8 [H, W, 3]
    label: np.ndarray  # int32 [H, W]; all void for a split without labels


class Source(abc.ABC):
    """Numbered examples that several threads can read in any order.

    Random access is what lets a run shuffle the whole split, share it among workers, and resume
    at any step without reading what came before. A constructor makes the cheap checks; reading
    an example makes the rest. Both raise `DataError`.
    """

    info: DatasetInfo

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def __getitem__(self, index: int) -> Example: ...

    def truth(self, index: int, label: np.ndarray) -> Segmentation:
        """What predictions for an example are scored against, given its `label`."""
        return Segmentation.from_label(label, self.info)

    def unlabelled(self, name: str, image: np.ndarray) -> Example:
        return Example(name, image, np.full(image.shape[:2], self.info.void_label, np.int32))


class HoldoutSource(Source):
    """A seeded `share` of another source's examples, or all the others."""

    def __init__(self, whole: Source, *, share: float, seed: int, held_out: bool) -> None:
        if len(whole) < 2:
            raise DataError("One image cannot be split. Add more, or give a validation set.")
        self.info, self._whole = whole.info, whole
        order = np.random.default_rng(seed).permutation(len(whole))
        count = min(max(round(share * len(whole)), 1), len(whole) - 1)
        self._indices = np.sort(order[:count] if held_out else order[count:]).tolist()

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: int) -> Example:
        return self._whole[self._indices[index]]

    def truth(self, index: int, label: np.ndarray) -> Segmentation:
        return self._whole.truth(self._indices[index], label)
