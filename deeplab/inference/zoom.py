"""Tells a large image of many scenes from a fine photo of one, by how sure the model is of each.

A model scores things highest near the size at which it has learnt them.
"""

import math
from typing import NamedTuple

import numpy as np

from deeplab.inference.prediction import Prediction
from deeplab.inference.tiles import Predict
from deeplab.types import Size

_TRIAL_CROPS, _MOST_TRIAL_CROPS, _ENOUGH_THINGS = 3, 9, 8
_MOST_ENLARGEMENT = 1.7  # Of the photo's own pixels.
_FINER_IS_BETTER = 0.1  # A coarse view seems surer than it is, as it leaves the hard things out.
_PRIOR_AREA = 0.002  # As a share of each view, at a score of zero: a few specks prove nothing.
# Tiles must leave this share of the whole view's doubt, and find so many times its things.
_DOUBT_LEFT, _MORE_THINGS = 0.85, 2.5


class Evidence(NamedTuple):
    confidence: float  # The mean score of the pixels of things.
    things: float  # The sum of their scores, were all of the image seen like this.

    @classmethod
    def of(cls, views: list[Prediction], pixels: int) -> "Evidence":
        """`pixels` are the whole image's."""
        things = [(s.score, s.area) for view in views for s in view.segments if s.is_thing]
        scores, areas = np.reshape(things, (-1, 2)).T
        seen, scores = sum(view.panoptic.size for view in views), scores.clip(max=1)
        confidence = scores @ areas / (areas.sum() + _PRIOR_AREA * seen)
        return cls(float(confidence), float(scores.sum() * pixels / seen))


def tile_for(frame: Size, shrink: float) -> Size:
    """The part of an image that fills the network's `frame` when it is shrunk so many times."""
    return max(round(frame[0] * shrink), 1), max(round(frame[1] * shrink), 1)


def choose_zoom(
    predict: Predict,
    image: np.ndarray,
    whole: Prediction,
    frame: Size,
    shrink: float,
    *,
    must: bool,
) -> float:
    """How many times finer than `whole`, which was shrunk by `shrink`, the image should be seen.

    It is 1 unless the evidence is clear, or it `must` be more.
    """
    pixels, finest = whole.panoptic.size, shrink * _MOST_ENLARGEMENT
    plain, tried = Evidence.of([whole], pixels), dict[float, Evidence]()

    def attempt(zoom: float) -> None:
        views = _trial_views(predict, image, tile_for(frame, shrink / zoom))
        tried[zoom] = Evidence.of(views, pixels)

    def best() -> float:
        return max(tried, key=lambda zoom: tried[zoom].confidence * zoom**_FINER_IS_BETTER)

    for zoom in (2.0**power for power in range(1, int(math.log2(finest)) + 1)):
        attempt(zoom)
        if tried[zoom].confidence < 0.9 * max(e.confidence for e in (plain, *tried.values())):
            break  # It is past the peak.
    if not (tried and tried[best()].confidence):
        return max(shrink, 1) if must else 1  # With nothing to go by: pixel for pixel.
    if tried[best()].confidence > plain.confidence or must:
        for zoom in (best() / math.sqrt(2), best() * math.sqrt(2)):
            if 2 < zoom <= finest:
                attempt(zoom)
    confidence, things = tried[best()]
    is_surer = 1 - confidence < _DOUBT_LEFT * (1 - plain.confidence)
    return best() if must or (is_surer and things > _MORE_THINGS * plain.things) else 1


def _trial_views(predict: Predict, image: np.ndarray, tile: Size) -> list[Prediction]:
    """Spread over the image by a low-discrepancy sequence. More, where things are sparse."""
    room, views = np.maximum(np.subtract(image.shape[:2], tile), 0), list[Prediction]()
    for number in range(_MOST_TRIAL_CROPS):
        top, left = ((0.5 + number * np.array([0.7549, 0.5698])) % 1 * room).astype(int)
        views.append(predict(image[top : top + tile[0], left : left + tile[1]]))
        things = sum(view.info.is_thing[view.segmentation.classes].sum() for view in views)
        if len(views) >= _TRIAL_CROPS and things >= _ENOUGH_THINGS:
            break
    return views
