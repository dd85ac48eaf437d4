"""What every format's reader supplies."""

import abc
import collections
import contextlib
import dataclasses
import functools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from deeplab.datasets.class_map import ClassMap
from deeplab.datasets.formats.coco_rows import compact
from deeplab.datasets.info import Category, DatasetInfo
from deeplab.datasets.segmentation import Segmentation
from deeplab.datasets.source import Frame
from deeplab.errors import DataError, UserError
from deeplab.io.files import is_folder, read_bytes, read_json
from deeplab.io.folders import files_in
from deeplab.io.images import PHOTO_SUFFIXES
from deeplab.io.photos import Stored, read_stored, upright_size
from deeplab.types import Size


class Item(NamedTuple):
    """One photo. With a `fault` it cannot be read, and that says why."""

    image_id: str
    name: str
    photo: str
    fault: str = ""
    page: int | None = None  # Of a stack.


READING_FIELDS = ("image_dir", "label_dir", "mask_kind", "mask_encoding", "class_attribute")
"""Those of `DatasetOptions` that a `Candidate` passes on."""


@dataclasses.dataclass
class Candidate:
    """A path that each reader is asked about in turn, with the config's word on how to read it."""

    path: str
    image_dir: str = ""
    label_dir: str = ""
    mask_kind: str = ""
    mask_encoding: str = ""
    class_attribute: str = ""
    labelled: bool = True
    split: str = "train"  # For a file that holds several.
    only: Sequence[str] = ()  # The label files in a folder that were named, if not all.

    @functools.cached_property
    def is_folder(self) -> bool:
        return is_folder(self.path)

    @functools.cached_property
    def files(self) -> list[str]:
        """Those in and below a folder, relative to it."""
        return list(files_in(self.path)) if self.is_folder else []

    @functools.cached_property
    def images(self) -> list[str]:
        return [name for name in self.files if name.lower().endswith(PHOTO_SUFFIXES)]

    def labels(self, suffix: str) -> list[str]:
        return [name for name in self.only or self.files if name.lower().endswith(suffix)]

    def ending(self, pattern: str) -> list[str]:
        return [name for name in self.images if re.search(rf"_({pattern})\.png$", name, re.I)]

    @functools.cached_property
    def json(self) -> Any:
        """None for anything but a JSON file."""
        if self.is_folder or not self.path.lower().endswith(".json"):
            return None
        return read_json(self.path, object_hook=compact)


FORMATS: "list[type[Annotations]]" = []
"""A subclass of `Annotations` that defines `claim` enters itself."""


class Annotations(abc.ABC):
    """The labels of one file or folder. Opening it reads no image."""

    title: str
    rank: ClassVar[int] = 0  # Readers that accept almost anything have a higher one, and wait.
    options: ClassVar[
        Collection[str]
    ] = ()  # Which of the `READING_FIELDS` it heeds, beside the first.
    declared: Sequence[Category] = ()  # Empty where labels are only numbers.
    states_kinds: ClassVar[bool] = False  # Whether `declared` tells things from stuff.
    flaws: Sequence[str] = ()  # Faults that are too few to stop a job.
    frames: Sequence[Frame] = ()  # Of each item, in video.
    depths: Sequence[str] = ()  # Each item's depth file, or "" where that is missing.

    def __init__(self, path: str) -> None:
        self.path = self.origin = path  # They differ if a list picks from a folder.
        self.items: Sequence[Item] = ()
        self.notes: list[str] = []  # What was decided or passed over, for the user to see.

    def __init_subclass__(cls) -> None:
        if "claim" in vars(cls):
            FORMATS.append(cls)

    @classmethod
    def claim(cls, candidate: Candidate) -> "Annotations | None":
        """Opens the candidate, if it is of this format."""
        return None

    @classmethod
    def has_validation(cls, path: str) -> bool:
        """Whether `path` is a file of this format that holds a validation split of its own."""
        return False

    @property
    def decisions(self) -> dict[str, Any]:
        """What it has concluded from its files, as `DatasetOptions` would state it."""
        return {}

    def photo(self, index: int) -> Stored:
        return read_stored(self.items[index].photo, self.items[index].page)

    def photo_size(self, index: int) -> Size:
        return upright_size(self.items[index].photo)

    def encoded_photo(self, index: int) -> bytes:
        """The photo's file, if it has one to itself."""
        item = self.items[index]
        return read_bytes(item.photo) if item.page is None else b""

    @abc.abstractmethod
    def own_table(self, stuff: Collection[str]) -> DatasetInfo:
        """The table for a config that states none. `stuff`, if any, names all stuff classes."""

    @abc.abstractmethod
    def segmentation(self, index: int, classes: ClassMap) -> Segmentation: ...

    def tracks(self, segment_ids: np.ndarray) -> np.ndarray | None:
        """In video, each segment's track."""
        return None

    def listed(self, index: int) -> np.ndarray:
        """The category id of each of an item's segments, as far as is known without its pixels."""
        return np.zeros(0, np.int64)

    def most_instances(self) -> int:
        """Of one category in one image, as far as is known."""
        lists = (self.listed(index) for index in range(len(self.items)))
        crowded = (np.unique(ids, return_counts=True)[1].max() for ids in lists if len(ids) > 99)
        return int(max(crowded, default=99))


@contextlib.contextmanager
def parsing(path: str, title: str, *faults: type[Exception]) -> Iterator[None]:
    """Turns whatever a wrongly shaped file raises into a message."""
    faults += (ArithmeticError, AttributeError, IndexError, RecursionError, TypeError, ValueError)
    try:
        yield
    except UserError as error:
        raise type(error)(str(error) if path in str(error) else f"{path}: {error}") from None
    except KeyError as error:
        raise DataError(f"{path} is not {title}: an entry lacks {error}.") from None
    except faults as error:
        raise DataError(f"{path} is not {title}: {' '.join(str(error).split())[:200]}.") from None


def with_stuff(categories: Sequence[Category], stuff: Collection[str]) -> list[Category]:
    """Makes the named categories stuff, and all others things."""
    return [category._replace(is_thing=category.name not in stuff) for category in categories]


def flag_shared_photos(items: Sequence[Item], path: str) -> list[Item]:
    """Names that differ must not have been taken for one file."""
    names = collections.defaultdict(set)
    for item in items:
        names[item.photo].add(item.name)

    def flagged(item: Item) -> Item:
        if item.fault or len(names[item.photo]) == 1:
            return item
        first, second, *_ = sorted(names[item.photo])
        return item._replace(
            fault=f"{path}: {first} and {second} both lead to {item.photo}. Restore their folders."
        )

    return [flagged(item) for item in items]
