"""What a method declares in order to be configured, trained, evaluated and run."""

import abc
import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import ClassVar, Generic, NamedTuple, Protocol, TypeVar

import keras
import numpy as np
import tensorflow as tf

from deeplab.backbones.base import Backbone
from deeplab.config.validator import ConfigValidator
from deeplab.datasets.bands import Bands
from deeplab.datasets.info import DatasetInfo
from deeplab.layers.base import Layer
from deeplab.methods.starter import Budget, Recipe, StarterData
from deeplab.ops.precision import POLICIES, resolve_precision
from deeplab.ops.resize import Grid
from deeplab.pipeline.geometry import ResizeAndPad
from deeplab.pipeline.targets import TargetOptions
from deeplab.postprocess.thresholds import Thresholds
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.types import AnyBatch, LabelMaps, Size

Outputs = TypeVar("Outputs", bound=tuple[object, ...])
Targets = TypeVar("Targets", bound=tuple[object, ...])
State = TypeVar("State", bound=tuple[object, ...])
_TrackedOutputs = TypeVar("_TrackedOutputs", contravariant=True)

METHODS: "dict[str, type[Method]]" = {}
"""By name. A subclass of `Method` that has a `name` enters itself."""


class Network(Layer):
    """A backbone and what follows it. It computes outputs and nothing else.

    Its last layers each have a `role`, by which weights for other classes are adapted.
    """

    encoder: Backbone

    def __init__(self) -> None:
        super().__init__("network")

    @property
    def checkpoint_items(self) -> dict[str, Layer]:
        """The layers by their place in a checkpoint: "encoder", "semantic_last_layer" and so on."""
        return dict(self.parts())


class Tracker(Protocol[_TrackedOutputs, State]):
    """How a video model takes frames one by one. Its state is a NamedTuple of tensors."""

    def start(self, size: Size) -> State:
        """The state before a sequence's first frame."""

    def network_input(self, image: tf.Tensor, state: State) -> tf.Tensor:
        """What `forward` takes for a resized [H, W, 3] frame."""

    def track(
        self, image: tf.Tensor, outputs: _TrackedOutputs, maps: LabelMaps, state: State
    ) -> tuple[LabelMaps, State]:
        """The maps with tracks for instance numbers, and the state for the next frame."""


class Inputs(NamedTuple):
    """What a method needs beside a photo and its label, named as in `DatasetOptions`."""

    use_two_frames: bool = False
    use_next_frame: bool = False
    use_depth: bool = False


@dataclasses.dataclass(frozen=True)
class ParameterGroup:
    """The variables of one optimizer, by their checkpoint keys."""

    title: str
    variables: dict[str, keras.Variable]
    multiplier: float  # Of the learning rate.
    shares: dict[str, float] = dataclasses.field(default_factory=dict)  # Of that rate, if not 1.

    @property
    def parameters(self) -> int:
        return sum(math.prod(variable.shape) for variable in self.variables.values())


class Method(abc.ABC, Generic[Outputs, Targets]):
    """An instance is a *model*: a network with its targets, losses and post-processing.

    `Outputs` and `Targets` are NamedTuples of tensors, whose first axis is the batch.
    """

    name: ClassVar[str]
    """Of its message in `ModelOptions`, or as `custom { name: ... }` gives it."""

    title: ClassVar[str]
    class_count_field: ClassVar[str] = "custom.num_classes"
    """The path, within `ModelOptions`, of the field that holds the number of classes."""

    starter_backbones: ClassVar[tuple[str, str]] = ("resnet18", "resnet50_standard")
    """What `deeplab init` gives it on a CPU, and on a GPU."""

    postprocesses_for_photo: ClassVar[bool] = False
    """Whether it resizes its outputs to each photo before it decides, and not its labels after."""

    overflows: ClassVar[Mapping[str, str]] = {}
    """Ways in which an image can hold more than the method has room for, each with advice."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            METHODS[cls.name] = cls

    def __init__(self, config: ExperimentOptions, info: DatasetInfo) -> None:
        """Takes a config that has been checked."""
        self._config, self.info = config, info
        self.bands = Bands.of(config.model_options.photos)
        self.thresholds: Thresholds | None = None  # They come with trained weights.
        keras.utils.set_random_seed(config.trainer_options.seed)
        previous = keras.config.dtype_policy()
        self.precision = resolve_precision(config.trainer_options.precision)
        keras.config.set_dtype_policy(POLICIES[self.precision])
        try:
            self.network = self.create_network()
            for _, part in [("", self.network), *self.network.walk()]:
                if isinstance(part, Layer):
                    part.grid = self.grid
            side = self.grid.snap(32)  # Layers make their variables when first run.
            self.forward(tf.zeros([1, side, side, self.input_channels]))
        finally:
            keras.config.set_dtype_policy(previous)

    # ---- The config ----

    @property
    def config(self) -> ExperimentOptions:
        return self._config

    @classmethod
    @abc.abstractmethod
    def check(cls, validator: ConfigValidator, *, training: bool) -> None:
        """Notes what this method cannot follow in an `ExperimentOptions`."""

    @classmethod
    def translate(cls, config: ExperimentOptions) -> None:
        """Rewrites a config that means this method, but spells it as DeepLab2 did."""
        return

    @classmethod
    def inputs(cls, config: ExperimentOptions) -> Inputs:
        return Inputs()

    @classmethod
    def recipe(cls, data: StarterData, budget: Budget) -> Recipe | None:
        """What `deeplab init` writes, if the method has a starter recipe."""
        return None

    # ---- The network ----

    @abc.abstractmethod
    def create_network(self) -> Network: ...

    @property
    def grid(self) -> Grid:
        return self.network.encoder.grid

    @property
    def input_channels(self) -> int:
        """Of what `forward` takes."""
        return self.bands.channels

    @property
    def encoder_channels(self) -> int:
        return self.input_channels

    @abc.abstractmethod
    def forward(self, images: tf.Tensor, *, training: bool = False) -> Outputs:
        """float32 outputs for [B, H, W, C] images with values from 0 to 255."""

    # ---- Training ----

    @property
    @abc.abstractmethod
    def loss_names(self) -> list[str]:
        """The keys of `losses` in training."""

    @abc.abstractmethod
    def targets(self, labels: tf.Tensor, options: TargetOptions) -> Targets:
        """What `losses` compares the outputs with, from int32 [B, H, W] labels."""

    def input_and_targets(
        self, batch: AnyBatch, options: TargetOptions
    ) -> tuple[tf.Tensor, Targets]:
        """For a training step."""
        return batch.image, self.targets(batch.label, options)

    @abc.abstractmethod
    def losses(self, targets: Targets, outputs: Outputs) -> dict[str, tf.Tensor]:
        """Each weighted term of the loss, as [B]."""

    def find_overflows(self, targets: Targets, outputs: Outputs) -> list[tf.Tensor]:
        """For each of `overflows`, which images of the batch it befalls, as bool [B]."""
        return []

    def follow_schedule(self, progress: tf.Tensor) -> None:
        """After each update, for variables that go by the share of training that is done."""
        return

    def parameter_groups(self, backbone_multiplier: float) -> tuple[ParameterGroup, ParameterGroup]:
        """The head's, and that of the variables that come pretrained, less any frozen blocks."""
        head, backbone = (
            ParameterGroup("head", {}, 1.0),
            ParameterGroup("backbone", {}, backbone_multiplier),
        )
        encoder, solver = self.network.encoder, self._config.trainer_options.solver_options
        for key, variable in self.network.variables_by_key().items():
            if not variable.trainable:
                continue
            if not (key.startswith("encoder/") and encoder.is_pretrained(key)):
                head.variables[key] = variable
                continue
            blocks_above = encoder.depth - encoder.layer_of(key)
            if not 0 < solver.backbone_tuned_blocks <= blocks_above:
                backbone.variables[key] = variable
                backbone.shares[key] = solver.backbone_layer_decay**blocks_above
        return head, backbone

    # ---- Inference ----

    @property
    @abc.abstractmethod
    def is_panoptic(self) -> bool:
        """Whether predictions have instances, and not only classes."""

    def settle(self) -> None:
        """Once its weights are final, so that what is traced afterwards may build on them."""
        return

    def resizing(self, usual: ResizeAndPad) -> ResizeAndPad:
        """How photos are fitted to the network, from what the config says."""
        return dataclasses.replace(usual, grid=self.grid)

    @abc.abstractmethod
    def postprocess(self, outputs: Outputs, size: Size) -> LabelMaps:
        """Label maps at the input's `size`, from one image's outputs without the batch axis."""

    def postprocess_for_photo(
        self, outputs: Outputs, frame: Size, used: Size | tf.Tensor, size: Size | tf.Tensor
    ) -> LabelMaps:
        """With `postprocesses_for_photo`: maps of the part `used` of the input, at `size`."""
        raise NotImplementedError

    def merge_views(self, images: tf.Tensor, scales: Sequence[float], flip: bool) -> Outputs:
        """`forward`, over resized and mirrored views. Without it, `check` must refuse them."""
        raise NotImplementedError

    @property
    def tracker(self) -> Tracker | None:
        return None

    def pixel_outputs(self, outputs: Outputs, used: Size, size: Size) -> dict[str, tf.Tensor]:
        """For exports: one image's outputs by DeepLab2's names, with the part `used` at `size`."""
        return {}

    # ---- Pictures ----

    def pictures(self, outputs: Outputs) -> Mapping[str, np.ndarray]:
        """Colour pictures of one image's outputs that show how this method works."""
        return {}

    @classmethod
    def target_pictures(
        cls, config: ExperimentOptions, label: tf.Tensor, info: DatasetInfo
    ) -> Mapping[str, np.ndarray]:
        """The same for the targets of one training crop, by title."""
        return {}
