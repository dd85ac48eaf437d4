"""The interface between dataset formats and the input pipeline."""

import abc
from collections.abc import Sequence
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
    at any step without reading what came before. Reading a faulty example raises `DataError`,
    with a line for each fault.
    """

    info: DatasetInfo

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def __getitem__(self, index: int) -> Example: ...

    @abc.abstractmethod
    def place(self, index: int) -> str:
        """The photo's path, or its shard and record."""

    def image_id(self, index: int) -> str:
        return str(index + 1)

    @property
    def notes(self) -> list[str]:
        """What the reader decided or passed over."""
        return []

    def fault(self, index: int) -> str:
        """What is known to be wrong with an example without reading it."""
        return ""

    def encoded_photo(self, index: int) -> bytes:
        """The photo's file as it is stored, if there is one."""
        return b""

    def truth(self, index: int, label: np.ndarray) -> Segmentation:
        """What predictions for an example are scored against, given its `label`."""
        return Segmentation.from_label(label, self.info)

    def unlabelled(self, name: str, image: np.ndarray) -> Example:
        return Example(name, image, np.full(image.shape[:2], self.info.void_label, np.int32))

    def require_no_known_fault(self) -> None:
        faults = list(filter(None, map(self.fault, range(len(self)))))
        if len(faults) > 2:
            faults[2:] = [f"Images with faults: {len(faults):,}. `deeplab check` lists them all."]
        if faults:
            raise DataError("\n".join(faults))


class Subset(Source):
    """Some of another source's examples."""

    def __init__(self, whole: Source, indices: Sequence[int]) -> None:
        self.info, self._whole, self._indices = whole.info, whole, indices

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: int) -> Example:
        return self._whole[self._indices[index]]

    def place(self, index: int) -> str:
        return self._whole.place(self._indices[index])

    def image_id(self, index: int) -> str:
        return self._whole.image_id(self._indices[index])

    @property
    def notes(self) -> list[str]:
        return self._whole.notes

    def fault(self, index: int) -> str:
        return self._whole.fault(self._indices[index])

    def encoded_photo(self, index: int) -> bytes:
        return self._whole.encoded_photo(self._indices[index])

    def truth(self, index: int, label: np.ndarray) -> Segmentation:
        return self._whole.truth(self._indices[index], label)


def hold_out(whole: Source, share: float, seed: int) -> tuple[Source, Source]:
    """All but a seeded `share` of the examples, and that share."""
    if len(whole) < 2:
        raise DataError("One image cannot be split. Add more, or give a validation set.")
    order = np.random.default_rng(seed).permutation(len(whole)).tolist()
    count = min(max(round(share * len(whole)), 1), len(whole) - 1)
    return Subset(whole, sorted(order[count:])), Subset(whole, sorted(order[:count]))
