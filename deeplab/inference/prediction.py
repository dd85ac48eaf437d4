"""What a model says of one image, at the image's own size."""

import dataclasses
import functools
import io
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.rle import find_runs
from deeplab.datasets.segmentation import Segmentation
from deeplab.io.images import encode_segment_ids
from deeplab.types import LabelMaps, Size
from deeplab.visualize.overlay import draw_overlay


class Segment(NamedTuple):
    id: int  # Its value in `Prediction.panoptic`.
    category_id: int  # As in the dataset's own files.
    name: str
    is_thing: bool
    area: int
    box: tuple[int, ...]  # Left, top, width, height.
    score: float
    track: int = 0  # Above 0 on the things of a video, and the same from frame to frame.


def uncertainty_of(segments: Sequence[Segment]) -> float:
    """From 0 to 1: how far their scores fall short, on average."""
    return 1 - statistics.fmean(segment.score for segment in segments) if segments else 1.0


@dataclasses.dataclass(eq=False)
class Prediction:
    """It keeps its maps at the network's size, and enlarges only those that are asked for."""

    info: DatasetInfo = dataclasses.field(repr=False)
    coarse: LabelMaps = dataclasses.field(repr=False)  # NumPy arrays.
    image: np.ndarray = dataclasses.field(repr=False)
    # How many of the image's rows each coarse row stands for, and the same for columns.
    repeats: Sequence[np.ndarray] = dataclasses.field(default=(), repr=False)
    tracks: np.ndarray | None = None  # Of each segment, in video.
    name: str = ""  # Of its photo, if that was one of several files.
    tile: Size | None = None  # In the photo's pixels, if it was predicted on in tiles.
    is_large: bool = False  # Whether tiles were tried, or used.

    def __post_init__(self) -> None:
        self.repeats = self.repeats or [np.ones(side, int) for side in self.coarse.semantic.shape]

    @functools.cached_property
    def maps(self) -> LabelMaps:
        return LabelMaps._make(None if m is None else self._enlarged(m) for m in self.coarse)

    @functools.cached_property
    def semantic(self) -> np.ndarray:
        """int32 [H, W]: each pixel's likeliest class."""
        return self._enlarged(self.coarse.semantic)

    @property
    def depth(self) -> np.ndarray | None:
        """float32 [H, W] metres, from a model with a depth head."""
        return None if self.coarse.depth is None else self.maps.depth

    @property
    def size(self) -> Size:
        return self.image.shape[0], self.image.shape[1]

    @property
    def is_panoptic(self) -> bool:
        return self.coarse.category is not None

    @functools.cached_property
    def panoptic(self) -> np.ndarray:
        """int32 [H, W]: the id of each pixel's segment, or 0 where there is none."""
        return self._enlarged(self._numbered)

    @functools.cached_property
    def segmentation(self) -> Segmentation:
        """The segments. A semantic-only prediction has one for each class."""
        numbers = np.arange(1, len(self.classes) + 1)
        return self._segmentation._replace(pixels=self.panoptic, ids=numbers)

    @property
    def classes(self) -> np.ndarray:
        """Of each segment."""
        return self._segmentation.classes

    @property
    def instances(self) -> np.ndarray:
        """Each segment's value in `maps.instance`."""
        return self._segmentation.ids % self._divisor

    @functools.cached_property
    def extents(self) -> tuple[np.ndarray, np.ndarray]:
        """Each segment's area, and its box as [N, 4] left, top, width, height."""
        _, boxes = self._segmentation.extents()
        ys, xs = (np.append(0, np.cumsum(counts)) for counts in self.repeats)
        first, last = (
            np.column_stack([xs[corner[:, 0]], ys[corner[:, 1]]])
            for corner in (boxes, boxes[:, :2] + boxes[:, 2:])
        )
        return self._totals(1).round().astype(np.int64), np.hstack([first, last - first])

    @property
    def segments(self) -> list[Segment]:
        tracks = np.zeros_like(self.classes) if self.tracks is None else self.tracks
        categories = (self.info.categories[number] for number in self.classes)
        rows = zip(categories, *self.extents, self.scores, tracks, strict=True)
        return [
            Segment(number, *category, int(area), tuple(box.tolist()), float(score), int(track))
            for number, (category, area, box, score, track) in enumerate(rows, start=1)
        ]

    @functools.cached_property
    def scores(self) -> np.ndarray:
        """Per segment: its chance of being right if the model has thresholds, else `raw_scores`."""
        fitted = self.coarse.segment_score
        return self.raw_scores if fitted is None else self._means(fitted)

    @functools.cached_property
    def raw_scores(self) -> np.ndarray:
        """Per segment: its mean class probability, times a thing's mean instance confidence."""
        if self.coarse.class_score is None:  # Tiles keep only their final scores.
            return self.scores
        scores = self._means(self.coarse.class_score)
        if not self.is_panoptic:
            return scores
        is_thing = self.info.is_thing[self.classes]
        return scores * np.where(is_thing, self._means(self.coarse.instance_score), 1)

    @property
    def uncertainty(self) -> float:
        return uncertainty_of(self.segments)

    def encode(self) -> bytes:
        """`panoptic` as a COCO panoptic PNG."""
        return encode_segment_ids(self.panoptic)

    def draw(self) -> Image.Image:
        """The photo, with its segments in colour and by name."""
        return draw_overlay(self.image, self.segmentation, self.info, self.tracks, self.extents)

    def _repr_jpeg_(self) -> bytes:
        """Its picture in a notebook."""
        (picture := self.draw()).thumbnail((1024, 1024))
        picture.save(content := io.BytesIO(), "JPEG", quality=90)
        return content.getvalue()

    def _enlarged(self, values: Any) -> np.ndarray:
        if values.shape == tuple(map(np.sum, self.repeats)):
            return values
        return values.repeat(self.repeats[1], axis=1).repeat(self.repeats[0], axis=0)

    @functools.cached_property
    def _divisor(self) -> int:
        """The dataset's own may be too small for what a young model finds."""
        return int(np.asarray(self.coarse.instance).max()) + 1 if self.is_panoptic else 1

    @functools.cached_property
    def _segmentation(self) -> Segmentation:
        label = self.coarse.semantic
        if self.is_panoptic:
            label = np.asarray(self.coarse.category) * self._divisor + self.coarse.instance
        info = dataclasses.replace(self.info, label_divisor=self._divisor)
        found = Segmentation.from_label(label, info)
        return found._replace(crowd=np.zeros_like(found.crowd))

    @functools.cached_property
    def _numbered(self) -> np.ndarray:
        return self._segmentation.numbered()

    def _means(self, values: Any) -> np.ndarray:
        return self._totals(values) / self.extents[0]

    def _totals(self, values: Any) -> np.ndarray:
        """Over each segment's pixels in the image."""
        (ids,), lengths = find_runs(self._numbered)
        weighted = np.outer(*(counts.astype(np.float32) for counts in self.repeats)) * values
        sums = np.add.reduceat(weighted.ravel(), np.cumsum(lengths) - lengths, dtype=float)
        return np.bincount(ids, sums)[1:]
