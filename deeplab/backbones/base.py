"""The interface that lets any backbone serve any head."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import ClassVar

import tensorflow as tf

from deeplab.layers.activations import Activation
from deeplab.layers.base import Layer
from deeplab.layers.conv import Conv
from deeplab.layers.norm import BatchNorm, Norm
from deeplab.protos.model_pb2 import TransformerOptions
from deeplab.weights.encoder import DEEPLAB2_FAMILY
from deeplab.weights.pretrained_config import PretrainedConfig
from deeplab.weights.rules import Scheme

Features = dict[str, tf.Tensor]

DROP_PATH_SCHEDULES = ("constant", "linear")


@dataclasses.dataclass(frozen=True)
class BackboneSettings:
    """The choices that a config can make, under the config's names."""

    norm: Norm = dataclasses.field(default_factory=Norm)
    output_stride: int = 32
    use_squeeze_and_excite: bool = False
    drop_path_keep_prob: float = 1.0
    drop_path_schedule: str = "constant"
    stem_width_multiplier: float = 1.0
    backbone_width_multiplier: float = 1.0
    backbone_layer_multiplier: float = 1.0
    use_sac_beyond_stride: int = -1
    transformer_width_multiplier: float = 1.0
    num_mask_slots: int = 128
    transformer: TransformerOptions = dataclasses.field(default_factory=TransformerOptions)

    def keep_prob(self, progress: float) -> float:
        """The chance that a block is kept, `progress` of the way from the stem to the end."""
        share = progress if self.drop_path_schedule == "linear" else 1.0
        return 1 - (1 - self.drop_path_keep_prob) * share


class Backbone(Layer):
    """Maps normalised [B, H, W, 3] images to features by name.

    Each has `res1` to `res5`, at nominal strides 2 to 32, and `stage1` to `stage5`: the same
    features before their activation, where there is one to leave out. `backbone_output` is the
    deepest feature that comes pretrained. `strides` lists all the maps. Its `grid` becomes the
    whole model's, and its `conventions` are saved with its weights.
    """

    family: ClassVar[str] = DEEPLAB2_FAMILY
    """Tells apart networks that have the same keys and shapes but compute differently."""

    classifier_input: ClassVar[str] = "backbone_output"
    """The feature that an ImageNet classifier pools."""

    is_transformer: ClassVar[bool] = False
    """Such features are good as they come, so starter recipes tune them little or not at all."""

    encode: Callable[..., tf.Tensor] | None = None
    """From one uint8 image to what its pretrained part gives, if a step can take that instead."""

    depth = 0
    """The number of its blocks, if they can be frozen or slowed one by one."""

    def __init__(self, variant: str, settings: BackboneSettings) -> None:
        super().__init__("encoder")
        self.variant, self.conventions = variant, PretrainedConfig()
        self.strides: dict[str, int] = {
            f"{kind}{level}": min(2**level, settings.output_stride)
            for kind in ("res", "stage")
            for level in range(1, 6)
        }
        self.strides["backbone_output"] = settings.output_stride

    def schemes(self) -> Sequence[Scheme]:
        """How other libraries name this network's tensors."""
        return ()

    def is_pretrained(self, key: str) -> bool:
        """Whether pretrained weights hold this part. Any other starts fresh, and is the head's."""
        return True

    def layer_of(self, key: str) -> int:
        """The block of a pretrained variable, from 1 to `depth`; 0 for what comes before them."""
        return 0

    def adopt(self, conventions: PretrainedConfig) -> None:
        """Takes effect in functions that are traced afterwards."""
        self.conventions = conventions
        for key, part in self.walk():
            if isinstance(part, BatchNorm) and self.is_pretrained(key):
                part.epsilon = conventions.batchnorm_epsilon or part.configured_epsilon
            elif isinstance(part, Conv):
                part.pads_by_size = conventions.padding == "same"

    def normalize(self, images: tf.Tensor) -> tf.Tensor:
        """From [B, H, W, C] values of 0 to 255 to the float32 input that the weights expect."""
        mean, std = (  # Bands past the third are scaled like an average colour.
            [*colors, *[sum(colors) / 3] * (images.shape[-1] - 3)]
            for colors in (self.conventions.mean, self.conventions.std)
        )
        return (tf.cast(images, tf.float32) / 255 - mean) / std


def with_activations(stages: Features, activation: Activation) -> Features:
    """Completes `stage1` to `stage5` to the features that every backbone has."""
    activated = {name.replace("stage", "res"): activation(maps) for name, maps in stages.items()}
    return {**stages, **activated, "backbone_output": activated["res5"]}


def with_stage_names(activated: Features) -> Features:
    """Completes `res1` to `res5`, for a network that has no features before an activation."""
    stages = {name.replace("res", "stage"): maps for name, maps in activated.items()}
    return {**activated, **stages, "backbone_output": activated["res5"]}
