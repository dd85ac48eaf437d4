"""The validation images on which the model did worst and best."""

import bisect
import operator
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.segmentation import Segmentation
from deeplab.visualize.overlay import draw_overlay

_EACH_END, _LONGEST_SIDE = 4, 640


class ScoredExample(NamedTuple):
    score: float
    name: str
    image: np.ndarray
    truth: Segmentation
    prediction: Segmentation
    number: int = 0  # In the split.

    def panels(self, info: DatasetInfo, least_side: int = 0) -> dict[str, Image.Image]:
        photo = Image.fromarray(self.image)
        photo.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        if max(photo.size) < least_side:
            photo = ImageOps.contain(photo, (least_side, least_side))
        panels = {"Photo": photo}
        for title, segments in (("Truth", self.truth), ("Prediction", self.prediction)):
            ids = Image.fromarray(segments.numbered()).resize(photo.size, Image.Resampling.NEAREST)
            left = np.setdiff1d(np.asarray(ids), [0])
            small = Segmentation(
                np.asarray(ids), left, segments.classes[left - 1], segments.crowd[left - 1]
            )
            panels[title] = draw_overlay(np.asarray(photo), small, info)
        return panels


class Gallery:
    """Keeps a few examples from each end of the ranking, however many it is offered."""

    def __init__(self) -> None:
        self._ranked: list[ScoredExample] = []

    def offer(self, scored: ScoredExample) -> bool:
        """Returns whether it is kept, for now."""
        bisect.insort(self._ranked, scored, key=operator.attrgetter("score", "name"))
        del self._ranked[_EACH_END:-_EACH_END]
        return any(kept is scored for kept in self._ranked)

    def revise(self, number: int, kept: np.ndarray, score: float | None) -> None:
        """If that example is here, leaves it only the `kept` segments, and their score."""
        for old in [scored for scored in self._ranked if scored.number == number]:
            self._ranked = [scored for scored in self._ranked if scored is not old]
            if score is not None:
                self.offer(old._replace(score=score, prediction=old.prediction.keeping(kept)))

    def ends(self) -> dict[str, list[ScoredExample]]:
        middle = (len(self._ranked) + 1) // 2
        return {"Worst": self._ranked[:middle], "Best": self._ranked[middle:][::-1]}
