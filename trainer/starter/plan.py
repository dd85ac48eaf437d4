"""Rules of thumb that turn a survey of the data into sizes and a schedule."""

import dataclasses
import math
from collections.abc import Callable
from typing import Self

import numpy as np
import tensorflow as tf

from deeplab.datasets.survey import Survey

_MOST_EPOCHS = 300


@dataclasses.dataclass(frozen=True)
class Budget:
    """What a kind of hardware can afford."""

    hardware: str
    backbone: str
    weights: str
    width: int  # Of the decoders and heads.
    object_side: int  # The size, in pixels, that the median object is scaled to ...
    image_sides: tuple[int, int]  # ... as far as the image's longer side stays in this range.
    crops: tuple[int, int]
    pixels: float  # Seen over the whole run.
    learning_rate: float
    batch_size: int = 8  # For each device.
    # Mask transformers, relative to the published ones.
    narrowing: float = 1
    transformer_narrowing: float = 1
    shallowing: float = 1

    def for_whole_images(self) -> Self:
        """Fewer and smaller images, for methods that must train on more than a window."""
        side = self.crops[1]
        return dataclasses.replace(
            self,
            image_sides=(self.image_sides[0], side),
            crops=(side, side),
            batch_size=self.batch_size // 2,
            pixels=0.75 * self.pixels,
        )


CPU = Budget(
    hardware="a CPU",
    backbone="resnet18",
    weights="hf://timm/resnet18.a1_in1k",
    width=64,
    object_side=24,
    image_sides=(257, 513),
    crops=(193, 257),
    pixels=5.2e8,  # Under a quarter of an hour on two cores.
    learning_rate=0.004,
    narrowing=0.125,
    transformer_narrowing=0.375,
    shallowing=0.34,
)
GPU = Budget(
    hardware="a GPU",
    backbone="resnet50_standard",
    weights="hf://timm/resnet50.a1_in1k",
    width=192,
    object_side=40,
    image_sides=(385, 1025),
    crops=(385, 513),
    pixels=4e10,
    learning_rate=0.001,
)


def budget_here() -> Budget:
    gpus = tf.config.list_physical_devices("GPU")
    return dataclasses.replace(GPU, batch_size=GPU.batch_size * len(gpus)) if gpus else CPU


@dataclasses.dataclass(frozen=True)
class Plan:
    """Lengths and areas are in pixels of the resized images."""

    image_side: int
    crop: tuple[int, int]
    eval_crop: tuple[int, int]
    steps: int
    sigma: int
    nms_kernel: int
    thing_area_limit: int
    stuff_area_limit: int
    max_things: int
    slots: int

    @classmethod
    def fit(cls, survey: Survey, budget: Budget) -> Self:
        # Without things, no detail calls for more than the smallest size.
        things = survey.thing_sides if survey.thing_sides.size else np.array([0.25])
        stuff = survey.stuff_sides if survey.stuff_sides.size else np.array([0.0])
        side = _on_grid(np.clip(budget.object_side / np.median(things), *budget.image_sides))
        things, stuff = things * side, stuff * side

        shapes = survey.sizes * side / survey.sizes.max(axis=1, keepdims=True)
        crop = np.clip(1.5 * np.percentile(things, 90), *budget.crops)  # Most objects fit in.
        height, width = (_on_grid(min(crop, usual)) for usual in np.median(shapes, axis=0))
        eval_height, eval_width = (_on_grid(largest, math.ceil) for largest in shapes.max(axis=0))

        pixels = min(budget.pixels, _MOST_EPOCHS * survey.images * np.median(shapes.prod(axis=1)))
        room = 16 * math.ceil((survey.most_things + 1) / 16)
        return cls(
            image_side=side,
            crop=(height, width),
            eval_crop=(eval_height, eval_width),
            steps=max(300, 100 * round(pixels / (budget.batch_size * height * width) / 100)),
            sigma=round(float(np.clip(np.median(things) / 6, 3, 8))),
            nms_kernel=2 * round(float(np.clip(np.median(things) / 4, 3, 20))) + 1,
            # Predictions that are smaller than nearly every true segment are mostly specks.
            thing_area_limit=int(np.percentile(things, 5) ** 2 / 2),
            stuff_area_limit=int(np.percentile(stuff, 10) ** 2 / 2),
            max_things=room,
            slots=min(room + 16, 256),
        )


def _on_grid(length: float, rounding: Callable[[float], int] = round) -> int:
    """The form 32 k + 1, at which every feature map lines up with the image's corners."""
    return 32 * max(rounding((float(length) - 1) / 32 - 1e-6), 1) + 1
