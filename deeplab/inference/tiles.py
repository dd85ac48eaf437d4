"""Predicts on an image tile by tile, and joins the objects that cross the seams."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from deeplab.datasets.rle import count_pairs
from deeplab.datasets.segmentation import number_within_class
from deeplab.inference.prediction import Prediction
from deeplab.types import LabelMaps, Size

Predict = Callable[[np.ndarray], Prediction]

_OVERLAP = 1 / 3  # At least, as a share of a tile's side.


class Span(NamedTuple):
    """A tile along one axis. The last two count from its start."""

    place: slice
    shared: int  # With the tile before.
    seam: int  # Half of that. From there on, this tile has the better view.


def spans(length: int, side: int) -> list[Span]:
    """As few tiles as cover an axis, evenly apart."""
    side = min(side, length)
    count = 1 + math.ceil((length - side) / (side * (1 - _OVERLAP)))
    starts = np.linspace(0, length - side, count).round().astype(int).tolist()
    shared = [0, *(before + side - start for before, start in itertools.pairwise(starts))]
    return [Span(slice(s, s + side), n, n // 2) for s, n in zip(starts, shared, strict=True)]


def predict_in_tiles(predict: Predict, image: np.ndarray, tile: Size) -> Prediction:
    """Two tiles' objects are one if they agree on the part of the image that both have seen."""
    size, classes, objects = image.shape[:2], [-1], DisjointSet([0])
    semantic, pieces = np.zeros(size, np.int16), np.zeros(size, np.int32)  # 0 is void.
    scores = np.zeros(size, np.float16)
    for rows, columns in itertools.product(*map(spans, size, tile)):
        window, own = (rows.place, columns.place), np.s_[rows.seam :, columns.seam :]
        part = predict(image[window])
        numbers = np.array([0, *range(len(classes), len(classes) + len(part.scores))], np.int32)
        classes += part.segmentation.classes.tolist()
        for number in numbers.tolist():
            objects.add(number)
        found = numbers[part.panoptic]
        for strip in (np.s_[: rows.shared], np.s_[:, : columns.shared]):
            for earlier, later in _agreeing(pieces[window][strip], found[strip], objects):
                if classes[earlier] == classes[later]:
                    objects.merge(earlier, later)
        pieces[window][own], semantic[window][own] = found[own], part.maps.semantic[own]
        scores[window][own] = np.append(0, part.scores)[part.panoptic[own]]

    info, shown = part.info, image[..., :3]
    if not part.is_panoptic:
        return Prediction(info, LabelMaps(semantic, class_score=scores), shown)
    categories = np.array([info.ignore_label, *classes[1:]], np.int32)
    roots = np.array([objects[number] for number in range(len(classes))])
    is_object = info.is_thing[categories] & (roots == np.arange(len(roots)))
    instances = number_within_class(categories, is_object).astype(np.int32)[roots]
    maps = LabelMaps(semantic, categories[pieces], instances[pieces], segment_score=scores)
    return Prediction(info, maps, shown)


def _agreeing(earlier: np.ndarray, later: np.ndarray, objects: DisjointSet) -> list[list[int]]:
    """The pairs whose IoU is above a half. Earlier pieces count as the objects that they are of."""
    if not earlier.size:
        return []
    pieces, areas, *_ = count_pairs(earlier, later)
    pairs = [(objects[first], second) for first, second in pieces.tolist()]
    values, rows = np.unique(pairs, axis=0, return_inverse=True)
    shared = np.bincount(rows, areas)
    totals = (np.bincount(side, shared)[side] for side in values.T)
    return values[3 * shared > sum(totals)].tolist()
