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
        truth, prediction, matches = overlap.truth, overlap.prediction, overlap.matches()
        classes = truth.classes[np.nonzero(matches)[0]]
        np.add.at(self.iou_sum, classes, overlap.shared[matches] / overlap.unions()[matches])
        np.add.at(self.true_positives, classes, 1)
        np.add.at(self.false_negatives, truth.classes[~matches.any(axis=1) & ~truth.crowd], 1)
        _, is_invented = overlap.verdicts()
        np.add.at(self.false_positives, prediction.classes[is_invented], 1)

    @property
    def weights(self) -> np.ndarray:
        """What each class's sum of IoUs is divided by."""
        return self.true_positives + (self.false_positives + self.false_negatives) / 2

    def quality(self, classes: Sequence[int]) -> Quality:
        weight = self.weights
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
