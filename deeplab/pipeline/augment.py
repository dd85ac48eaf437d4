"""From a whole example to a training crop."""

import dataclasses
import functools
from typing import TypeVar

import tensorflow as tf

from deeplab.ops.randomness import derive
from deeplab.ops.resize import DEEPLAB_GRID, Grid
from deeplab.pipeline import geometry
from deeplab.pipeline.color import autoaugment
from deeplab.types import Batch, Size, VideoBatch

Sample = TypeVar("Sample", Batch, VideoBatch)


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Resize, random scale, crop and flip, done as one resampling; then colour; then padding."""

    crop: Size
    resize: geometry.ResizeRule = dataclasses.field(default_factory=geometry.ResizeRule)
    min_scale: float = 1.0
    max_scale: float = 1.0
    scale_step: float = 0.0
    color_magnitude: float = 0.0  # Scales AutoAugment's magnitudes; 0 turns it off.
    grid: Grid = DEEPLAB_GRID

    def __call__(
        self, whole: Sample, seed: tf.Tensor, *, padding_label: int, zoom: float = 1.0
    ) -> Sample:
        """One example, as in a batch less its first axis, at the size of the crop."""
        scale = zoom * self._scale(derive(seed, 0))
        scaled = geometry.scale_sides(self.resize(tf.shape(whole.label)), scale)
        window = geometry.draw_window(scaled, self.crop, derive(seed, 1))
        pad = functools.partial(geometry.pad_to, size=self.crop, margin=window.margin)

        def frame(image: tf.Tensor, label: tf.Tensor) -> Batch:
            image, label = geometry.cut(image, label, window, self.crop, self.grid)
            if self.color_magnitude:
                image = autoaugment(image, self.color_magnitude, derive(seed, 2))
            return Batch(pad(image, fill=round(self.grid.padding)), pad(label, fill=padding_label))

        if isinstance(whole, Batch):
            return frame(*whole)
        depth = whole.depth
        if depth is not None:  # What is drawn twice as large looks half as far.
            _, depth = geometry.cut(whole.image[..., :1], depth, window, self.crop, self.grid)
            depth = pad(tf.cast(tf.cast(depth, tf.float32) / scale, tf.int32), fill=0)
        return VideoBatch._make([*frame(*whole[:2]), *frame(*whole[2:4]), depth])

    def _scale(self, seed: tf.Tensor) -> tf.Tensor:
        if not self.scale_step:
            return tf.random.stateless_uniform([], seed, self.min_scale, self.max_scale)
        choices = geometry.scale_choices(self.min_scale, self.max_scale, self.scale_step)
        return tf.gather(choices, tf.random.stateless_uniform([], seed, 0, len(choices), tf.int32))
