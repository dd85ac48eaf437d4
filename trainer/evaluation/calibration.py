"""Fits a model's `Thresholds` to scored images, and judges each image by the others' fit."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from deeplab.datasets.info import DatasetInfo
from deeplab.metrics.overlap import Overlap
from deeplab.postprocess.thresholds import UNCHANGED, Thresholds, evidence

_FOLDS = 8
# How firmly a fit is held to its prior, by the terms of the evidence. Few segments move it little.
_POOLED_FIRMNESS = np.array([4.0, 8.0, 1.0])
_CLASS_FIRMNESS = np.array([8.0, 8.0, 1.0])
_USUAL_RECOGNITION, _ITS_SEGMENTS = 0.5, 2  # The prior of a class's RQ, and its weight.


class Candidates(NamedTuple):
    """The P predicted segments of some images, and how many true ones each class has there."""

    classes: np.ndarray  # [P]
    evidence: np.ndarray  # [P, 3]
    is_right: np.ndarray  # [P]
    is_wrong: np.ndarray  # [P]; a segment on void or on a crowd is neither
    true_classes: np.ndarray  # [T]

    @classmethod
    def of(cls, overlap: Overlap, scores: np.ndarray, area_scale: float) -> Self:
        """`area_scale` is the network's pixels to one of the image's."""
        terms = evidence(np.float32(scores), np.float32(overlap.prediction_area * area_scale))
        (is_right, is_wrong), truth = overlap.verdicts(), overlap.truth
        classes = overlap.prediction.classes
        return cls(classes, np.asarray(terms), is_right, is_wrong, truth.classes[~truth.crowd])

    def chances(self, thresholds: Thresholds) -> np.ndarray:
        return _sigmoid(np.sum(self.evidence * thresholds.weights[self.classes], axis=1))


def fit(images: Sequence[Candidates], info: DatasetInfo) -> Thresholds:
    """First for all things and for all stuff, and from there for each class."""
    start = Thresholds.unchanged(info).at_least(_USUAL_RECOGNITION / 2)
    if not images:
        return start
    weights, limits = start.weights, start.least_chance
    found = Candidates(*map(np.concatenate, zip(*images, strict=True)))
    counts = found.is_right | found.is_wrong
    for kind in (info.thing_classes, info.stuff_classes):
        own = counts & np.isin(found.classes, kind)
        pooled = _regress(found.evidence[own], found.is_right[own], UNCHANGED, _POOLED_FIRMNESS)
        for number in kind:
            own = counts & (found.classes == number)
            terms = found.evidence[own]
            weights[number] = _regress(terms, found.is_right[own], pooled, _CLASS_FIRMNESS)
            true_count = int(np.sum(found.true_classes == number))
            limits[number] = _least_chance(_sigmoid(terms @ weights[number]), true_count)
    return Thresholds(weights, limits)


def cross_fit(images: Sequence[Candidates], info: DatasetInfo) -> list[Thresholds]:
    """For each image, thresholds that were fitted without it, and mostly without its neighbours."""
    folds = np.arange(len(images)) * _FOLDS // len(images)
    fits = {
        fold: fit([images[n] for n in np.flatnonzero(folds != fold).tolist()], info)
        for fold in set(folds)
    }
    return [fits[fold] for fold in folds]


def _regress(
    terms: np.ndarray, is_right: np.ndarray, prior: ArrayLike, firmness: np.ndarray
) -> np.ndarray:
    """Logistic regression under a normal prior, by a bound on the curvature (Böhning, 1992).

    Unlike Newton's steps, each of these is sure to do better than the last.
    """
    weights = np.array(prior, np.float64)
    step = np.linalg.inv(terms.T @ terms / 4 + np.diag(firmness))
    for _ in range(100):
        errors = _sigmoid(terms @ weights) - is_right
        weights -= step @ (terms.T @ errors + firmness * np.subtract(weights, prior))
    return weights


def _least_chance(chances: np.ndarray, true_count: int) -> float:
    """A segment raises PQ if its chance is above half of the best RQ (arXiv:1402.1892)."""
    right = np.cumsum([_USUAL_RECOGNITION * _ITS_SEGMENTS / 2, *np.sort(chances)[::-1]])
    return float(np.max(right / (_ITS_SEGMENTS + true_count + np.arange(len(right)))))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2
