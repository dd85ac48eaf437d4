"""Mean intersection over union of semantic classes."""

import numpy as np

from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.rle import count_pairs


def count_confusion(truth: np.ndarray, prediction: np.ndarray) -> np.ndarray:
    """[3, N]: true and predicted classes that meet in two [H, W] maps, and on how many pixels."""
    pairs = count_pairs(truth, prediction)
    return np.vstack([pairs.values.T, pairs.areas])


class MeanIoU:
    def __init__(self, info: DatasetInfo) -> None:
        self.info = info
        self.confusion = np.zeros([info.num_classes] * 2, np.int64)  # [true, predicted]

    def update(self, counts: np.ndarray) -> None:
        """Takes one image's `count_confusion`. Void in the truth does not count."""
        true, predicted, pixels = counts[:, counts[0] != self.info.ignore_label]
        self.confusion[true, predicted] += pixels

    def per_class(self) -> dict[int, float]:
        """The IoU of each class that was in the truth or predicted. Void is not a class."""
        shared = np.diag(self.confusion)
        union = self.confusion.sum(axis=0) + self.confusion.sum(axis=1) - shared
        scored = (n for n in np.flatnonzero(union).tolist() if n != self.info.ignore_label)
        return {number: float(shared[number] / union[number]) for number in scored}

    def result(self) -> dict[str, float | None]:
        scores = list(self.per_class().values())
        return {"miou": sum(scores) / len(scores) if scores else None}
