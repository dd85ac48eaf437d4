"""Builds layers from the config messages that several methods share."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from deeplab.backbones.base import Backbone, BackboneSettings
from deeplab.backbones.catalog import BACKBONES
from deeplab.decoders.aspp import Pyramid
from deeplab.decoders.dense import Decoder, Head
from deeplab.layers.activations import Activation, relu
from deeplab.layers.base import Role
from deeplab.layers.conv import CONV_TYPES
from deeplab.layers.norm import Norm
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.protos.model_pb2 import DecoderOptions, HeadOptions, LowLevelOptions, ModelOptions


class HeadName(NamedTuple):
    """The checkpoint keys of a head's body and of its last layer."""

    body: str
    last: str
    role: Role | None = None

    @classmethod
    def of(cls, stem: str, role: Role | None = None) -> "HeadName":
        return cls(f"{stem}_head_without_last_layer", f"{stem}_head_last_layer", role)


SEMANTIC_HEAD = HeadName(
    "semantic_head_without_last_layer", "semantic_last_layer", Role.PIXEL_CLASSES
)

BACKBONE_FIELDS = [
    field.name
    for field in dataclasses.fields(BackboneSettings)
    if field.name in ModelOptions.BackboneOptions.DESCRIPTOR.fields_by_name
]


def create_norm(config: ExperimentOptions) -> Norm:
    solver = config.trainer_options.solver_options
    return Norm(solver.batchnorm_momentum, solver.batchnorm_epsilon, solver.use_sync_batchnorm)


def create_backbone(config: ExperimentOptions, **changes: Any) -> Backbone:
    options = config.model_options.backbone
    settings = dataclasses.replace(backbone_settings(options, create_norm(config)), **changes)
    return BACKBONES[options.name].build(options.name, settings)


def bare_backbone(options: Any) -> Backbone:
    """To ask for its strides and depth. It has no variables until it is run."""
    return BACKBONES[options.name].build(options.name, backbone_settings(options, Norm()))


def backbone_settings(options: object, norm: Norm) -> BackboneSettings:
    return BackboneSettings(norm, **{name: getattr(options, name) for name in BACKBONE_FIELDS})


def create_pyramid(config: ExperimentOptions, options: DecoderOptions) -> Pyramid:
    crop = config.train_dataset_options.crop_size
    backbone = config.model_options.backbone
    grid, shrink = BACKBONES[backbone.name].build.grid, 1 / backbone.output_stride
    return Pyramid(
        channels=options.aspp_channels,
        rates=tuple(options.atrous_rates),
        dropout_rate=options.aspp_dropout_rate,
        pool_window=grid.scaled_size(crop, shrink) if len(crop) == 2 else None,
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
    name: HeadName,
    activation: Activation = relu,
) -> Head:
    return Head(
        body_name=name.body,
        last_name=name.last,
        role=name.role,
        hidden=options.head_channels,
        channels=options.output_channels,
        separable=CONV_TYPES[options.head_conv_type],
        norm=create_norm(config),
        activation=activation,
    )
