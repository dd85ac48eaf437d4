"""Checks of the config messages that several methods share."""

from collections.abc import Collection, Mapping, Sequence

from deeplab.backbones.base import DROP_PATH_SCHEDULES
from deeplab.backbones.catalog import BACKBONES
from deeplab.backbones.dino import shape_of
from deeplab.config.validator import ConfigValidator
from deeplab.layers.conv import CONV_TYPES
from deeplab.losses.pixel import CLASS_DISTANCES, VALUE_DISTANCES
from deeplab.methods.shared.builders import BACKBONE_FIELDS, bare_backbone
from deeplab.protos.trainer_pb2 import LossOptions

_OPTIONAL_BACKBONE_FIELDS = [name for name in BACKBONE_FIELDS if name != "output_stride"]

_DISTANCES: dict[str, Collection[str]] = {
    "semantic_loss": CLASS_DISTANCES,
    "center_loss": VALUE_DISTANCES,
    "regression_loss": VALUE_DISTANCES,
    "motion_loss": VALUE_DISTANCES,
    "next_regression_loss": VALUE_DISTANCES,
    "depth_loss": ("depth_loss",),
}

INSTANCE_TARGET_FIELDS = (
    "sigma",
    "increase_small_instance_weights",
    "thing_id_mask_annotations",
    "max_thing_id",
)
CENTER_FIELDS = ("center_score_threshold", "nms_kernel", "keep_k_centers")
TRANSFORMER_FIELDS = (
    "transformer_post_processing",
    "pixel_confidence_threshold",
    "transformer_class_confidence_threshold",
    "maskwise_postprocessing",
)


def check_backbone(backbone: ConfigValidator, *, any_stride: bool = False) -> Mapping[str, int]:
    """Returns the stride of each feature, or nothing if the backbone is at fault."""
    options, errors = backbone.options, len(backbone.errors)
    backbone.choice("name", BACKBONES)
    backbone.choice("drop_path_schedule", DROP_PATH_SCHEDULES)
    if family := BACKBONES.get(options.name):
        idle = [name for name in _OPTIONAL_BACKBONE_FIELDS if name not in family.settings]
        backbone.reject_if_set(f"on {options.name}", *idle)
        backbone.require(
            options.output_stride in family.output_strides,
            "output_stride",
            f"must be in {list(family.output_strides)} for {options.name}.",
        )
        backbone.require(
            options.backbone_layer_multiplier >= 1 / 3,
            "backbone_layer_multiplier",
            "would leave a stage without blocks. Use 0.34 or more.",
        )
        if "transformer" in family.settings:
            shape = shape_of(options.name, options.transformer)
            reason = f"must divide the width, {shape.width}."
            backbone["transformer"].require(shape.width % shape.heads == 0, "heads", reason)
            if shape.rotary:
                backbone["transformer"].reject_if_set("on rotary positions", "trained_side")
            if not any_stride:
                backbone["transformer"].reject_if_set("in this method", "stride")
        if options.name.startswith("mobilenet") and options.HasField("use_squeeze_and_excite"):
            reason = "cannot be turned off in MobileNetV3."
            backbone.require(options.use_squeeze_and_excite, "use_squeeze_and_excite", reason)
    if len(backbone.errors) > errors:
        return {}
    return bare_backbone(options).strides


def check_decoder(
    decoder: ConfigValidator, skips: Sequence[ConfigValidator], strides: Mapping[str, int]
) -> None:
    decoder.choice("decoder_conv_type", CONV_TYPES)
    if decoder.options.aspp_use_only_1x1_proj_conv:
        decoder.reject_if_set(
            "with aspp_use_only_1x1_proj_conv", "atrous_rates", "aspp_dropout_rate"
        )
    else:
        rates = list(decoder.options.atrous_rates)
        decoder.require(len(rates) == 3, "atrous_rates", f"must be three rates, not {rates}.")
    for skip in skips:
        skip.present("channels_project")
    if not strides:
        return
    coarser = max(strides.values())
    for part in (decoder, *skips):
        part.choice("feature_key", strides)
        stride = strides.get(part.options.feature_key, coarser)
        part.require(stride <= coarser, "feature_key", "features must run from coarse to fine.")
        coarser = stride


def check_head(
    head: ConfigValidator, channels: int | None = None, *, bounded: bool = False
) -> None:
    head.present("head_channels")
    head.choice("head_conv_type", CONV_TYPES)
    low, high = "min_value_after_activation", "max_value_after_activation"
    if bounded:
        is_range = getattr(head.options, high) > getattr(head.options, low)
        head.require(is_range, high, f"must be above {low}.")
    else:
        head.reject_if_set("except on depth", low, high)
    if channels:
        given = head.options.output_channels
        head.require(given == channels, "output_channels", f"must be {channels}, not {given}.")


def check_losses(
    losses: ConfigValidator, known: Collection[str], title: str, *, required: bool
) -> None:
    """Refuses the terms that a method lacks; with `required`, also the absence of its own."""
    names = [field.name for field in LossOptions.DESCRIPTOR.fields]
    losses.reject_if_set(f"in {title}", *(name for name in names if name not in known))
    if required:
        losses.present(*known)
    for name, distances in _DISTANCES.items():
        if name in known and losses.options.HasField(name):
            losses[name].choice("name", distances)
