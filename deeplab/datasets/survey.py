"""Sizes of images and segments, measured on a sample of a split."""

import dataclasses
from typing import Self

import numpy as np

from deeplab.datasets.rle import find_runs
from deeplab.datasets.source import Source
from deeplab.io.parallel import map_in_order

_SAMPLE = 200
_FINEST = 200  # Samples along the longer side.


@dataclasses.dataclass(frozen=True)
class Survey:
    """A segment's *side* is the root of its area, as a share of its image's longer side."""

    images: int  # In the whole split.
    sizes: np.ndarray  # [N, 2] (height, width)
    thing_sides: np.ndarray
    stuff_sides: np.ndarray
    most_things: int  # In one image.
    touching_share: float = 0.0  # Of the things, those that touch another of their class.

    @classmethod
    def of(cls, source: Source) -> Self:
        def measure(index: int) -> tuple[tuple[int, ...], np.ndarray, np.ndarray, int]:
            label = source[index].label
            (values,), lengths = find_runs(label)
            labels, rows = np.unique(values, return_inverse=True)
            sides = np.sqrt(np.bincount(rows, lengths)) / max(label.shape)
            classes, instances = np.divmod(labels, source.info.label_divisor)
            is_stuff = np.isin(classes, source.info.stuff_classes)
            return (
                label.shape,
                sides[instances > 0],
                sides[is_stuff],
                _count_touching(label, source.info.label_divisor),
            )

        sample = np.random.default_rng(0).permutation(len(source))[:_SAMPLE].tolist()
        sizes, things, stuff, touching = zip(*map_in_order(measure, sample), strict=True)
        most_things = max(map(len, things))
        share = sum(touching) / max(sum(map(len, things)), 1)
        return cls(
            len(source), np.array(sizes), np.hstack(things), np.hstack(stuff), most_things, share
        )


def _count_touching(label: np.ndarray, divisor: int) -> int:
    """A gap that a network's input would not show does not count."""
    step = max(max(label.shape) // _FINEST, 1)
    label, found = label[::step, ::step], set[int]()
    for first, second in ((label[1:], label[:-1]), (label[:, 1:], label[:, :-1])):
        pairs = np.stack([first[differs := first != second], second[differs]])
        classes, instances = np.divmod(pairs, divisor)
        found.update(np.unique(pairs[:, (classes[0] == classes[1]) & instances.all(axis=0)]))
    return len(found)
