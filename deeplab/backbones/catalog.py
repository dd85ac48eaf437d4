"""Every backbone by name, and the settings that it can follow. Other packages may add to it."""

from typing import NamedTuple

from deeplab.backbones import (
    convnext,
    dino,
    efficientnet,
    moat,
    mobilenet,
    resnet,
    stacked,
    standard_resnet,
)
from deeplab.backbones.base import Backbone


class Family(NamedTuple):
    build: type[Backbone]
    settings: tuple[str, ...] = ()  # The fields of `BackboneSettings` that have an effect.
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
    **dict.fromkeys(resnet.VARIANTS, Family(resnet.ResNet, _RESNET)),
    **dict.fromkeys(standard_resnet.VARIANTS, Family(standard_resnet.StandardResNet, _DROP_PATH)),
    **dict.fromkeys(mobilenet.VARIANTS, Family(mobilenet.MobileNetV3, _MOBILENET)),
    **dict.fromkeys(efficientnet.VARIANTS, Family(efficientnet.EfficientNet, _DROP_PATH)),
    **dict.fromkeys(convnext.VARIANTS, Family(convnext.ConvNeXt, _DROP_PATH, (32,))),
    **dict.fromkeys(moat.VARIANTS, Family(moat.Moat, _DROP_PATH, (32,))),
    **dict.fromkeys(dino.VARIANTS, Family(dino.Dino, (*_DROP_PATH, "transformer"), (16, 32))),
    "max_deeplab_s": _MAX,
    "max_deeplab_l": _MAX,
    "max_deeplab_l_backbone": _MAX._replace(settings=_RESNET),
}
