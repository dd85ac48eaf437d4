"""Every backbone by name, and the settings that it can follow."""

from collections.abc import Callable
from typing import NamedTuple

from deeplab.backbones import convnext, efficientnet, mobilenet, resnet, stacked, standard_resnet
from deeplab.backbones.base import Backbone, BackboneSettings


class Family(NamedTuple):
    build: Callable[[str, BackboneSettings], Backbone]
    settings: tuple[str, ...]  # The fields of `BackboneSettings` that have an effect.
    output_strides: tuple[int, ...] = (4, 8, 16, 32)


_DROP_PATH = ("drop_path_keep_prob", "drop_path_schedule")
_RESNET = (
    *_DROP_PATH,
    *("stem_width_multiplier", "backbone_width_multiplier", "backbone_layer_multiplier"),
    *("use_squeeze_and_excite", "use_sac_beyond_stride"),
)
_MOBILENET = ("use_squeeze_and_excite", "backbone_width_multiplier")
_MAX = Family(stacked.StackedResNet, (*_RESNET, "transformer_width_multiplier"), (8, 16, 32))

BACKBONES: dict[str, Family] = {
    **dict.fromkeys(resnet.DESIGNS, Family(resnet.ResNet, _RESNET)),
    **dict.fromkeys(standard_resnet.DESIGNS, Family(standard_resnet.StandardResNet, _DROP_PATH)),
    **dict.fromkeys(mobilenet.DESIGNS, Family(mobilenet.MobileNetV3, _MOBILENET)),
    **dict.fromkeys(efficientnet.DESIGNS, Family(efficientnet.EfficientNet, _DROP_PATH)),
    **dict.fromkeys(convnext.DESIGNS, Family(convnext.ConvNeXt, _DROP_PATH, (32,))),
    "max_deeplab_s": _MAX,
    "max_deeplab_l": _MAX,
    "max_deeplab_l_backbone": _MAX._replace(settings=_RESNET),
}
