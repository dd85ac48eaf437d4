"""What a load did and did not do."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable

from deeplab.errors import some_of
from deeplab.weights.pretrained_config import PretrainedConfig
from deeplab.weights.tensor_file import Shape


@dataclasses.dataclass
class LoadReport:
    source: str
    loaded: list[str] = dataclasses.field(default_factory=list)
    missing: list[str] = dataclasses.field(default_factory=list)  # In the model alone.
    fresh: list[str] = dataclasses.field(default_factory=list)  # Of those, never pretrained.
    unused: list[str] = dataclasses.field(default_factory=list)  # In the file alone.
    skipped: list[str] = dataclasses.field(default_factory=list)  # In the file, and not weights.
    # key: (the shape in the file, the shape in the model)
    mismatched: dict[str, tuple[Shape, Shape]] = dataclasses.field(default_factory=dict)
    adapted: dict[str, str] = dataclasses.field(default_factory=dict)  # How, for some of `loaded`.
    class_layers: list[str] = dataclasses.field(default_factory=list)  # Of the model.
    conventions: PretrainedConfig | None = None
    thresholds: bytes | None = None  # Of a trained model, as its checkpoint has them.

    @property
    def not_loaded(self) -> list[str]:
        return [*self.missing, *self.mismatched]

    def in_full(self) -> str:
        """Every name, one to a line."""
        return self.describe(limit=None) + "\n"

    def describe(self, limit: int | None = 3) -> str:
        """The counts, then up to `limit` names of each kind for each module."""
        total = len(self.loaded) + len(self.not_loaded)
        lines = [f"{len(self.loaded)} of {total} variables loaded from {self.source}"]
        lines += [f"  {note}" for note in sorted(set(self.adapted.values()))]
        shapes = {
            key: f"{key} {list(stored)} in the file, {list(wanted)} here"
            for key, (stored, wanted) in self.mismatched.items()
        }
        class_layers = [key for key in shapes if key in self.class_layers]
        sections = {
            "class layers of another size, which start fresh": [shapes[k] for k in class_layers],
            "of another shape": [shapes[key] for key in shapes if key not in class_layers],
            "that no pretrained weights have, which start fresh": self.fresh,
            "missing from the file": [key for key in self.missing if key not in self.fresh],
            "unused in the file": self.unused,
        }
        for title, entries in sections.items():
            if entries:
                lines.append(f"  {len(entries)} {title}:")
                groups = _by_module(entries)
                rows = [some_of(g, limit) for g in groups] if limit else itertools.chain(*groups)
                lines += [f"    {row}" for row in rows]
        if self.skipped:
            count = len(self.skipped)
            lines.append(f"  {count} skipped on purpose: {some_of(self.skipped, limit or count)}")
        if self.conventions:
            lines.append(f"  They run with {self.conventions}.")
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.describe()


def _by_module(entries: Iterable[str]) -> list[list[str]]:
    groups = collections.defaultdict(list)
    for entry in sorted(entries):
        groups[entry.replace(".", "/").partition("/")[0]].append(entry)
    return list(groups.values())
