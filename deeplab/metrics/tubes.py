"""Scores of segments that last through a video, from counts of the pixels that they share.

Memory follows the number of tracks, whatever the number of frames and pixels.
"""

import collections
import math
from typing import NamedTuple

import numpy as np

from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.segmentation import Segmentation
from deeplab.metrics.overlap import Overlap
from deeplab.metrics.panoptic_quality import PanopticQuality


class Tube(NamedTuple):
    """A segment's identity throughout its sequence."""

    category: int
    track: int
    crowd: bool = False


VOID = Tube(-1, 0)

Shared = collections.Counter[tuple[Tube, Tube]]
"""Pixels by true and predicted tube."""


def count_shared(overlap: Overlap, tracks: np.ndarray) -> Shared:
    """`tracks` numbers the predicted segments. True ones must keep their ids between frames."""
    truth, prediction = overlap.truth, overlap.prediction
    true = [*map(Tube, truth.classes.tolist(), truth.ids.tolist(), truth.crowd.tolist()), VOID]
    predicted = [*map(Tube, prediction.classes.tolist(), tracks.tolist()), VOID]
    table = np.zeros((len(true), len(predicted)), np.int64)
    table[:-1, :-1], table[-1, :-1] = overlap.shared, overlap.on_void
    table[:-1, -1] = overlap.truth_area - overlap.shared.sum(axis=1)
    counts: Shared = collections.Counter()
    for row, column in np.argwhere(table):
        counts[true[row], predicted[column]] += int(table[row, column])
    return counts


class TrackingQuality:
    """STQ (arXiv:2102.11859): the geometric mean of association quality and class IoU."""

    def __init__(self, info: DatasetInfo) -> None:
        self._info = info
        self._sequences: dict[str, Shared] = collections.defaultdict(collections.Counter)

    def update(self, sequence: str, shared: Shared) -> None:
        self._sequences[sequence].update(shared)

    def result(self) -> dict[str, float | None]:
        scores = [score for shared in self._sequences.values() for score in self._associate(shared)]
        aq, iou = sum(scores) / len(scores) if scores else None, self._class_iou()
        stq = None if aq is None or iou is None else math.sqrt(aq * iou)
        return {"stq": stq, "aq": aq, "stq_iou": iou}

    def _associate(self, shared: Shared) -> list[float]:
        """For each true track, the mean over its pixels of the IoU with the track found there."""
        sizes: list[collections.Counter[Tube]] = [collections.Counter(), collections.Counter()]
        for pair, pixels in shared.items():
            for size, tube in zip(sizes, pair, strict=True):
                if tube != VOID and self._info.is_thing[tube.category] and not pair[0].crowd:
                    size[tube] += pixels
        true_sizes, predicted_sizes = sizes
        scores = dict.fromkeys(true_sizes, 0.0)
        for (true, predicted), pixels in shared.items():
            if true in true_sizes and predicted in predicted_sizes:
                union = true_sizes[true] + predicted_sizes[predicted] - pixels
                scores[true] += pixels / union * pixels / true_sizes[true]
        return list(scores.values())

    def _class_iou(self) -> float | None:
        """As in the official scorer, void counts as a class once it is predicted on a label."""
        confusion = np.zeros([self._info.num_classes + 1] * 2)
        for shared in self._sequences.values():
            for (true, predicted), pixels in shared.items():
                confusion[true.category, predicted.category] += pixels * (true != VOID)
        union = confusion.sum(axis=0) + confusion.sum(axis=1) - confusion.diagonal()
        return (
            float(np.mean(confusion.diagonal()[union > 0] / union[union > 0]))
            if union.any()
            else None
        )


class VideoPanopticQuality:
    """VPQ (arXiv:2006.11339) over every two consecutive frames, or over a sequence's only one."""

    def __init__(self, info: DatasetInfo) -> None:
        self._quality = PanopticQuality(info)
        self._last: dict[str, Shared] = {}
        self._only: dict[str, Shared] = {}

    def update(self, sequence: str, shared: Shared) -> None:
        """Each sequence's frames must come in order."""
        if sequence in self._last:
            self._quality.update(_as_overlap(self._last[sequence] + shared))
            self._only.pop(sequence, None)
        else:
            self._only[sequence] = shared
        self._last[sequence] = shared

    def result(self) -> dict[str, float | None]:
        """Call it after the last frame."""
        while self._only:
            self._quality.update(_as_overlap(self._only.popitem()[1]))
        return {f"v{key}": v for key, v in self._quality.result().items() if key.startswith("pq")}


def _as_overlap(shared: Shared) -> Overlap:
    sides = [sorted({pair[side] for pair in shared} - {VOID}) for side in (0, 1)]
    rows, columns = ({tube: n for n, tube in enumerate([*tubes, VOID])} for tubes in sides)
    table = np.zeros((len(rows), len(columns)))
    for (true, predicted), pixels in shared.items():
        table[rows[true], columns[predicted]] = pixels

    def segments(tubes: list[Tube]) -> Segmentation:
        classes, tracks, crowd = np.array(tubes, np.int64).reshape(-1, 3).T
        return Segmentation(np.zeros((0, 0)), tracks, classes, crowd.astype(bool))

    return Overlap.of_table(segments(sides[0]), segments(sides[1]), table)
