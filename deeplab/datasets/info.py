"""What a dataset's labels mean."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from deeplab.errors import DataError

BACKGROUND = "background"
"""A stuff class of this name takes the pixels that no polygon or brush mask covers."""


def is_background(name: str) -> bool:
    """In any of the ways that tools spell it."""
    return name.strip("_").lower() == BACKGROUND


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

    @classmethod
    def of(cls, categories: Sequence[Category], most_instances: int = 0) -> Self:
        """With an ignore label past the table, and a divisor that has room for the instances."""
        divisor = max(1000, 10 ** len(str(most_instances)))
        return cls(tuple(categories), max(255, len(categories)), divisor)

    def joined(self, other: "DatasetInfo") -> "DatasetInfo":
        """With those classes of `other` whose names are new, under their own ids where free."""
        rows, names = list(self.categories), {category.name for category in self.categories}
        for category in (row for row in other.categories if row.name not in names):
            ids = [row.id for row in rows]
            rows.append(category._replace(id=max(ids) + 1) if category.id in ids else category)
        divisor = max(self.label_divisor, other.label_divisor)
        if (len(rows), divisor) == (self.num_classes, self.label_divisor):
            return self
        return DatasetInfo(tuple(rows), max(255, len(rows)), divisor)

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

    @property
    def scored_classes(self) -> list[int]:
        """All but void."""
        return [n for n in range(self.num_classes) if n != self.ignore_label]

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

    def require_room(self, instance_classes: np.ndarray) -> None:
        """Refuses an image whose instances, given by their classes, a label cannot number."""
        counts = np.bincount(instance_classes, minlength=1)
        if counts.max() >= self.label_divisor:
            raise DataError(
                f"it has {counts.max()} instances of {self.categories[counts.argmax()].name!r}. "
                f"Set panoptic_label_divisor, now {self.label_divisor}, above that."
            )

    def class_differences(self, other: "DatasetInfo") -> list[str]:
        """Where a class means one thing in this table ("there") and another in `other`."""
        meanings = (
            [f"{c.name!r} ({'thing' if c.is_thing else 'stuff'})" for c in info.categories]
            for info in (self, other)
        )
        pairs = enumerate(itertools.zip_longest(*meanings, fillvalue="absent"))
        return [f"class {n}: {a} there, {b} here" for n, (a, b) in pairs if a != b]

    def differences(self, other: "DatasetInfo") -> list[str]:
        """Also where labels are encoded differently."""
        settings = {
            "ignore_label": (self.ignore_label, other.ignore_label),
            "panoptic_label_divisor": (self.label_divisor, other.label_divisor),
        }
        changes = [f"{name}: {a} there, {b} here" for name, (a, b) in settings.items() if a != b]
        return self.class_differences(other) + changes
