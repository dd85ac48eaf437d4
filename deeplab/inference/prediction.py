"""What a model says of one image, at the image's own size."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from PIL import Image

from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.segmentation import Segmentation
from deeplab.types import LabelMaps
from deeplab.visualize.overlay import draw_overlay


class Segment(NamedTuple):
    id: int  # Its value in `Prediction.panoptic`.
    category_id: int  # As in the dataset's own files.
    name: str
    is_thing: bool
    area: int
    box: tuple[int, ...]  # Left, top, width, height.
    score: float


@dataclasses.dataclass(frozen=True, eq=False)
class Prediction:
    info: DatasetInfo = dataclasses.field(repr=False)
    maps: LabelMaps = dataclasses.field(repr=False)  # NumPy arrays.
    image: np.ndarray = dataclasses.field(repr=False)

    @property
    def is_panoptic(self) -> bool:
        return self.maps.category is not None

    @functools.cached_property
    def panoptic(self) -> np.ndarray:
        """int32 [H, W]: the id of each pixel's segment, or 0 where there is none."""
        return self.segmentation.numbered()

    @functools.cached_property
    def segments(self) -> list[Segment]:
        categories = (self.info.categories[number] for number in self.segmentation.classes)
        rows = zip(categories, *self.segmentation.extents(), self.scores, strict=True)
        return [
            Segment(number, *category, int(area), tuple(box.tolist()), float(score))
            for number, (category, area, box, score) in enumerate(rows, start=1)
        ]

    def draw(self) -> Image.Image:
        """The photo, with its segments in colour and by name."""
        return Image.fromarray(draw_overlay(self.image, self.segmentation, self.info))

    @functools.cached_property
    def segmentation(self) -> Segmentation:
        """The segments. A semantic-only prediction has one for each class."""
        if not self.is_panoptic:
            label, divisor = self.maps.semantic, 1
        else:
            # The dataset's own divisor may be too small for what a young model finds.
            divisor = int(np.asarray(self.maps.instance).max()) + 1
            label = np.asarray(self.maps.category) * divisor + self.maps.instance
        found = Segmentation.from_label(
            label, dataclasses.replace(self.info, label_divisor=divisor)
        )
        return found._replace(crowd=np.zeros_like(found.crowd))

    @functools.cached_property
    def scores(self) -> np.ndarray:
        """Per segment: its mean class probability, times a thing's mean instance confidence."""
        ids = self.panoptic.ravel()
        area = np.bincount(ids)[1:]

        def mean(values: object) -> np.ndarray:
            return np.bincount(ids, np.asarray(values).ravel())[1:] / area

        if not self.is_panoptic:
            return mean(self.maps.class_score)
        is_thing = self.info.is_thing[self.segmentation.classes]
        return mean(self.maps.class_score) * np.where(is_thing, mean(self.maps.instance_score), 1)
