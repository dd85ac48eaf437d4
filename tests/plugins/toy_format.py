"""A format from another package: lines of a square photo, its side, and its horizon's row."""

import numpy as np

from deeplab.datasets.formats.base import Annotations, Item
from deeplab.datasets.info import Category, DatasetInfo
from deeplab.datasets.segmentation import Segmentation
from deeplab.io.files import read_bytes
from deeplab.io.folders import parent_of


class Horizons(Annotations):
    title = "horizons"
    declared = (Category(1, "sky", False), Category(2, "land", False))

    @classmethod
    def claim(cls, candidate):
        return cls(candidate.path) if candidate.path.endswith(".horizons") else None

    def __init__(self, path):
        super().__init__(path)
        self._rows = [line.split() for line in read_bytes(path).decode().splitlines()]
        self.items = [Item(name, name, f"{parent_of(path)}/{name}") for name, *_ in self._rows]

    def own_table(self, stuff):
        return DatasetInfo.of(self.declared)

    def segmentation(self, index, classes):
        side, horizon = map(int, self._rows[index][1:])
        pixels, ids = 1 + (np.mgrid[:side, :side][0] >= horizon), np.array([1, 2])
        return Segmentation(pixels, ids, classes(ids, self.path), np.zeros(2, bool))
