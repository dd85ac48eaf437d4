"""What starter recipes are made from: the data, the hardware, and rules of thumb for sizes."""

import dataclasses
import math
from typing import NamedTuple, Self

import numpy as np

from deeplab.backbones.catalog import BACKBONES
from deeplab.backbones.dino import encoded_bytes
from deeplab.backbones.pretrained import Pretrained
from deeplab.config.load import quote
from deeplab.datasets.source import Source
from deeplab.datasets.survey import Survey
from deeplab.errors import ConfigError
from deeplab.ops.resize import Grid
from deeplab.protos.dataset_pb2 import DatasetOptions
from deeplab.protos.model_pb2 import TransformerOptions

_MOST_EPOCHS = 300
_USUAL_IMAGES = 400  # For which a budget's `pixels` are meant.
_MOST_EVALUATIONS, _EVALUATION_SHARE = 4, 0.1  # Of a run's time.
_SAVING_SECONDS = 3.0  # With each evaluation.
_FEWEST_STEPS, _FEWEST_SCORED = 50, 20
_WORTH_TILING = 1.5  # Objects that would come out so many times too small.
_CROP_BYTES = 3 + 4  # For each pixel: its colour and its label.


@dataclasses.dataclass(frozen=True)
class Budget:
    """What a kind of hardware can afford."""

    hardware: str
    width: int  # Of the decoders and heads.
    object_side: int  # The size, in pixels, that the median object is scaled to ...
    image_sides: tuple[int, int]  # ... as far as the image's longer side stays in this range.
    crops: tuple[int, int]
    pixels: float  # Seen over the whole run.
    learning_rate: float
    batch_size: int = 8  # For each device.
    is_small: bool = False  # Whether the published networks are too large for it.
    backbone: Pretrained = Pretrained.find("resnet18")  # noqa: RUF009
    backbone_rate: float = 0.3  # As a share of the head's.
    layer_decay: float = 1.0
    echoes: int = 1  # How often each crop is learnt from.
    may_tile: bool = False  # Whether small objects keep their size past `image_sides`.
    transformer: TransformerOptions = dataclasses.field(default_factory=TransformerOptions)
    growth: float = 0.0  # A large dataset gets more pixels, by this power of its size.

    @property
    def grid(self) -> Grid:
        return BACKBONES[self.backbone.name].build.grid

    @property
    def backbone_options(self) -> str:
        return f"""backbone {{
  name: "{self.backbone.name}"
  # Downloaded once. A resumed run no longer needs them.
  pretrained_weights: {quote(self.backbone.weights)}
}}"""

    @property
    def backbone_solver_options(self) -> str:
        frozen = "# The backbone is frozen. On a GPU, try 0.03.\n" * (not self.backbone_rate)
        decay = f"\nbackbone_layer_decay: {self.layer_decay}" * (self.layer_decay < 1)
        return f"{frozen}backbone_learning_rate_multiplier: {self.backbone_rate}{decay}"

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
    width=192,
    object_side=40,
    image_sides=(385, 1025),
    crops=(385, 513),
    pixels=4e10,
    learning_rate=0.001,
)
# A transformer's features are good as they are, and cost a CPU far more than the rest of a step.
FROZEN_ON_CPU = dataclasses.replace(
    CPU,
    object_side=21,
    image_sides=(384, 640),
    crops=(384, 448),
    pixels=1.1e9,
    learning_rate=0.008,
    batch_size=4,
    backbone_rate=0,
    echoes=10,
    growth=0.5,
)
TUNED_ON_GPU = dataclasses.replace(
    GPU,
    image_sides=(512, 1024),
    crops=(512, 512),
    pixels=8e9,
    backbone_rate=0.05,
    layer_decay=0.8,
    growth=0.5,
)


def budget_for(backbone: Pretrained, gpus: int) -> Budget:
    is_transformer = BACKBONES[backbone.name].build.is_transformer
    on_cpu, on_gpu = (FROZEN_ON_CPU, TUNED_ON_GPU) if is_transformer else (CPU, GPU)
    budget = dataclasses.replace(on_gpu, batch_size=on_gpu.batch_size * gpus) if gpus else on_cpu
    return dataclasses.replace(budget, backbone=backbone)


class Pace(NamedTuple):
    """Seconds on one computer."""

    start: float
    batch: float  # To make new crops for a step.
    step: float
    photo: float  # To evaluate one.
    overlaps: bool  # Whether steps run on a device of their own, while crops are made.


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
    photo_side: int = 0  # The longest, as stored.
    uses_tiles: bool = False
    backbone_waits: bool = False  # For the head's warm-up.
    echoes: int = 1
    pixel_bytes: int = _CROP_BYTES  # Of a crop that is kept for its echoes.
    evaluations: int = _MOST_EVALUATIONS
    scored_images: int | None = None  # If not all.

    @classmethod
    def fit(cls, survey: Survey, budget: Budget) -> Self:
        grid = budget.grid
        # Without things, no detail calls for more than the smallest size.
        things = survey.thing_sides if survey.thing_sides.size else np.array([0.25])
        stuff = survey.stuff_sides if survey.stuff_sides.size else np.array([0.0])
        side = grid.snap(np.clip(budget.object_side / np.median(things), *budget.image_sides))
        longest = survey.sizes.max(axis=1)
        needed = min(budget.object_side / np.median(things), np.median(longest))
        if uses_tiles := bool(budget.may_tile and needed > _WORTH_TILING * side):
            side = grid.snap(needed)
        things, stuff = things * side, stuff * side

        shapes = survey.sizes * side / survey.sizes.max(axis=1, keepdims=True)
        crop = np.clip(1.5 * np.percentile(things, 90), *budget.crops)  # Most objects fit in.
        height, width = (grid.snap(min(crop, usual)) for usual in np.median(shapes, axis=0))
        eval_height, eval_width = (grid.snap(largest, math.ceil) for largest in shapes.max(axis=0))
        if uses_tiles:
            eval_height, eval_width = height, width

        pixels = budget.pixels * max(survey.images / _USUAL_IMAGES, 1) ** budget.growth
        pixels = min(pixels, _MOST_EPOCHS * survey.images * np.median(shapes.prod(axis=1)))
        return cls(
            image_side=side,
            crop=(height, width),
            eval_crop=(eval_height, eval_width),
            steps=max(300, 100 * round(pixels / (budget.batch_size * height * width) / 100)),
            batch_size=budget.batch_size,
            object_side=float(np.median(things)),
            # Predictions that are smaller than nearly every true segment are mostly specks.
            thing_area_limit=int(np.percentile(things, 5) ** 2 / 2),
            stuff_area_limit=0 if uses_tiles else int(np.percentile(stuff, 10) ** 2 / 2),
            photo_side=int(longest.max()),
            uses_tiles=uses_tiles,
            echoes=budget.echoes,
            pixel_bytes=_CROP_BYTES + encoded_bytes(budget.backbone.name),
        )

    @property
    def echo_steps(self) -> int:
        """Of each of as few equal rounds as the cache has room for."""
        step_bytes = self.batch_size * math.prod(self.crop) * self.pixel_bytes
        room = max((DatasetOptions.Echo().cache_megabytes << 20) // step_bytes, 1)
        new_steps = self.steps / self.echoes
        return math.ceil(new_steps / math.ceil(new_steps / room))

    def evaluating(self, images: int) -> Self:
        """With echoes, a photo costs as much to score as a crop does to make and learn from."""
        if self.echoes == 1:
            return self
        images *= round(max(self.image_side / max(self.eval_crop), 1) ** 2)  # Its tiles.
        affordable = _EVALUATION_SHARE * 2 * self.steps * self.batch_size / self.echoes / images
        return dataclasses.replace(self, evaluations=_evaluations(affordable))

    def lasting(self, minutes: float, pace: Pace, images: int) -> Self:
        """`images` are the validation split's. Only some are scored if all would take too long."""
        seconds = 60 * minutes - pace.start
        scored = min(images, max(int(2 * _EVALUATION_SHARE * seconds / pace.photo), _FEWEST_SCORED))
        evaluation = scored * pace.photo + _SAVING_SECONDS
        evaluations = _evaluations(_EVALUATION_SHARE * seconds / evaluation)
        costs = (pace.step, pace.batch / self.echoes)
        step = max(costs) if pace.overlaps else sum(costs)
        if (steps := int((seconds - evaluations * evaluation) / step)) < _FEWEST_STEPS:
            least = (pace.start + evaluation + _FEWEST_STEPS * step) / 60
            raise ConfigError(
                f"--minutes {minutes:g} is too short to start, train and evaluate on this "
                f"computer. Give {math.ceil(least)} or more."
            )
        return dataclasses.replace(
            self,
            steps=steps,
            evaluations=evaluations,
            scored_images=scored if scored < images else None,
        )


def _evaluations(affordable: float) -> int:
    return min(max(int(affordable), 1), _MOST_EVALUATIONS)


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
