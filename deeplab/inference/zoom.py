"""Tells a large image of many scenes from a fine photo of one, by how sure the model is of each.

A model scores things highest near the size at which it has learnt them.
"""

import collections
import math
from typing import NamedTuple

import numpy as np

from deeplab.inference.prediction import Prediction
from deeplab.inference.tiles import Predict
from deeplab.io.raster import Raster
from deeplab.types import Size

_FIRST_CROPS, _CLOSER_CROPS, _MOST_CROPS, _ENOUGH_THINGS = 3, 6, 9, 8
_MOST_ENLARGEMENT = 1.7  # Of the photo's own pixels.
_FINER_IS_BETTER = 0.2  # A coarse view seems surer than it is, as it leaves the hard things out.
_FINER_THAN_NATIVE = 4 / 3  # A tile is framed by chance, and small things lose most by that.
_PRIOR_AREA = 0.002  # As a share of each view, at a score of zero: a few specks prove nothing.
_SURER, _MORE_THINGS = 1.05, 2.5  # What tiles must gain on the whole view, as factors.
# Twice the zoom gives about 4 times the things while most are too small to see. Once all are seen,
# it only breaks them into parts, such as a plant into leaves, and gives about twice as many.
_STILL_FINDING = 2.3
_NOTHING_NEW = 1.8  # With fewer times its things than this, the whole view has seen what there is.
_PAST_THE_PEAK, _TOO_CLOSE = 0.9, 0.75  # As shares of the best zoom's evidence.


class Evidence(NamedTuple):
    confidence: float  # The mean score of the pixels of things.
    sureness: float
    """The same less what flatters too close a view, where parts pass for wholes: fitted scores
    grow with the area, so it takes the raw ones, and halves those of things that are cut off."""
    things: float  # The sum of their scores, were all of the image seen like this.

    @classmethod
    def of(cls, views: list[Prediction], share: float = 1.0) -> "Evidence":
        """Each view shows that `share` of the image."""
        scores, raw_scores, areas = np.hstack(list(map(_things, views)))
        weights = areas / (areas.sum() + _PRIOR_AREA * len(views))
        return cls(scores @ weights, raw_scores @ weights, scores.sum() / (share * len(views)))

    def beats(self, whole: "Evidence") -> bool:
        return self.sureness > _SURER * whole.sureness and self.things > _MORE_THINGS * whole.things


def tile_for(frame: Size, shrink: float) -> Size:
    """The part of an image that fills the network's `frame` when it is shrunk so many times."""
    return max(round(frame[0] * shrink), 1), max(round(frame[1] * shrink), 1)


def choose_zoom(
    predict: Predict,
    image: np.ndarray | Raster,
    whole: Prediction,
    frame: Size,
    shrink: float,
    *,
    must: bool,
    native: float = 0.0,
) -> float:
    """How many times finer than `whole`, which was shrunk by `shrink`, the image should be seen.

    It is 1 unless the evidence is clear, or it `must` be more. At the `native` zoom, if that is
    known, a tile has as many pixels as a training photo: the likeliest answer for one camera.
    """
    size, finest = image.shape[:2], shrink * _MOST_ENLARGEMENT
    plain, tried = Evidence.of([whole]), dict[float, Evidence]()
    views = collections.defaultdict[float, list[Prediction]](list)

    def attempt(zoom: float, crops: int) -> None:
        """More crops where things are sparse."""
        tile, seen = tile_for(frame, shrink / zoom), views[zoom]
        while len(seen) < crops or (len(seen) < _MOST_CROPS and _count(seen) < _ENOUGH_THINGS):
            seen.append(predict(_trial_crop(image, tile, len(seen), max(int(shrink / zoom), 1))))
        tried[zoom] = Evidence.of(seen, float(np.prod(np.minimum(np.divide(tile, size), 1))))

    def best() -> float:
        allowed = {zoom: evidence for zoom, evidence in tried.items() if zoom <= finest}
        least = _TOO_CLOSE * max(evidence.sureness for evidence in allowed.values())
        sound = (zoom for zoom, evidence in allowed.items() if evidence.sureness >= least)
        return max(sound, key=lambda zoom: tried[zoom].confidence * zoom**_FINER_IS_BETTER)

    for zoom in (2.0**power for power in range(1, int(math.log2(finest)) + 1)):
        attempt(zoom, _FIRST_CROPS)
        surest = max(evidence.confidence for evidence in tried.values())
        confidence, sureness, things = tried[zoom]
        coarser = tried.get(zoom / 2)
        is_no_surer = coarser and _PAST_THE_PEAK * confidence < coarser.confidence
        if coarser and is_no_surer and things < _STILL_FINDING * coarser.things:
            finest = zoom / 1.4  # Half a step back is still allowed.
            break
        if not must and things < _NOTHING_NEW * plain.things:
            break
        if confidence < _PAST_THE_PEAK * surest or sureness < _PAST_THE_PEAK * plain.sureness:
            break
    if not (must or any(evidence.beats(plain) for evidence in tried.values())):
        return 1
    if not (tried and tried[best()].confidence):
        return max(shrink, 1)  # With nothing to go by: pixel for pixel.
    for zoom in (best() / math.sqrt(2), best(), best() * math.sqrt(2)):
        if 2 <= zoom <= finest:
            attempt(zoom, _CLOSER_CROPS)
    if native > 1 and native / 2 < best() < 3 * native:
        return min(native * _FINER_THAN_NATIVE, shrink * _MOST_ENLARGEMENT)
    return best()


def _trial_crop(image: np.ndarray | Raster, tile: Size, number: int, step: int) -> np.ndarray:
    """They are spread over the image by a low-discrepancy sequence."""
    room = np.maximum(np.subtract(image.shape[:2], tile), 0)
    top, left = ((0.5 + number * np.array([0.7549, 0.5698])) % 1 * room).astype(int)
    return image[top : top + tile[0] : step, left : left + tile[1] : step]


def _things(view: Prediction) -> np.ndarray:
    """[3, N]: their scores, their raw scores as `sureness` counts them, and their share of it."""
    areas, boxes = view.extents
    is_cut = ((boxes[:, :2] == 0) | (boxes[:, :2] + boxes[:, 2:] == view.size[::-1])).any(axis=1)
    scores = np.minimum([view.scores, view.raw_scores], 1)
    facts = [scores[0], scores[1] * np.where(is_cut, 0.5, 1), areas / math.prod(view.size)]
    return np.array(facts)[:, view.info.is_thing[view.classes]]


def _count(views: list[Prediction]) -> int:
    return sum(view.info.is_thing[view.classes].sum() for view in views)
