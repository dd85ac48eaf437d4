"""What a model gets wrong, from the same tables of overlaps that give its PQ."""

import collections
import enum
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deeplab.datasets.info import DatasetInfo
from deeplab.metrics.overlap import Overlap
from deeplab.metrics.panoptic_quality import PanopticQuality

SIZES = {"small": 32**2, "medium": 96**2, "large": np.inf}  # COCO's, as the areas that they end at.
_LEAST_IOU = 0.1  # Below this, a prediction is not about that segment at all.
_SCORE_BINS, _RESAMPLES = 10, 1000


class ScoredImage(NamedTuple):
    number: int  # In its split.
    name: str
    overlap: Overlap
    scores: np.ndarray  # Of the predicted segments.


class Outcome(enum.Enum):
    """Of a true segment. The last is of a predicted one that stands for none."""

    FOUND = "found"
    WRONG_CLASS = "wrong class"
    MERGED = "merged"
    SPLIT = "split"
    POOR_OUTLINE = "poor outline"
    MISSED = "missed"
    INVENTED = "invented"


class Suspect(NamedTuple):
    """A confident prediction that a label contradicts."""

    score: float
    image: ScoredImage
    row: int  # Of the prediction.
    true_class: int | None  # None if no such object is labelled.


class Diagnosis:
    def __init__(self, images: Sequence[ScoredImage], info: DatasetInfo) -> None:
        self.info, self.images = info, images
        self.outcomes = collections.Counter[tuple[int, Outcome]]()
        """By class."""
        self.sizes = collections.Counter[tuple[int, str, str]]()
        """By class, size, and "found", "missed" or "invented", as PQ counts them."""
        self.confusion = np.zeros([info.num_classes + 1] * 2, np.int64)
        """[true, predicted] segments at an IoU above a half. The last class is none."""
        self.suspects: list[Suspect] = []
        self._verdicts: list[tuple[float, bool]] = []
        for image in images:
            self._add(image)
        self.suspects.sort(key=lambda suspect: -suspect.score)

    def reliability(self) -> list[tuple[float, float, int]]:
        """For each tenth of the scale: the mean score, the share that was right, and the count."""
        scores, is_right = np.reshape(self._verdicts, (-1, 2)).T
        bins = np.minimum(scores * _SCORE_BINS, _SCORE_BINS - 1).astype(int)
        members = (bins == number for number in np.unique(bins))
        return [(scores[own].mean(), is_right[own].mean(), int(own.sum())) for own in members]

    def interval(self) -> tuple[float, float] | None:
        """Where PQ lies in 95% of the datasets that are drawn from these images, with repeats."""
        tables = np.zeros((len(self.images), 2, self.info.num_classes))
        for table, image in zip(tables, self.images, strict=True):
            (own := PanopticQuality(self.info)).update(image.overlap)
            table[:] = own.iou_sum, own.weights
        if (count := len(tables)) < 2 or not tables.any():
            return None
        draws = np.random.default_rng(0).multinomial(count, [1 / count] * count, _RESAMPLES)
        ious, weights = draws @ tables[:, 0], draws @ tables[:, 1]
        qualities = np.ma.divide(ious, weights).mean(axis=1).compressed()
        low, high = np.percentile(qualities, [2.5, 97.5])
        return float(low), float(high)

    def _add(self, image: ScoredImage) -> None:
        overlap, none = image.overlap, self.info.num_classes
        truth, predicted = overlap.truth, overlap.prediction.classes
        ious = overlap.shared / np.maximum(overlap.unions(), 1) * ~truth.crowd[:, None]
        is_right, is_wrong = overlap.verdicts()
        outcomes, is_explained = _outcomes(overlap, ious)

        for row in np.flatnonzero(~truth.crowd).tolist():
            number, outcome = int(truth.classes[row]), outcomes[row]
            self.outcomes[number, outcome] += 1
            verdict = "found" if outcome is Outcome.FOUND else "missed"
            self.sizes[number, _size(overlap.truth_area[row]), verdict] += 1
            self.confusion[number, next(iter(predicted[ious[row] > 0.5]), none)] += 1
        for row in np.flatnonzero(is_wrong).tolist():
            number, twins = int(predicted[row]), truth.classes[ious[:, row] > 0.5].tolist()
            self.outcomes[number, Outcome.INVENTED] += int(not is_explained[row])
            self.sizes[number, _size(overlap.prediction_area[row]), "invented"] += 1
            self.confusion[none, number] += not twins
            if twins or not is_explained[row]:
                self.suspects.append(
                    Suspect(image.scores[row], image, row, next(iter(twins), None))
                )
        counts = is_right | is_wrong
        self._verdicts += zip(image.scores[counts], is_right[counts], strict=True)


def _outcomes(overlap: Overlap, ious: np.ndarray) -> tuple[list[Outcome], np.ndarray]:
    """Each true segment's, and which predictions have a part in any."""
    own = overlap.shared * overlap.same_class() * ~overlap.truth.crowd[:, None]
    covers = 2 * own > overlap.truth_area[:, None]
    is_inside = 2 * own > overlap.prediction_area
    are_enough = 2 * np.sum(own * is_inside, axis=1) > overlap.truth_area
    links = {  # [T, P] each. The first that a true segment has is its outcome.
        Outcome.FOUND: overlap.matches(),
        Outcome.WRONG_CLASS: ious > 0.5,
        Outcome.MERGED: covers & (covers.sum(axis=0) > 1),
        Outcome.SPLIT: is_inside & (are_enough & (is_inside.sum(axis=1) > 1))[:, None],
        Outcome.POOR_OUTLINE: (own > 0) & (ious > _LEAST_IOU),
    }
    outcomes = [
        next((outcome for outcome, link in links.items() if link[row].any()), Outcome.MISSED)
        for row in range(len(own))
    ]
    return outcomes, np.any([is_inside, *links.values()], axis=(0, 1))


def _size(area: float) -> str:
    return next(name for name, limit in SIZES.items() if area < limit)
