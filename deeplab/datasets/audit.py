"""Reads every example of a split, and gathers its faults and its figures."""

import collections
import hashlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from deeplab.datasets.source import Source
from deeplab.errors import DataError, UserError
from deeplab.io.index import FileIndex
from deeplab.io.parallel import map_in_order


class _ImageFacts(NamedTuple):
    size: tuple[int, ...]
    digest: bytes
    histogram: np.ndarray  # [3, 256]
    classes: np.ndarray  # Of each segment, as are the next two.
    crowd: np.ndarray
    areas: np.ndarray


class Audit:
    """The counts are by class."""

    def __init__(self, source: Source, progress: Callable[[int], None] = lambda done: None) -> None:
        self.source = source
        self.faults = list(source.flaws)
        self.sound: list[int] = []  # The examples without a fault.
        self.sizes: collections.Counter[tuple[int, ...]] = collections.Counter()
        self.photos: dict[bytes | str, list[int]] = {}  # By pixels, and by Roboflow's original.
        for index, photo in enumerate(source.identify(FileIndex())):
            if photo.original:
                self.photos.setdefault(photo.original, []).append(index)
        self.images, self.segments, self.crowds, self.pixels = np.zeros(
            (4, source.info.num_classes), np.int64
        )
        self.most_things = 0
        self._histogram = np.zeros((3, 256), np.int64)
        for index, found in enumerate(map_in_order(self._inspect, range(len(source)))):
            if isinstance(found, DataError):
                # A frame's fault is its neighbour's too.
                self.faults += [n for n in str(found).splitlines() if n not in self.faults[-4:]]
            else:
                self._add(index, found)
            progress(index + 1)

    @property
    def all_pixels(self) -> int:
        return int(self._histogram[0].sum())

    def channel_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of red, green and blue, from 0 to 255."""
        shares, levels = self._histogram / self.all_pixels, np.arange(256)
        mean = shares @ levels
        return mean, np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1))

    def shared_with(self, other: "Audit") -> list[tuple[str, str]]:
        """The places of the photos that both splits hold, under whatever names."""
        pairs = {n: own[0] for key, own in self.photos.items() for n in other.photos.get(key, [])}
        return [(self.source.place(own), other.source.place(n)) for n, own in pairs.items()]

    def _inspect(self, index: int) -> _ImageFacts | DataError:
        try:
            _, image, label = self.source[index]
            truth = self.source.truth(index, label)
            if self.source.is_video:
                self.source.clip(index)
        except UserError as error:
            return DataError(str(error))  # Without the traceback, which holds the pixels.
        return _ImageFacts(
            label.shape,
            hashlib.sha256(np.ascontiguousarray(image).data).digest(),
            np.reshape(Image.fromarray(image[..., :3]).histogram(), (3, 256)),
            truth.classes,
            truth.crowd,
            truth.extents()[0],
        )

    def _add(self, index: int, found: _ImageFacts) -> None:
        self.sound.append(index)
        self.sizes[found.size] += 1
        self.photos.setdefault(found.digest, []).append(index)
        self._histogram += found.histogram
        self.images[np.unique(found.classes)] += 1
        np.add.at(self.segments, found.classes, ~found.crowd)
        np.add.at(self.crowds, found.classes, found.crowd)
        np.add.at(self.pixels, found.classes, found.areas)
        things = self.source.info.is_thing[found.classes] & ~found.crowd
        self.most_things = max(self.most_things, int(things.sum()))
