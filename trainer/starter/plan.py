"""Rules of thumb that turn a survey of the data into sizes and a schedule."""

import dataclasses
import math
from collections.abc import Callable
from typing import Self

import numpy as np
import tensorflow as tf

from deeplab.datasets.survey import Survey


@dataclasses.dataclass(frozen=True)
class Budget:
    """What a kind of hardware can afford."""

    hardware: str
    backbone: str
    weights: str
    width: int  # Of the decoders.
    object_side: int  # The size, in pixels, that the median object is scaled to ...
    image_sides: tuple[int, int]  # ... as far as the longer side of the image stays in this range.
    crops: tuple[int, int]
    pixels: float  # Seen over the whole run.
    learning_rate: float
    precision: str = "float32"


# About a quarter of an hour on two cores.
CPU = Budget(
    "a CPU", "resnet18", "hf://timm/resnet18.a1_in1k", 64, 24, (257, 513), (193, 257), 5.2e8, 0.004
)
GPU = Budget(
    "a GPU",
    "resnet50_standard",
    "hf://timm/resnet50.a1_in1k",
    192,
    40,
    (385, 1025),
    (385, 513),
    4e10,
    0.001,
)

_BATCH_SIZE = 8
_MOST_EPOCHS = 300


def budget_here() -> Budget:
    gpus = tf.config.list_physical_devices("GPU")
    if not gpus:
        return CPU
    capability = tf.config.experimental.get_device_details(gpus[0]).get(
        "compute_capability", (0, 0)
    )
    return dataclasses.replace(GPU, precision="bfloat16") if capability >= (8, 0) else GPU


@dataclasses.dataclass(frozen=True)
class Plan:
    """Lengths and areas are in pixels of the resized images."""

    image_side: int
    crop: tuple[int, int]
    eval_crop: tuple[int, int]
    batch_size: int
    steps: int
    sigma: float
    nms_kernel: int
    thing_area_limit: int
    stuff_area_limit: int

    @classmethod
    def fit(cls, survey: Survey, budget: Budget, devices: int = 1) -> Self:
        # Without things, no detail calls for more than the smallest size.
        things = survey.thing_sides if survey.thing_sides.size else np.array([0.25])
        stuff = survey.stuff_sides if survey.stuff_sides.size else np.array([0.0])
        side = _on_grid(np.clip(budget.object_side / np.median(things), *budget.image_sides))
        things, stuff = things * side, stuff * side

        shapes = survey.sizes * side / survey.sizes.max(axis=1, keepdims=True)
        crop_side = np.clip(1.5 * np.percentile(things, 90), *budget.crops)  # Most objects fit in.
        height, width = (_on_grid(min(crop_side, typical)) for typical in np.median(shapes, axis=0))
        eval_height, eval_width = (_on_grid(largest, math.ceil) for largest in shapes.max(axis=0))

        batch_size = _BATCH_SIZE * max(devices, 1)
        pixels = min(budget.pixels, _MOST_EPOCHS * survey.images * np.median(shapes.prod(axis=1)))
        steps = max(300, 100 * round(pixels / (batch_size * height * width) / 100))
        sigma = round(float(np.clip(np.median(things) / 6, 3, 8)), 0)
        return cls(
            image_side=side,
            crop=(height, width),
            eval_crop=(eval_height, eval_width),
            batch_size=batch_size,
            steps=steps,
            sigma=sigma,
            nms_kernel=2 * round(float(np.clip(np.median(things) / 4, 3, 20))) + 1,
            # Predictions that are smaller than nearly every true segment are mostly specks.
            thing_area_limit=int(np.percentile(things, 5) ** 2 / 2),
            stuff_area_limit=int(np.percentile(stuff, 10) ** 2 / 2),
        )


def _on_grid(length: float, rounding: Callable[[float], int] = round) -> int:
    """The form 32 k + 1, at which every feature map lines up with the image's corners."""
    return 32 * max(rounding((float(length) - 1) / 32 - 1e-6), 1) + 1
