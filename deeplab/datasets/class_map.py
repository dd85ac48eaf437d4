"""From the category ids of one file to the classes of a table."""

from collections.abc import Sequence

import numpy as np

from deeplab.datasets.info import Category, DatasetInfo, is_background
from deeplab.errors import DataError, some_of


class ClassMap:
    """Goes by name where the file has names, as two exports may number differently."""

    def __init__(self, declared: Sequence[Category], info: DatasetInfo) -> None:
        self.info = info
        self._names = {category.id: category.name for category in declared}
        known = {n: c for n, c in enumerate(info.categories) if n != info.ignore_label}
        by_id = {category.id: number for number, category in known.items()}
        by_name: dict[str, list[int]] = {}
        for number, category in known.items():
            by_name.setdefault(category.name, []).append(number)

        rests = [n for n, c in known.items() if is_background(c.name) and not c.is_thing]
        # Public tables are spelt in many ways, so their ids count too.
        self.numbers = dict(by_id) if info.name or not declared else {}
        for category in declared:
            namesakes = by_name.get(category.name, rests if is_background(category.name) else [])
            if by_id.get(category.id) in namesakes:
                self.numbers[category.id] = by_id[category.id]
            elif len(namesakes) == 1:
                self.numbers[category.id] = namesakes[0]
        self.background = rests[0] if rests else None

    def __call__(self, category_ids: np.ndarray, where: str) -> np.ndarray:
        ids = category_ids.tolist()
        if unknown := sorted(set(ids) - self.numbers.keys()):
            which = (f"{n} ({self._names[n]!r})" if n in self._names else n for n in unknown)
            table = some_of(f"{c.id} ({c.name!r})" for c in self.info.categories)
            raise DataError(
                f"{where} uses category {some_of(which)}, which is not in the class table: "
                f"{table}. Correct it, or give every split and the config that category."
            )
        return np.array([self.numbers[n] for n in ids], np.int64)
