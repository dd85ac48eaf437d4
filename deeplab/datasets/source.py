"""The interface between dataset formats and the input pipeline."""

import abc
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deeplab.datasets.identity import PhotoId
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.segmentation import Segmentation
from deeplab.errors import DataError
from deeplab.io.index import FileIndex


class Example(NamedTuple):
    name: str
    image: np.ndarray  # [H, W, C] as stored; uint8 [H, W, channels] once it is `InBands`
    label: np.ndarray  # int32 [H, W]; all void for a split without labels


class Frame(NamedTuple):
    """An example's place in a video."""

    sequence: str
    number: int


class Source(abc.ABC):
    """Numbered examples that several threads can read in any order.

    Random access is what lets a run shuffle the whole split, share it among workers, and resume
    at any step without reading what came before. Reading a faulty example raises `DataError`,
    with a line for each fault.
    """

    info: DatasetInfo
    origins: Sequence[str]  # The annotation files, folders or shards that were opened.
    channels = 3
    is_video = False
    has_depth = False
    flaws: Sequence[str] = ()  # Faults that are too few to stop a job. `check` fails on them.
    has_neighbours = False  # Whether `clip` gives a second frame.

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def __getitem__(self, index: int) -> Example: ...

    @abc.abstractmethod
    def place(self, index: int) -> str:
        """The photo's path, or its shard and record."""

    @abc.abstractmethod
    def identify(self, index: FileIndex) -> list[PhotoId]:
        """Which photo each example is."""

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

    def clip(self, index: int) -> Sequence[np.ndarray]:
        """The example as training takes it: the fields of a `Batch`, or of a `VideoBatch`."""
        return self[index][1:]

    def frame(self, index: int) -> Frame:
        """Only if `is_video`. A thing's instance number then stays the same along its sequence."""
        raise NotImplementedError

    def depth(self, index: int) -> np.ndarray:
        """Only if `has_depth`: int32 [H, W], in `DEPTH_UNITS`."""
        raise NotImplementedError

    def depth_fault(self, index: int) -> str:
        """What is known to be wrong with an example's depth without reading it."""
        return ""

    def stored_neighbour(self, index: int, direction: int) -> Example | None:
        """The frame before (-1) or after (1), where it is stored along with the example."""
        return None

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
        self.is_video, self.has_depth = whole.is_video, whole.has_depth
        self.origins, self.channels, self.flaws = whole.origins, whole.channels, whole.flaws

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: int) -> Example:
        return self._whole[self._indices[index]]

    def place(self, index: int) -> str:
        return self._whole.place(self._indices[index])

    def identify(self, index: FileIndex) -> list[PhotoId]:
        photos = self._whole.identify(index)
        return [photos[n] for n in self._indices]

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

    def frame(self, index: int) -> Frame:
        return self._whole.frame(self._indices[index])

    def depth(self, index: int) -> np.ndarray:
        return self._whole.depth(self._indices[index])

    def depth_fault(self, index: int) -> str:
        return self._whole.depth_fault(self._indices[index])

    def stored_neighbour(self, index: int, direction: int) -> Example | None:
        return self._whole.stored_neighbour(self._indices[index], direction)


def spread(total: int, count: int) -> list[int]:
    """Up to `count` positions among `total`, evenly apart."""
    return np.linspace(0, total - 1, min(count, total), dtype=int).tolist()


def sequences_of(source: Source) -> list[list[int]]:
    """A video's examples by sequence, each in the order of its frames."""
    frames = list(map(source.frame, range(len(source))))
    order = sorted(range(len(source)), key=frames.__getitem__)
    return [list(run) for _, run in itertools.groupby(order, lambda n: frames[n].sequence)]
