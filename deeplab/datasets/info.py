"""What a dataset's labels mean."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np


class Category(NamedTuple):
    """One row of a class table."""

    id: int  # The dataset's own number, used in annotation files and predictions.
    name: str
    is_thing: bool


@dataclasses.dataclass(frozen=True)
class DatasetInfo:
    """A class table. A *class* is a position in `categories`, and a channel of the logits.

    `ignore_label` is the class of unlabelled pixels. It lies past the table, except in datasets
    such as COCO that give it a row.
    """

    categories: tuple[Category, ...]
    ignore_label: int = 255
    label_divisor: int = 1000
    name: str = ""  # Set for built-in tables.

    @property
    def num_classes(self) -> int:
        return len(self.categories)

    @property
    def void_label(self) -> int:
        return self.ignore_label * self.label_divisor

    @property
    def thing_classes(self) -> list[int]:
        return [n for n, category in enumerate(self.categories) if category.is_thing]

    @property
    def stuff_classes(self) -> list[int]:
        stuff = (n for n, category in enumerate(self.categories) if not category.is_thing)
        return [n for n in stuff if n != self.ignore_label]

    @functools.cached_property
    def is_thing(self) -> np.ndarray:
        """A bool look-up table by class, which also covers the ignore label."""
        table = np.zeros(max(self.num_classes, self.ignore_label + 1), bool)
        table[self.thing_classes] = True
        return table

    @functools.cached_property
    def category_ids(self) -> np.ndarray:
        """The dataset's id of each class. Void gets an id that no category has."""
        ids = [category.id for category in self.categories]
        void = next(n for n in (0, self.ignore_label, max(ids) + 1) if n not in ids)
        return np.array(ids + [void] * (len(self.is_thing) - len(ids)))


def default_ignore_label(num_classes: int) -> int:
    return max(255, num_classes)
