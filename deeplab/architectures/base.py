"""What a method must supply to be trained, evaluated and run."""

import abc
from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

import keras
import numpy as np
import tensorflow as tf

from deeplab.backbones.base import Backbone
from deeplab.config.review import Review
from deeplab.data.targets import TargetOptions
from deeplab.datasets.info import DatasetInfo
from deeplab.layers.base import Layer
from deeplab.ops.precision import POLICIES, resolve_precision
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.types import LabelMaps, Size


class Network(Layer):
    """A backbone and what follows it. It computes outputs and nothing else."""

    encoder: Backbone

    def __init__(self) -> None:
        super().__init__("network")

    @property
    def checkpoint_items(self) -> dict[str, Layer]:
        """The layers by their place in a checkpoint: "encoder", "semantic_last_layer" and so on."""
        return dict(self.parts())


class Tracker(Protocol):
    """How a video model takes frames one by one. Its state is a NamedTuple of tensors."""

    def start(self, size: Size) -> Any:
        """The state before a sequence's first frame."""

    def network_input(self, image: tf.Tensor, state: Any) -> tf.Tensor:
        """What `forward` takes for a fitted [H, W, 3] frame."""

    def track(self, image: tf.Tensor, outputs: Any, maps: LabelMaps, state: Any) -> tuple[Any, Any]:
        """The maps with tracks for instance numbers, and the state for the next frame."""


class Architecture(abc.ABC):
    """A network with its targets, losses and post-processing, made from a checked config."""

    title: ClassVar[str]
    class_count_field: ClassVar[str]
    """The path, within `ModelOptions`, of the field that holds the number of classes."""

    shortfalls: ClassVar[Mapping[str, str]] = {}
    """Ways in which an image can hold more than the method has room for, each with advice."""

    frame_option: ClassVar[str] = ""
    """For a video model, the field of `DatasetOptions` that pairs frames as it needs them."""

    input_channels: ClassVar[int] = 3
    encoder_channels: ClassVar[int] = 3

    def __init__(self, config: ExperimentOptions, info: DatasetInfo) -> None:
        self.config, self.info = config, info
        keras.utils.set_random_seed(config.trainer_options.seed)
        previous = keras.config.dtype_policy()
        self.precision = resolve_precision(config.trainer_options.precision)
        keras.config.set_dtype_policy(POLICIES[self.precision])
        try:
            self.network = self.create_network()
            # Layers make their variables when first run.
            self.forward(tf.zeros([1, 33, 33, self.input_channels]))
        finally:
            keras.config.set_dtype_policy(previous)

    @classmethod
    @abc.abstractmethod
    def check(cls, review: Review, *, training: bool) -> None:
        """Notes what this method cannot follow in an `ExperimentOptions`."""

    @property
    @abc.abstractmethod
    def is_panoptic(self) -> bool:
        """Whether predictions have instances, and not only classes."""

    @property
    @abc.abstractmethod
    def loss_names(self) -> list[str]:
        """The keys of `losses` in training."""

    @abc.abstractmethod
    def create_network(self) -> Network: ...

    @abc.abstractmethod
    def forward(self, images: tf.Tensor, *, training: bool = False, zoom: float = 1.0) -> Any:
        """A NamedTuple of float32 outputs for [B, H, W, C] images with values from 0 to 255.

        With `zoom`, the network sees the images resized, but the outputs keep their shapes.
        """

    @abc.abstractmethod
    def targets(self, labels: tf.Tensor, options: TargetOptions) -> Any:
        """What `losses` compares the outputs with, from labels as in `Batch`."""

    @abc.abstractmethod
    def losses(self, targets: Any, outputs: Any) -> dict[str, tf.Tensor]:
        """Each weighted term of the loss, as [B]."""

    @abc.abstractmethod
    def postprocess(self, outputs: Any, size: Size) -> LabelMaps:
        """Label maps at the input's `size`, from one image's outputs without the batch axis."""

    @property
    def options(self) -> Any:
        """The method's own message."""
        model = self.config.model_options
        return getattr(model, model.WhichOneof("meta_architecture"))

    @property
    def tracker(self) -> Tracker | None:
        return None

    def training_input(self, images: tf.Tensor, targets: Any) -> tf.Tensor:
        """What `forward` takes for a `Batch`'s images."""
        return images

    def find_shortfalls(self, targets: Any, outputs: Any) -> list[tf.Tensor]:
        """For each of `shortfalls`, which images of the batch it befalls, as bool [B]."""
        return []

    def pixel_outputs(self, outputs: Any) -> dict[str, tf.Tensor]:
        """Those of one image's outputs that have the input's size, by DeepLab2's names."""
        return {}

    def pictures(self, outputs: Any) -> Mapping[str, np.ndarray]:
        """Colour pictures of one image's outputs that show how this method works."""
        return {}
