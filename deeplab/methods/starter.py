"""What starter recipes are made from: the data, the hardware, and rules of thumb for sizes."""

import dataclasses
import math
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from deeplab.datasets.source import Source
from deeplab.datasets.survey import Survey
from deeplab.ops.resize import DEEPLAB_GRID, Grid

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
    is_small: bool = False  # Whether the published networks are too large for it.

    @property
    def backbone_options(self) -> str:
        return f"""backbone {{
  name: "{self.backbone}"
  # Downloaded once. A resumed run no longer needs them.
  pretrained_weights: "{self.weights}"
}}"""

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
    is_small=True,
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
    batch_size: int
    object_side: float  # Of the median thing.
    thing_area_limit: int
    stuff_area_limit: int

    @classmethod
    def fit(cls, survey: Survey, budget: Budget, grid: Grid = DEEPLAB_GRID) -> Self:
        # Without things, no detail calls for more than the smallest size.
        things = survey.thing_sides if survey.thing_sides.size else np.array([0.25])
        stuff = survey.stuff_sides if survey.stuff_sides.size else np.array([0.0])
        side = grid.snap(np.clip(budget.object_side / np.median(things), *budget.image_sides))
        things, stuff = things * side, stuff * side

        shapes = survey.sizes * side / survey.sizes.max(axis=1, keepdims=True)
        crop = np.clip(1.5 * np.percentile(things, 90), *budget.crops)  # Most objects fit in.
        height, width = (grid.snap(min(crop, usual)) for usual in np.median(shapes, axis=0))
        eval_height, eval_width = (grid.snap(largest, math.ceil) for largest in shapes.max(axis=0))

        pixels = min(budget.pixels, _MOST_EPOCHS * survey.images * np.median(shapes.prod(axis=1)))
        return cls(
            image_side=side,
            crop=(height, width),
            eval_crop=(eval_height, eval_width),
            steps=max(300, 100 * round(pixels / (budget.batch_size * height * width) / 100)),
            batch_size=budget.batch_size,
            object_side=float(np.median(things)),
            # Predictions that are smaller than nearly every true segment are mostly specks.
            thing_area_limit=int(np.percentile(things, 5) ** 2 / 2),
            stuff_area_limit=int(np.percentile(stuff, 10) ** 2 / 2),
        )


class StarterData(NamedTuple):
    training: Source
    evaluation: Source
    survey: Survey


class Recipe(NamedTuple):
    """A method's part of a new config. The texts go into the messages that the comments name."""

    plan: Plan
    model: str  # model_options
    losses: str  # loss_options
    solver: str  # solver_options
    scales: tuple[float, float]  # The range by which training photos are zoomed.
    targets: str  # Both splits.
    evaluator: str  # evaluator_options
