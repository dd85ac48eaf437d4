"""Sizes of images and segments, measured on a sample of a split."""

import dataclasses
from typing import Self

import numpy as np

from deeplab.datasets.rle import find_runs
from deeplab.datasets.source import Source
from deeplab.io.parallel import map_in_order

_SAMPLE = 200


@dataclasses.dataclass(frozen=True)
class Survey:
    """A segment's *side* is the root of its area, as a share of its image's longer side."""

    images: int  # In the whole split.
    sizes: np.ndarray  # [N, 2] (height, width)
    thing_sides: np.ndarray
    stuff_sides: np.ndarray
    most_things: int  # In one image.

    @classmethod
    def of(cls, source: Source) -> Self:
        def measure(index: int) -> tuple[tuple[int, ...], np.ndarray, np.ndarray]:
            label = source[index].label
            (values,), lengths = find_runs(label)
            labels, rows = np.unique(values, return_inverse=True)
            sides = np.sqrt(np.bincount(rows, lengths)) / max(label.shape)
            classes, instances = np.divmod(labels, source.info.label_divisor)
            is_stuff = np.isin(classes, source.info.stuff_classes)
            return label.shape, sides[instances > 0], sides[is_stuff]

        sample = np.random.default_rng(0).permutation(len(source))[:_SAMPLE].tolist()
        sizes, things, stuff = zip(*map_in_order(measure, sample), strict=True)
        most_things = max(map(len, things))
        return cls(len(source), np.array(sizes), np.hstack(things), np.hstack(stuff), most_things)
