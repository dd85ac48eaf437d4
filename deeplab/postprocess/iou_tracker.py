"""Follows the things of any single-image model by how much their masks overlap."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import scipy
from pycocotools import mask as rle

from deeplab.datasets.segmentation import Segmentation


class _Track(NamedTuple):
    number: int
    category: int
    mask: dict[str, Any]  # The last one seen, as run lengths.
    missed: int = 0


class IouState(NamedTuple):
    tracks: tuple[_Track, ...] = ()
    next_number: int = 1


@dataclasses.dataclass(frozen=True)
class IouTracker:
    threshold: float = 0.3
    patience: int = 10  # Frames for which a track may go unseen.

    def __call__(
        self, frame: Segmentation, is_thing: np.ndarray, state: IouState
    ) -> tuple[np.ndarray, IouState]:
        """Each segment's track, or 0 where it is not `is_thing`; and the next frame's state."""
        rows, old = np.flatnonzero(is_thing), state.tracks
        # Transposed, the masks are in the column order that the library wants, without a copy.
        masks = [rle.encode((frame.pixels == frame.ids[row]).view(np.uint8).T) for row in rows]
        ious = np.reshape(
            rle.iou(masks, [t.mask for t in old], [0] * len(old)), (len(rows), len(old))
        )
        same_class = frame.classes[rows, None] == np.array([track.category for track in old])
        ious = np.where(same_class & (ious > self.threshold), ious, 0)
        pairs = zip(*scipy.optimize.linear_sum_assignment(ious, maximize=True), strict=True)
        matches = {row: column for row, column in pairs if ious[row, column]}

        numbers, tracks, next_number = np.zeros(len(frame.ids), np.int64), [], state.next_number
        for n, (row, mask) in enumerate(zip(rows, masks, strict=True)):
            numbers[row] = old[matches[n]].number if n in matches else next_number
            next_number += n not in matches
            tracks.append(_Track(int(numbers[row]), int(frame.classes[row]), mask))
        unseen = (track for n, track in enumerate(old) if n not in matches.values())
        tracks += [t._replace(missed=t.missed + 1) for t in unseen if t.missed < self.patience]
        return numbers, IouState(tuple(tracks), next_number)
