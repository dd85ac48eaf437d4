"""From the dataset flags of `init` and `convert` to `DatasetOptions`."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Self

from absl import flags

from deeplab.config.splits import open_files
from deeplab.datasets.builtin import BUILTIN_DATASETS
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.layout import find_annotations
from deeplab.datasets.source import Source
from deeplab.errors import ConfigError, suggest
from deeplab.protos.dataset_pb2 import DatasetOptions


@dataclasses.dataclass(frozen=True)
class DatasetFlags:
    stuff: Sequence[str] = ()
    images: str = ""
    masks: str = ""
    classes: str = ""

    @classmethod
    def parse(cls, values: flags.FlagValues) -> Self:
        if values.classes and values.classes not in BUILTIN_DATASETS:
            hint = suggest(values.classes, BUILTIN_DATASETS)
            raise ConfigError(f"--classes: {values.classes!r} is not a built-in table. {hint}")
        if values.classes and values.stuff:
            raise ConfigError("--stuff has no effect with --classes. Remove one.")
        stuff = list(filter(None, values.stuff))
        return cls(stuff, values.images, values.masks or "", values.classes)

    def options(self, path: str, split: str) -> DatasetOptions:
        """Its paths are absolute, so that a config works from any folder."""
        return DatasetOptions(
            dataset=self.classes or None,
            file_pattern=[find_annotations(_anchored(path), split)],
            image_dir=_anchored(self.images) if self.images else None,
            mask_kind=self.masks or None,
        )

    def open(self, options: DatasetOptions, known: DatasetInfo | None = None) -> Source:
        source = open_files(options, "train", known=known, stuff=self.stuff)
        source.require_no_known_fault()
        return source


def _anchored(path: str) -> str:
    return path if "://" in path else os.path.abspath(os.path.expanduser(path))
