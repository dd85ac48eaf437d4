"""Checks and builders for the config messages that several methods share."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from deeplab.backbones.base import DROP_PATH_SCHEDULES, Backbone, BackboneSettings
from deeplab.backbones.catalog import BACKBONES
from deeplab.config.review import Review
from deeplab.decoders.aspp import Pyramid
from deeplab.decoders.dense import Decoder, Head
from deeplab.layers.activations import Activation, relu
from deeplab.layers.conv import CONV_TYPES
from deeplab.layers.norm import Norm
from deeplab.losses.pixel import CLASS_DISTANCES, VALUE_DISTANCES, PixelLoss
from deeplab.ops.resize import scaled_size
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.protos.model_pb2 import DecoderOptions, HeadOptions, LowLevelOptions, ModelOptions
from deeplab.protos.trainer_pb2 import LossOptions

SEMANTIC_HEAD = ("semantic_head_without_last_layer", "semantic_last_layer")

_BACKBONE_FIELDS = [
    field.name
    for field in dataclasses.fields(BackboneSettings)
    if field.name in ModelOptions.BackboneOptions.DESCRIPTOR.fields_by_name
]
_OPTIONAL_BACKBONE_FIELDS = [name for name in _BACKBONE_FIELDS if name != "output_stride"]

_DISTANCES: dict[str, Collection[str]] = {
    "semantic_loss": CLASS_DISTANCES,
    "center_loss": VALUE_DISTANCES,
    "regression_loss": VALUE_DISTANCES,
    "motion_loss": VALUE_DISTANCES,
    "next_regression_loss": VALUE_DISTANCES,
    "depth_loss": ("depth_loss",),
}

CENTER_FIELDS = (
    "center_score_threshold",
    "nms_kernel",
    "keep_k_centers",
)
TRANSFORMER_FIELDS = (
    "transformer_post_processing",
    "pixel_confidence_threshold",
    "transformer_class_confidence_threshold",
    "maskwise_postprocessing",
)


def check_backbone(backbone: Review) -> Mapping[str, int]:
    """Returns the stride of each feature, or nothing if the backbone is at fault."""
    options, errors = backbone.options, len(backbone.errors)
    if "moat" in options.name:
        backbone.refuse(
            "name", f"{options.name!r} is a MOAT, which is not supported. Try a ConvNeXt."
        )
    else:
        backbone.choice("name", BACKBONES)
    backbone.choice("drop_path_schedule", DROP_PATH_SCHEDULES)
    if family := BACKBONES.get(options.name):
        idle = [name for name in _OPTIONAL_BACKBONE_FIELDS if name not in family.settings]
        backbone.unused(f"on {options.name}", *idle)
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
        if options.name.startswith("mobilenet") and options.HasField("use_squeeze_and_excite"):
            reason = "cannot be turned off in MobileNetV3."
            backbone.require(options.use_squeeze_and_excite, "use_squeeze_and_excite", reason)
    if len(backbone.errors) > errors:
        return {}
    return BACKBONES[options.name].build(options.name, _settings(options, Norm())).strides


def check_decoder(decoder: Review, skips: Sequence[Review], strides: Mapping[str, int]) -> None:
    decoder.choice("decoder_conv_type", CONV_TYPES)
    if decoder.options.aspp_use_only_1x1_proj_conv:
        decoder.unused("with aspp_use_only_1x1_proj_conv", "atrous_rates", "aspp_dropout_rate")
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


def check_head(head: Review, channels: int | None = None, *, bounded: bool = False) -> None:
    head.present("head_channels")
    head.choice("head_conv_type", CONV_TYPES)
    low, high = "min_value_after_activation", "max_value_after_activation"
    if bounded:
        is_range = getattr(head.options, high) > getattr(head.options, low)
        head.require(is_range, high, f"must be above {low}.")
    else:
        head.unused("except on depth", low, high)
    if channels:
        given = head.options.output_channels
        head.require(given == channels, "output_channels", f"must be {channels}, not {given}.")


def check_losses(losses: Review, known: Collection[str], title: str, *, required: bool) -> None:
    """Refuses the terms that a method lacks; with `required`, also the absence of its own."""
    names = [field.name for field in LossOptions.DESCRIPTOR.fields]
    losses.unused(f"in {title}", *(name for name in names if name not in known))
    if required:
        losses.present(*known)
    for name, distances in _DISTANCES.items():
        if name in known and losses.options.HasField(name):
            losses[name].choice("name", distances)


def create_norm(config: ExperimentOptions) -> Norm:
    solver = config.trainer_options.solver_options
    return Norm(solver.batchnorm_momentum, solver.batchnorm_epsilon, solver.use_sync_batchnorm)


def create_backbone(config: ExperimentOptions, **changes: Any) -> Backbone:
    options = config.model_options.backbone
    settings = dataclasses.replace(_settings(options, create_norm(config)), **changes)
    return BACKBONES[options.name].build(options.name, settings)


def _settings(options: object, norm: Norm) -> BackboneSettings:
    return BackboneSettings(norm, **{name: getattr(options, name) for name in _BACKBONE_FIELDS})


def create_pyramid(config: ExperimentOptions, options: DecoderOptions) -> Pyramid:
    crop = config.train_dataset_options.crop_size
    shrink = 1 / config.model_options.backbone.output_stride
    return Pyramid(
        channels=options.aspp_channels,
        rates=tuple(options.atrous_rates),
        dropout_rate=options.aspp_dropout_rate,
        pool_window=scaled_size(crop, shrink) if len(crop) == 2 else None,
    )


def create_decoder(
    config: ExperimentOptions,
    options: DecoderOptions,
    skips: Sequence[LowLevelOptions],
    name: str,
    activation: Activation = relu,
    *,
    pool_globally: bool = False,
) -> Decoder:
    pyramid = create_pyramid(config, options)
    return Decoder(
        name=name,
        feature=options.feature_key,
        pyramid=dataclasses.replace(pyramid, pool_window=None) if pool_globally else pyramid,
        skips=[(skip.feature_key, skip.channels_project) for skip in skips],
        channels=options.decoder_channels,
        separable=CONV_TYPES[options.decoder_conv_type],
        norm=create_norm(config),
        activation=activation,
    )


def create_head(
    config: ExperimentOptions,
    options: HeadOptions,
    names: tuple[str, str],
    activation: Activation = relu,
) -> Head:
    """`names` are those of the head's body and of its last layer."""
    return Head(
        body_name=names[0],
        last_name=names[1],
        hidden=options.head_channels,
        channels=options.output_channels,
        separable=CONV_TYPES[options.head_conv_type],
        norm=create_norm(config),
        activation=activation,
    )


def create_pixel_loss(options: LossOptions.SingleLossOptions) -> PixelLoss:
    distance = {**CLASS_DISTANCES, **VALUE_DISTANCES}[options.name]
    return PixelLoss(distance, options.weight, options.top_k_percent)
