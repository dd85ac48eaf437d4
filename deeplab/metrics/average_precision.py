"""COCO mask AP of the instances in panoptic predictions."""

import contextlib
import io
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from deeplab.datasets.info import DatasetInfo
from deeplab.metrics.overlap import Overlap

FIGURES = (
    *("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large"),
    *("ar1", "ar10", "ar100", "ar_small", "ar_medium", "ar_large"),
)


class AveragePrecision:
    """Keeps areas, scores and IoUs, not masks: the overlap table already has what COCO needs."""

    def __init__(self, info: DatasetInfo) -> None:
        self.info = info
        self._images: list[int] = []
        self._truths: list[dict[str, Any]] = []
        self._detections: list[dict[str, Any]] = []
        self._ious: dict[tuple[int, int], np.ndarray] = {}  # (image, class): [detection, truth]

    def update(self, overlap: Overlap, scores: np.ndarray, image: int) -> None:
        """`scores` is the confidence in each predicted segment. Ties rank by `image`."""
        truth, prediction, shared, truth_area, prediction_area, _ = overlap
        self._images.append(image)
        union = truth_area[:, None] + prediction_area - shared
        ious = shared / np.where(truth.crowd[:, None], prediction_area, union)
        for number in np.union1d(truth.classes, prediction.classes).tolist():
            if not self.info.is_thing[number]:
                continue
            rows = np.flatnonzero(truth.classes == number)
            columns = np.flatnonzero(prediction.classes == number)
            columns = columns[np.argsort(-scores[columns], kind="stable")][:100]  # COCO's limit.
            self._ious[image, number] = ious[np.ix_(rows, columns)].T
            key = {"image_id": image, "category_id": number}
            self._truths += [
                {**key, "area": truth_area[n], "iscrowd": int(truth.crowd[n])} for n in rows
            ]
            self._detections += [
                {**key, "area": prediction_area[n], "score": scores[n]} for n in columns
            ]

    def result(self) -> dict[str, float | None]:
        """The twelve COCO figures; None where no true instance is of that size."""
        if not self._truths:
            return dict.fromkeys(FIGURES)
        with contextlib.redirect_stdout(io.StringIO()):
            # "bbox" only keeps COCOeval from looking for masks: it is handed the mask IoUs.
            coco = COCOeval(self._index(self._truths), self._index(self._detections), "bbox")
            coco.computeIoU = lambda image, number: self._ious.get((image, number), [])
            coco.evaluate()
            coco.accumulate()
            coco.summarize()
        values = (float(value) if value >= 0 else None for value in coco.stats)
        return dict(zip(FIGURES, values, strict=True))

    def _index(self, instances: list[dict[str, Any]]) -> COCO:
        coco = COCO()
        coco.dataset = {
            "images": [{"id": image} for image in self._images],
            "categories": [{"id": number} for number in self.info.thing_classes],
            "annotations": [{"id": n, **row} for n, row in enumerate(instances, start=1)],
        }
        coco.createIndex()
        return coco
