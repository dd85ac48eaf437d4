"""The interface that lets any backbone serve any head."""

import dataclasses
from typing import ClassVar

import tensorflow as tf

from deeplab.layers.activations import Activation
from deeplab.layers.norm import Norm
from deeplab.weights.encoder import Encoder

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

    def keep_prob(self, progress: float) -> float:
        """The chance that a block is kept, `progress` of the way from the stem to the end."""
        share = progress if self.drop_path_schedule == "linear" else 1.0
        return 1 - (1 - self.drop_path_keep_prob) * share


class Backbone(Encoder):
    """Maps normalised [B, H, W, 3] images to features by name.

    Each has `res1` to `res5`, at nominal strides 2 to 32, and `stage1` to `stage5`: the same
    features before their activation, where there is one to leave out. `backbone_output` is the
    deepest feature that comes pretrained. `strides` lists all the maps.
    """

    classifier_input: ClassVar[str] = "backbone_output"
    """The feature that an ImageNet classifier pools."""

    def __init__(self, variant: str, settings: BackboneSettings) -> None:
        super().__init__(variant)
        self.strides: dict[str, int] = {
            f"{kind}{level}": min(2**level, settings.output_stride)
            for kind in ("res", "stage")
            for level in range(1, 6)
        }
        self.strides["backbone_output"] = settings.output_stride


def with_activations(stages: Features, activation: Activation) -> Features:
    """Completes `stage1` to `stage5` to the features that every backbone has."""
    activated = {name.replace("stage", "res"): activation(maps) for name, maps in stages.items()}
    return {**stages, **activated, "backbone_output": activated["res5"]}


def with_stage_names(activated: Features) -> Features:
    """Completes `res1` to `res5`, for a network that has no features before an activation."""
    stages = {name.replace("res", "stage"): maps for name, maps in activated.items()}
    return {**activated, **stages, "backbone_output": activated["res5"]}
