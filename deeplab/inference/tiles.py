"""Predicts on an image tile by tile, and joins the objects that cross the seams."""

import itertools
import math
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy

from deeplab.datasets.rle import count_pairs
from deeplab.datasets.segmentation import number_within_class
from deeplab.inference.prediction import Prediction
from deeplab.io.raster import Raster
from deeplab.types import LabelMaps, Size

Predict = Callable[[np.ndarray], Prediction]

_OVERLAP = 1 / 3  # At least, as a share of a tile's side.
_THING_GAIN = 4  # A thing that has won its vote is drawn whole, also where a better view missed it.


class Span(NamedTuple):
    """A tile along one axis."""

    start: int
    stop: int
    weights: np.ndarray  # Its say at each pixel, most in its middle. Those of all tiles sum to 1.

    def part(self, start: int, stop: int) -> slice:
        """What it has of that range, counted from its own start."""
        return slice(max(start - self.start, 0), max(stop - self.start, 0))


def spans(length: int, side: int) -> list[Span]:
    """As few tiles as cover an axis, evenly apart."""
    side = min(side, length)
    count = 1 + math.ceil((length - side) / (side * (1 - _OVERLAP)))
    starts = np.linspace(0, length - side, count).round().astype(int).tolist()
    tent, total = np.minimum(np.arange(side), np.arange(side)[::-1]) + 0.5, np.zeros(length)
    for start in starts:
        total[start : start + side] += tent
    return [Span(s, s + side, (tent / total[s : s + side]).astype(np.float32)) for s in starts]


class PackedMap:
    """A label map in about a hundredth of its memory."""

    def __init__(self, values: np.ndarray) -> None:
        self._shape, self._content = values.shape, zlib.compress(values.astype("i4", "C").data, 1)

    def unpack(self) -> np.ndarray:
        return np.frombuffer(zlib.decompress(self._content), np.int32).reshape(self._shape)


class _Tile(NamedTuple):
    rows: Span
    columns: Span
    pieces: PackedMap
    semantic: PackedMap

    @property
    def weights(self) -> np.ndarray:
        return self.rows.weights[:, None] * self.columns.weights


class Mosaic:
    """One image's segments, from those of its tiles: the *pieces*. No whole map is kept.

    Pieces are one thing if they agree where both tiles have looked. The tiles then vote: a thing
    that the better views of its place have not found is dropped.
    """

    def __init__(
        self, predict: Predict, image: np.ndarray | Raster, tile: Size, step: int = 1
    ) -> None:
        """It sees only every `step`-th row and column, and `size` counts those."""
        self.size = math.ceil(image.shape[0] / step), math.ceil(image.shape[1] / step)
        self._tiles: list[list[_Tile]] = []
        self._things = scipy.cluster.hierarchy.DisjointSet([0])  # Piece 0 is void.
        classes, facts = [-1], [np.ones((1, 3))]  # Each piece's area, votes and score.
        all_columns = spans(self.size[1], math.ceil(tile[1] / step))
        for rows in spans(self.size[0], math.ceil(tile[0] / step)):
            self._tiles.append([])
            for columns in all_columns:
                top, left = (slice(s.start * step, s.stop * step, step) for s in (rows, columns))
                part = predict(image[top, left])
                pieces = np.where(part.panoptic, part.panoptic + (len(classes) - 1), 0)
                new = _Tile(rows, columns, PackedMap(pieces), PackedMap(part.semantic))
                totals = (
                    np.bincount(part.panoptic.ravel(), w) for w in (None, new.weights.ravel())
                )
                facts.append(np.column_stack([*(total[1:] for total in totals), part.scores]))
                for number in range(len(classes), len(classes) + len(part.scores)):
                    self._things.add(number)
                classes += part.classes.tolist()
                self._join(new, pieces, classes)
                self._tiles[-1].append(new)
        self.info, self.is_panoptic = part.info, part.is_panoptic
        self._vote(np.array([self.info.ignore_label, *classes[1:]]), *np.vstack(facts).T)

    def rows(self, top: int, bottom: int) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's segment, as a row of `classes` and `scores`, and its likeliest class."""
        shape = min(bottom, self.size[0]) - top, self.size[1]
        segments, semantic = np.zeros((2, *shape), np.int32)
        best = np.full(shape, -1, np.float32)
        for tile in self._tiles_in(top, bottom):
            own, first = tile.rows.part(top, bottom), max(tile.rows.start - top, 0)
            pieces = tile.pieces.unpack()[own]
            place = np.s_[first : first + len(pieces), tile.columns.start : tile.columns.stop]
            say = tile.weights[own] * self._gains[pieces]
            wins = say > best[place]
            np.copyto(best[place], say, where=wins)
            np.copyto(segments[place], self._segments[pieces], where=wins)
            np.copyto(semantic[place], tile.semantic.unpack()[own], where=wins)
        return segments, semantic

    def prediction(
        self, segments: np.ndarray, semantic: np.ndarray, image: np.ndarray
    ) -> Prediction:
        """From what `rows` gives."""
        scores, shown = self.scores[segments], image[..., :3]
        if not self.is_panoptic:
            return Prediction(self.info, LabelMaps(semantic, class_score=scores), shown)
        instances = number_within_class(self.classes, self.info.is_thing[self.classes])
        category, instance = (t.astype(np.int32)[segments] for t in (self.classes, instances))
        maps = LabelMaps(semantic, category, instance, segment_score=scores)
        return Prediction(self.info, maps, shown)

    def _tiles_in(self, top: int, bottom: int) -> Iterator[_Tile]:
        rows = (r for r in self._tiles if r and r[0].rows.start < bottom and r[0].rows.stop > top)
        return itertools.chain(*rows)

    def _join(self, new: _Tile, pieces: np.ndarray, classes: list[int]) -> None:
        for old in self._tiles_in(new.rows.start, new.rows.stop):
            shared = old.rows.part(*new.rows[:2]), old.columns.part(*new.columns[:2])
            own = pieces[new.rows.part(*old.rows[:2]), new.columns.part(*old.columns[:2])]
            for earlier, later in _agreeing(old.pieces.unpack()[shared], own) if own.size else ():
                if classes[earlier] == classes[later]:
                    self._things.merge(earlier, later)

    def _vote(
        self, classes: np.ndarray, areas: np.ndarray, votes: np.ndarray, scores: np.ndarray
    ) -> None:
        """Takes each piece's. Its votes are its pixels, each weighed by its tile's say there."""
        roots = np.array([self._things[number] for number in range(len(classes))])
        is_thing = self.info.is_thing[classes] & self.is_panoptic
        largest = np.zeros(len(roots))
        np.maximum.at(largest, roots, areas)
        is_lost = is_thing & (2 * np.bincount(roots, votes, len(roots)) < largest)[roots]
        self._gains = np.select([is_lost, is_thing], [0, _THING_GAIN], 1).astype(np.float32)

        keys = np.where(is_thing, roots + len(self.info.is_thing), classes)
        keys[is_lost | (roots == 0)] = -1  # So that segment 0 is void.
        _, firsts, segments = np.unique(keys, return_index=True, return_inverse=True)
        self._segments, self.classes = segments.astype(np.int32), classes[firsts]
        means = np.bincount(segments, votes * scores) / np.bincount(segments, votes)
        self.scores = np.append(0, means[1:]).astype(np.float32)


def predict_in_tiles(predict: Predict, image: np.ndarray, tile: Size) -> Prediction:
    mosaic = Mosaic(predict, image, tile)
    return mosaic.prediction(*mosaic.rows(0, len(image)), image)


def _agreeing(earlier: np.ndarray, later: np.ndarray) -> list[list[int]]:
    """The pairs whose IoU is above a half, and a piece that is cut in several with each of them.

    A tile's edge can cut the arms off an object, which that tile then takes for several.
    """
    pairs, shared, *_ = count_pairs(earlier, later)
    sides = [np.unique(side, return_inverse=True)[1] for side in pairs.T]
    areas = [np.bincount(side, shared)[side] for side in sides]
    agree = 3 * shared > sum(areas)
    for whole, part, edges in zip((0, 1), (1, 0), map(_at_edge, (later, earlier)), strict=True):
        is_arm = np.isin(pairs[:, part], edges) & (shared > 0.75 * areas[part])
        arms = np.bincount(sides[whole], shared * is_arm)[sides[whole]]
        agree |= is_arm & (arms > 0.75 * areas[whole])
    return pairs[agree].tolist()


def _at_edge(pieces: np.ndarray) -> np.ndarray:
    return np.setdiff1d(np.concatenate([*pieces[[0, -1]], *pieces.T[[0, -1]]]), [0])
