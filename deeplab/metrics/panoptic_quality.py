"""Panoptic quality (arXiv:1801.00868), with the void and crowd rules of COCO's official scorer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deeplab.datasets.info import DatasetInfo
from deeplab.metrics.overlap import Overlap


class Quality(NamedTuple):
    """Means over the classes that were in the truth or predicted; None if there were none."""

    pq: float | None
    sq: float | None
    rq: float | None
    classes: int


class PanopticQuality:
    def __init__(self, info: DatasetInfo) -> None:
        self.info = info
        self.iou_sum = np.zeros(info.num_classes)
        self.true_positives = np.zeros(info.num_classes, np.int64)
        self.false_positives = np.zeros(info.num_classes, np.int64)
        self.false_negatives = np.zeros(info.num_classes, np.int64)

    def update(self, overlap: Overlap) -> None:
        truth, prediction, shared, truth_area, prediction_area, on_void = overlap
        same_class = truth.classes[:, None] == prediction.classes
        union = truth_area[:, None] + prediction_area - shared - on_void
        matches = same_class & ~truth.crowd[:, None] & (2 * shared > union)
        rows, columns = np.nonzero(matches)
        np.add.at(self.iou_sum, truth.classes[rows], shared[rows, columns] / union[rows, columns])
        np.add.at(self.true_positives, truth.classes[rows], 1)
        np.add.at(self.false_negatives, truth.classes[~matches.any(axis=1) & ~truth.crowd], 1)

        # An unmatched prediction is excused if most of it lies on void or on its class's crowd.
        # Of several crowds of a class, the official scorer heeds only the last one listed.
        crowds = list({truth.classes[row]: row for row in np.flatnonzero(truth.crowd)}.values())
        excused = 2 * (on_void + (shared * same_class)[crowds].sum(axis=0)) > prediction_area
        np.add.at(self.false_positives, prediction.classes[~matches.any(axis=0) & ~excused], 1)

    def quality(self, classes: Sequence[int]) -> Quality:
        weight = self.true_positives + (self.false_positives + self.false_negatives) / 2
        scored = [number for number in classes if weight[number] > 0]
        if not scored:
            return Quality(None, None, None, 0)
        hits, iou, weight = self.true_positives[scored], self.iou_sum[scored], weight[scored]
        pq, sq, rq = iou / weight, iou / np.maximum(hits, 1), hits / weight
        return Quality(float(pq.mean()), float(sq.mean()), float(rq.mean()), len(scored))

    def groups(self) -> dict[str, Quality]:
        things, stuff = self.info.thing_classes, self.info.stuff_classes
        members = {"all": things + stuff, "things": things, "stuff": stuff}
        return {name: self.quality(classes) for name, classes in members.items()}

    def result(self) -> dict[str, float | None]:
        """pq, sq and rq, and each with the suffixes _things and _stuff."""
        return {
            key + ("" if group == "all" else f"_{group}"): getattr(quality, key)
            for group, quality in self.groups().items()
            for key in ("pq", "sq", "rq")
        }
