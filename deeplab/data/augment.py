"""From a whole example to a training crop."""

import dataclasses
import functools

import tensorflow as tf

from deeplab.data import geometry
from deeplab.data.color import autoaugment
from deeplab.ops.randomness import derive
from deeplab.types import Size


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Resize, random scale, crop and flip, done as one resampling; then colour; then padding."""

    crop: Size
    resize: geometry.ResizeRule = dataclasses.field(default_factory=geometry.ResizeRule)
    min_scale: float = 1.0
    max_scale: float = 1.0
    scale_step: float = 0.0
    color_magnitude: float = 0.0  # Scales AutoAugment's magnitudes; 0 turns it off.

    def __call__(
        self,
        image: tf.Tensor,
        label: tf.Tensor,
        seed: tf.Tensor,
        *,
        padding_label: int,
        zoom: float = 1.0,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """An image and a label as in `Batch`, less its first axis, at the size of the crop."""
        scale = zoom * self._scale(derive(seed, 0))
        scaled = geometry.scale_sides(self.resize(tf.shape(label)[:2]), scale)
        window = geometry.draw_window(scaled, self.crop, derive(seed, 1))
        image, label = geometry.cut(image, label, window, self.crop)
        if self.color_magnitude:
            frames = tf.split(image, image.shape[-1] // 3, axis=-1)
            frames = [autoaugment(frame, self.color_magnitude, derive(seed, 2)) for frame in frames]
            image = tf.concat(frames, axis=-1)
        pad = functools.partial(geometry.pad_to, size=self.crop, margin=window.margin)
        image = pad(image, fill=round(geometry.PADDING_GREY))
        if label.shape[2:] != [3]:
            return image, pad(label, fill=padding_label)
        # What is drawn twice as large looks half as far.
        depth = tf.cast(tf.cast(label[..., 2:], tf.float32) / scale, tf.int32)
        return image, tf.concat([pad(label[..., :2], fill=padding_label), pad(depth, fill=0)], -1)

    def _scale(self, seed: tf.Tensor) -> tf.Tensor:
        if not self.scale_step:
            return tf.random.stateless_uniform([], seed, self.min_scale, self.max_scale)
        choices = geometry.scale_choices(self.min_scale, self.max_scale, self.scale_step)
        return tf.gather(choices, tf.random.stateless_uniform([], seed, 0, len(choices), tf.int32))
