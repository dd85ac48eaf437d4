"""Frames with their neighbours and their depth."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from deeplab.datasets.source import Example, Source, Subset, sequences_of
from deeplab.errors import DataError

PREVIOUS, NEXT = -1, 1


class Clips(Subset):
    """A split for a video model. The first or last frame of a sequence is its own neighbour."""

    def __init__(self, whole: Source, *, direction: int, depth: bool) -> None:
        """A `direction` of 0 is for evaluation, which meets the neighbours in their turn."""
        super().__init__(whole, range(len(whole)))
        if not whole.is_video:
            raise DataError(
                f"{whole.place(0)} is not a frame of a video, and this model needs sequences. "
                "docs/video.md lists the layouts."
            )
        if depth and not whole.has_depth:
            raise DataError(f"{whole.place(0)} has no depth. Remove the depth head and its loss.")
        self._direction, self.has_depth = direction, depth
        self.has_neighbours = bool(direction)
        self._neighbours: dict[int, int] = {}
        self._gaps: Mapping[int, str] = {}
        if not any(
            whole.stored_neighbour(0, way) for way in {direction or PREVIOUS, direction or NEXT}
        ):
            sequences = sequences_of(whole)
            self._gaps = find_gaps(whole, sequences)
            for indices in sequences:
                self._neighbours |= itertools.pairwise(indices[:: direction or 1])

    def __getitem__(self, index: int) -> Example:
        if fault := self.fault(index):
            raise DataError(fault)
        return super().__getitem__(index)

    def fault(self, index: int) -> str:
        depth_fault = self.depth_fault(index) if self.has_depth else ""
        return super().fault(index) or self._gaps.get(index, "") or depth_fault

    def clip(self, index: int) -> Sequence[np.ndarray]:
        _, image, label = own = self[index]
        depth = [read_depth(self, index, label.shape)] if self.has_depth else []
        if not self._direction:
            return image, label
        if index in self._neighbours:
            other = self._whole[self._neighbours[index]]
        else:
            other = self.stored_neighbour(index, self._direction) or own
        if other.label.shape != label.shape:
            raise DataError(
                f"{self.place(index)} is {label.shape[0]} x {label.shape[1]}, but its neighbour "
                f"{other.name} is not. Give all frames of a sequence one size."
            )
        return image, label, other.image, other.label, *depth


def read_depth(source: Source, index: int, size: tuple[int, ...]) -> np.ndarray:
    if (depth := source.depth(index)).shape != size:
        raise DataError(
            f"The depth of {source.place(index)} is {list(depth.shape)}, and the photo is "
            f"{list(size)}. Store it in one 16-bit channel, at the photo's size."
        )
    return depth


def find_gaps(source: Source, sequences: Sequence[Sequence[int]]) -> dict[int, str]:
    """A message for each frame that does not follow on from the one before it."""
    pairs = [pair for indices in sequences for pair in itertools.pairwise(indices)]
    numbers = [(source.frame(a).number, source.frame(b).number) for a, b in pairs]
    return {
        pairs[n][1]: f"Sequence {source.frame(pairs[n][1]).sequence}: {problem}, between "
        f"{source.place(pairs[n][0])} and {source.place(pairs[n][1])}. Restore the sequence, or "
        "make two of it."
        for n, problem in irregular_steps(numbers).items()
    }


def irregular_steps(steps: Sequence[tuple[int, int]]) -> dict[int, str]:
    """What is wrong with each step from one frame number to another that is not the usual one.

    The usual step is the shortest, as some sets label only every fifth frame.
    """
    usual = min((after - before for before, after in steps if after > before), default=1)
    return {
        n: f"frame {before + usual} is missing" if after > before else f"frame {after} occurs twice"
        for n, (before, after) in enumerate(steps)
        if after - before != usual
    }
