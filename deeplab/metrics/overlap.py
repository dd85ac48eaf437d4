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
