"""COCO mask AP of the instances in panoptic predictions.

Panoptic segments do not overlap, so a detection shares half its pixels with at most two true ones.
Only those pairs are visited, where pycocotools visits every pair forty times.
"""

import collections
from typing import NamedTuple

import numpy as np

from deeplab.datasets.info import DatasetInfo
from deeplab.metrics.overlap import Overlap

FIGURES = (
    *("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large"),
    *("ar1", "ar10", "ar100", "ar_small", "ar_medium", "ar_large"),
)

_THRESHOLDS, _RECALLS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
_SIZES = np.array([(0, np.inf), (0, 32**2), (32**2, 96**2), (96**2, np.inf)])  # Ends included.
_MOST_DETECTIONS = 100  # Of a class in an image.


class _Detections(NamedTuple):
    """D detections of one class, judged for S size ranges at T thresholds."""

    image: np.ndarray  # [D]
    rank: np.ndarray  # [D] within the image, from 0
    score: np.ndarray  # [D]
    hit: np.ndarray  # bool [D, S, T]
    miss: np.ndarray  # bool [D, S, T]. One on a crowd, or of another size, is neither.


class AveragePrecision:
    """Keeps a verdict for each detection, and no masks."""

    def __init__(self, info: DatasetInfo) -> None:
        self.info = info
        self._truths = np.zeros((info.num_classes, len(_SIZES)), np.int64)
        self._detections: dict[int, list[_Detections]] = collections.defaultdict(list)

    def update(self, overlap: Overlap, scores: np.ndarray, image: int) -> None:
        """`scores` is the confidence in each predicted segment. Ties rank by `image`."""
        truth, prediction, shared, truth_area, prediction_area, _ = overlap
        union = truth_area[:, None] + prediction_area - shared
        ious = shared / np.where(truth.crowd[:, None], prediction_area, union)
        counted = _is_of_size(truth_area) & ~truth.crowd[:, None]
        for number in np.union1d(truth.classes, prediction.classes).tolist():
            if not self.info.is_thing[number]:
                continue
            rows = np.flatnonzero(truth.classes == number)
            columns = np.flatnonzero(prediction.classes == number)
            columns = columns[np.argsort(-scores[columns], kind="stable")][:_MOST_DETECTIONS]
            hit, matched = _match(ious[np.ix_(rows, columns)], counted[rows], truth.crowd[rows])
            miss = ~matched & _is_of_size(prediction_area[columns])[..., None]
            places = np.full(len(columns), image), np.arange(len(columns))
            self._detections[number].append(_Detections(*places, scores[columns], hit, miss))
            self._truths[number] += counted[rows].sum(axis=0)

    def result(self) -> dict[str, float | None]:
        """The twelve COCO figures; None where no true instance is of that size."""
        by_class: dict[str, list[float]] = {name: [] for name in FIGURES}
        for number, parts in self._detections.items():
            found = _Detections(*map(np.concatenate, zip(*parts, strict=True)))
            for name, value in _figures(found, self._truths[number]).items():
                by_class[name].append(value)
        return {name: float(np.mean(v)) if v else None for name, v in by_class.items()}


def _is_of_size(areas: np.ndarray) -> np.ndarray:
    return (areas[:, None] >= _SIZES[:, 0]) & (areas[:, None] <= _SIZES[:, 1])


def _match(ious: np.ndarray, counted: np.ndarray, crowd: np.ndarray) -> tuple[np.ndarray, ...]:
    """Whether each column of `ious` takes a row that is `counted`, and whether it takes any.

    Columns choose in turn: a counted row if one is left, and of those the best. A crowd can be
    taken again. Both results are [D, S, T].
    """
    cases = (len(_SIZES), len(_THRESHOLDS))
    hit, matched = np.zeros((2, ious.shape[1], *cases), bool)
    free = np.ones((len(ious), *cases), bool)
    for column in np.flatnonzero((ious >= _THRESHOLDS[0]).any(axis=0)):
        rows = np.flatnonzero(ious[:, column] >= _THRESHOLDS[0])
        rows = rows[np.argsort(ious[rows, column], kind="stable")[::-1]]
        for wanted in (True, False):
            for row in rows:
                fits = (counted[row, :, None] == wanted) & (ious[row, column] >= _THRESHOLDS)
                takes = fits & free[row] & ~matched[column]
                matched[column] |= takes
                hit[column] |= takes & wanted
                free[row] &= ~takes | crowd[row]
    return hit, matched


def _figures(found: _Detections, truths: np.ndarray) -> dict[str, float]:
    """Of one class, for the size ranges in which it has `truths`."""
    order = np.lexsort((found.rank, found.image, -found.score))
    figures: dict[str, float] = {}
    for size in np.flatnonzero(truths):
        hit, miss = (verdicts[order, size].T for verdicts in (found.hit, found.miss))
        areas = [_area_under_curve(*pair, truths[size]) for pair in zip(hit, miss, strict=True)]
        ap, recalled = float(np.mean(areas)), hit.mean(axis=0) / truths[size]
        if name := ("", "small", "medium", "large")[size]:
            figures |= {f"ap_{name}": ap, f"ar_{name}": recalled.sum()}
        else:
            figures |= {"ap": ap, "ap50": areas[0], "ap75": areas[5]}
            figures |= {f"ar{n}": recalled[found.rank[order] < n].sum() for n in (1, 10, 100)}
    return figures


def _area_under_curve(hit: np.ndarray, miss: np.ndarray, truths: int) -> float:
    """The mean over `_RECALLS` of the best precision at that recall or a higher one."""
    hits = np.cumsum(hit)
    precision = np.append(hits / np.maximum(np.cumsum(hit | miss), 1), 0)
    best = np.maximum.accumulate(precision[::-1])[::-1]
    return float(best[np.searchsorted(hits / truths, _RECALLS)].mean())
