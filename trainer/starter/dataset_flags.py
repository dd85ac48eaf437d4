"""From the dataset flags of `init` and `convert` to `DatasetOptions`."""

import csv
import dataclasses
import os
from collections.abc import Sequence
from typing import Self

from absl import flags

from deeplab.datasets.builtin import BUILTIN_DATASETS
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.layout import find_annotations, has_own_split
from deeplab.datasets.source import Source
from deeplab.datasets.splits import open_files, record_classes
from deeplab.errors import ConfigError, suggest
from deeplab.io.archives import unpacked
from deeplab.protos.dataset_pb2 import DatasetOptions


@dataclasses.dataclass(frozen=True)
class DatasetFlags:
    stuff: Sequence[str] = ()
    images: str = ""
    masks: str = ""
    classes: str = ""
    class_attribute: str = ""

    @classmethod
    def parse(cls, values: flags.FlagValues) -> Self:
        if values.classes and values.classes not in BUILTIN_DATASETS:
            hint = suggest(values.classes, BUILTIN_DATASETS)
            raise ConfigError(f"--classes: {values.classes!r} is not a built-in table. {hint}")
        if values.classes and values.stuff:
            raise ConfigError("--stuff has no effect with --classes. Remove one.")
        stuff = listed_names(values.stuff)
        return cls(stuff, values.images, values.masks or "", values.classes, values.class_attribute)

    def options(self, paths: Sequence[str], split: str) -> DatasetOptions:
        """Its paths are absolute, so that a config works from any folder."""
        return DatasetOptions(
            dataset=self.classes or None,
            file_pattern=dict.fromkeys(_located(anchored(p), split) for p in paths),
            image_dir=anchored(self.images) if self.images else None,
            mask_kind=self.masks or None,
            class_attribute=self.class_attribute or None,
        )

    def open(self, options: DatasetOptions, split: str, known: DatasetInfo | None = None) -> Source:
        source = open_files(options, split, known=known, stuff=self.stuff)
        source.require_no_known_fault()
        return source

    def open_to_score(self, paths: Sequence[str], known: DatasetInfo) -> Source:
        """Of a dataset that is divided: its test split, or else its validation split."""
        split = "test" if all(has_own_split(anchored(path), "test") for path in paths) else "val"
        options = self.options(paths, split)
        record_classes(options, known)  # As in a config, they overrule what the files call things.
        return open_files(options, split)


def listed_names(texts: Sequence[str]) -> list[str]:
    """Of a flag that may repeat, and has commas between its names."""
    return [name.strip() for row in csv.reader(texts) for name in row if name.strip()]


def _located(path: str, split: str) -> str:
    """An archive stays as it is named, since the cache that it is unpacked in may be emptied."""
    return path if unpacked(path) != path else find_annotations(path, split)


def anchored(path: str) -> str:
    return path if "://" in path else os.path.abspath(os.path.expanduser(path))
