"""What a model says of one image, at the image's own size."""

import dataclasses
import functools

import numpy as np

from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.segmentation import Segmentation
from deeplab.types import LabelMaps


@dataclasses.dataclass(frozen=True)
class Prediction:
    info: DatasetInfo
    maps: LabelMaps  # NumPy arrays.

    @property
    def is_panoptic(self) -> bool:
        return self.maps.category is not None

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
        count = len(self.segmentation.ids)
        rows = self.segmentation.paint(np.arange(count), void=count).ravel()
        area = np.bincount(rows, minlength=count)[:count]
        class_score, instance_score = (
            np.bincount(rows, np.asarray(values).ravel(), minlength=count)[:count] / area
            for values in (self.maps.class_score, self.maps.instance_score)
        )
        return class_score * np.where(
            self.info.is_thing[self.segmentation.classes], instance_score, 1
        )
