"""From a whole example to a training crop, in NumPy and OpenCV."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from deeplab.ops.resize import DEEPLAB_GRID, Grid
from deeplab.pipeline.color import autoaugment
from deeplab.pipeline.geometry import ResizeRule
from deeplab.pipeline.window import Window
from deeplab.types import Size


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Resize, random scale, crop and flip, done as one resampling; then colour; then padding."""

    crop: Size
    resize: ResizeRule = dataclasses.field(default_factory=ResizeRule)
    min_scale: float = 1.0
    max_scale: float = 1.0
    scale_step: float = 0.0
    color_magnitude: float = 0.0  # Scales AutoAugment's magnitudes; 0 turns it off.
    grid: Grid = DEEPLAB_GRID

    def __call__(
        self,
        clip: Sequence[np.ndarray],
        rng: np.random.Generator,
        *,
        padding_label: int,
        zoom: float = 1.0,
    ) -> list[np.ndarray]:
        """Takes and gives what `Source.clip` does: each frame's image and label, and any depth."""
        scale = np.float32(zoom * self._scale(rng))
        scaled = np.maximum((_resized(self.resize, clip[1].shape) * scale).astype(int), 1)
        window, color_seed = Window.draw(scaled, self.crop, rng), rng.integers(2**32)
        crops = []
        for image, label in zip(clip[::2], clip[1::2], strict=False):
            image = window.bilinear(image, self.grid)
            if self.color_magnitude:
                image = autoaugment(image, self.color_magnitude, np.random.default_rng(color_seed))
            crops.append(window.pad(image, round(self.grid.padding)))
            crops.append(window.pad(window.nearest(label, self.grid), padding_label))
        for depth in clip[4:]:  # What is drawn twice as large looks half as far.
            nearer = window.nearest(depth, self.grid).astype(np.float32) / scale
            crops.append(window.pad(nearer.astype(np.int32), 0))
        return crops

    def _scale(self, rng: np.random.Generator) -> float:
        if not self.scale_step:
            return rng.uniform(self.min_scale, self.max_scale)
        return rng.choice(scale_choices(self.min_scale, self.max_scale, self.scale_step))


def scale_choices(smallest: float, largest: float, step: float) -> np.ndarray:
    """Evenly spaced factors with both ends; 0.5 to 2.0 by 0.1 gives sixteen."""
    # The slack absorbs float32 rounding: 0.1 is stored a little too large.
    steps = int((largest - smallest) / step + 1e-3)
    return np.linspace(smallest, largest, max(steps, 1) + 1)


@functools.lru_cache(maxsize=2**14)
def _resized(rule: ResizeRule, size: Size) -> np.ndarray:
    """In float32. The rule is written in TensorFlow, as exports hold it."""
    with tf.device("CPU"):
        return rule(tf.constant(size)).numpy().astype(np.float32)
