"""The interface between dataset formats and the input pipeline."""

import abc
from typing import NamedTuple

import numpy as np

from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.segmentation import Segmentation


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
