"""Mean intersection over union of semantic classes."""

import numpy as np

from deeplab.datasets.info import DatasetInfo
from deeplab.ops.runs import find_runs


class MeanIoU:
    def __init__(self, info: DatasetInfo) -> None:
        self.info = info
        self.confusion = np.zeros(
            (info.num_classes, info.num_classes), np.int64
        )  # [true, predicted]

    def update(self, truth: np.ndarray, prediction: np.ndarray) -> None:
        """Takes two [H, W] class maps. Void in the truth does not count."""
        (true, predicted), lengths = find_runs(truth, prediction)
        labelled = true != self.info.ignore_label
        np.add.at(self.confusion, (true[labelled], predicted[labelled]), lengths[labelled])

    def per_class(self) -> dict[int, float]:
        """The IoU of each class that was in the truth or predicted. Void is not a class."""
        shared = np.diag(self.confusion)
        union = self.confusion.sum(axis=0) + self.confusion.sum(axis=1) - shared
        scored = (n for n in np.flatnonzero(union).tolist() if n != self.info.ignore_label)
        return {number: float(shared[number] / union[number]) for number in scored}

    def result(self) -> dict[str, float | None]:
        scores = list(self.per_class().values())
        return {"miou": sum(scores) / len(scores) if scores else None}
