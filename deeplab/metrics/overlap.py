"""The table of shared pixels from which the segment metrics of an image all follow."""

from typing import NamedTuple, Self

import numpy as np

from deeplab.datasets.rle import find_runs
from deeplab.datasets.segmentation import Segmentation


class Overlap(NamedTuple):
    """T true and P predicted segments of one image. It keeps their tables, not their pixels."""

    truth: Segmentation
    prediction: Segmentation
    shared: np.ndarray  # [T, P] pixels in both
    truth_area: np.ndarray  # [T]
    prediction_area: np.ndarray  # [P]
    on_void: np.ndarray  # [P] pixels that have no true label

    @classmethod
    def between(cls, truth: Segmentation, prediction: Segmentation) -> Self:
        (true_ids, predicted_ids), lengths = find_runs(truth.pixels, prediction.pixels)
        shape = (len(truth.ids) + 1, len(prediction.ids) + 1)  # The last row and column are void.
        cells = truth.rows_of(true_ids) * shape[1] + prediction.rows_of(predicted_ids)
        table = np.bincount(cells, lengths, minlength=shape[0] * shape[1]).reshape(shape)
        return cls.of_table(truth, prediction, table)

    @classmethod
    def of_table(cls, truth: Segmentation, prediction: Segmentation, table: np.ndarray) -> Self:
        """`table` is [T + 1, P + 1], with void last."""
        areas = table.sum(axis=1)[:-1], table.sum(axis=0)[:-1]
        segments = (side._replace(pixels=np.zeros((0, 0))) for side in (truth, prediction))
        return cls._make([*segments, table[:-1, :-1], *areas, table[-1, :-1]])

    def unions(self) -> np.ndarray:
        """[T, P], without what has no true label."""
        return self.truth_area[:, None] + self.prediction_area - self.shared - self.on_void

    def matches(self) -> np.ndarray:
        """[T, P]: the pairs of one class whose IoU is above a half."""
        return self.same_class() & ~self.truth.crowd[:, None] & (2 * self.shared > self.unions())

    def excused(self) -> np.ndarray:
        """[P]: the predictions that lie mostly on void, or on a crowd of their class."""
        # Of several crowds of a class, COCO's official scorer heeds only the last one listed.
        crowds = {self.truth.classes[row]: row for row in np.flatnonzero(self.truth.crowd)}
        on_crowd = (self.shared * self.same_class())[list(crowds.values())].sum(axis=0)
        return 2 * (self.on_void + on_crowd) > self.prediction_area

    def verdicts(self) -> tuple[np.ndarray, np.ndarray]:
        """[P] each: the predictions that PQ counts as right, and as wrong."""
        is_right = np.asarray(self.matches().any(axis=0))
        return is_right, ~is_right & ~self.excused()

    def keeping(self, kept: np.ndarray) -> Self:
        """As if only the `kept` segments had been predicted."""
        return self._replace(
            prediction=self.prediction.keeping(kept),
            shared=self.shared[:, kept],
            prediction_area=self.prediction_area[kept],
            on_void=self.on_void[kept],
        )

    def same_class(self) -> np.ndarray:
        return self.truth.classes[:, None] == self.prediction.classes
