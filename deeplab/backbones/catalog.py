"""Every backbone by name, and the settings that it can follow."""

from collections.abc import Callable
from typing import NamedTuple

from deeplab.backbones import mobilenet, resnet, standard_resnet
from deeplab.backbones.base import Backbone, BackboneSettings


class Family(NamedTuple):
    build: Callable[[str, BackboneSettings], Backbone]
    settings: tuple[str, ...]  # The fields of `BackboneSettings` that have an effect.
    output_strides: tuple[int, ...] = (8, 16, 32)


_DROP_PATH = ("drop_path_keep_prob", "drop_path_schedule")
_SCALING = ("stem_width_multiplier", "backbone_width_multiplier", "backbone_layer_multiplier")

BACKBONES: dict[str, Family] = {
    **dict.fromkeys(
        resnet.DESIGNS, Family(resnet.ResNet, ("use_squeeze_and_excite", *_DROP_PATH, *_SCALING))
    ),
    **dict.fromkeys(standard_resnet.DESIGNS, Family(standard_resnet.StandardResNet, _DROP_PATH)),
    **dict.fromkeys(
        mobilenet.DESIGNS,
        Family(mobilenet.MobileNetV3, ("use_squeeze_and_excite", "backbone_width_multiplier")),
    ),
}
