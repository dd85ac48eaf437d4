"""Checks a whole config before any work starts."""

import functools
from collections.abc import Collection
from typing import Any

from deeplab.backbones.loading import check_loading
from deeplab.config import check, fields
from deeplab.config.validator import ConfigValidator
from deeplab.datasets.bands import Bands
from deeplab.datasets.builtin import BUILTIN_DATASETS
from deeplab.datasets.info import DatasetInfo
from deeplab.errors import ConfigError
from deeplab.methods.catalog import method_of
from deeplab.methods.shared import builders
from deeplab.protos.config_pb2 import ExperimentOptions


def check_config(config: ExperimentOptions, splits: Collection[str] = ()) -> list[str]:
    """Raises one `ConfigError` with every fault, or returns notes on harmless leftovers.

    `splits` names the dataset options that will be read. With none, the config need only
    describe a model.
    """
    validator = ConfigValidator(config)
    used = [*splits, "experiment_name"] if splits else []
    if check.EVAL_SPLIT in splits:
        used.append("evaluator_options")
    check.check_placeholders(validator, used)
    check.check_values(validator)
    validator.raise_errors()  # The checks below would trip over these values.

    method_of(config).check(validator, training=check.TRAIN_SPLIT in splits)
    model = validator["model_options"]
    check_loading(model["backbone"])
    _check_layerwise(validator)
    if not (model.options.initial_checkpoint or model.options.backbone.pretrained_weights):
        model["backbone"].reject_if_set(
            "without weights to load", "weight_renames", "weight_conventions"
        )
    if model.options.initial_checkpoint_dataset:
        model.choice("initial_checkpoint_dataset", BUILTIN_DATASETS)
        if not model.options.initial_checkpoint:
            model.reject_if_set("without initial_checkpoint", "initial_checkpoint_dataset")
    _check_frames(validator, [split for split in splits if config.HasField(split)])
    _check_bands(validator)
    check.check_trainer(validator["trainer_options"])
    check.check_evaluator(validator["evaluator_options"])
    for split in (check.TRAIN_SPLIT, check.EVAL_SPLIT):
        check.check_class_table(validator[split])
        if split in splits and config.HasField(split):
            check.check_split(validator[split], training=split == check.TRAIN_SPLIT)
        elif split in splits:
            validator.refuse(split, "is missing. Add it, or choose a --mode that does not need it.")
    validator.raise_errors()
    return validator.notes


def _check_layerwise(validator: ConfigValidator) -> None:
    options = validator.options.model_options.backbone
    solver = validator["trainer_options"]["solver_options"]
    is_asked = any(fields.is_changed(solver.options, name) for name in check.LAYERWISE_FIELDS)
    if not is_asked or validator.errors:  # A faulty backbone cannot be built.
        return
    if depth := builders.bare_backbone(options).depth:
        is_there = solver.options.backbone_tuned_blocks <= depth
        solver.require(is_there, "backbone_tuned_blocks", f"must be at most the depth, {depth}.")
    else:
        reason = f"on {options.name}, which is not a transformer"
        solver.reject_if_set(reason, *check.LAYERWISE_FIELDS)


def _check_frames(validator: ConfigValidator, splits: Collection[str]) -> None:
    method = method_of(validator.options)
    wanted = method.inputs(validator.options)._asdict()
    for split in splits:
        for name, value in wanted.items():
            reason = f"must be {str(value).lower()} for this {method.title}. Remove it."
            validator[split].require(getattr(validator[split].options, name) == value, name, reason)
    if any(wanted.values()):
        validator["evaluator_options"].reject_if_set(
            f"in {method.title}, which tracks",
            "iou_tracker",
            "fit_thresholds",
            "use_tiles",
            "usual_photo_side",
        )
        validator[check.TRAIN_SPLIT]["augmentations"].reject_if_set(
            "on video", "panoptic_copy_paste"
        )


def _check_bands(validator: ConfigValidator) -> None:
    photos, config = validator["model_options"]["photos"], validator.options
    check.check_photos(photos)
    if Bands.of(photos.options).channels > 3:
        method, reason = method_of(config), "on more than three bands"
        is_video = any(method.inputs(config))
        photos.require(not is_video, "use_bands", f"must choose three bands for {method.title}.")
        augmentations = validator[check.TRAIN_SPLIT]["augmentations"]
        name = augmentations.options.autoaugment_policy_name
        augmentations.require(not name, "autoaugment_policy_name", f"fails {reason}. Remove it.")


def stated_class_count(config: ExperimentOptions) -> int:
    owner, name = _class_count_field(config)
    return getattr(owner, name)


def clear_class_count(config: ExperimentOptions) -> None:
    owner, name = _class_count_field(config)
    owner.ClearField(name)


def match_class_count(config: ExperimentOptions, info: DatasetInfo) -> None:
    """Fills the model's class count in from the dataset, or confirms the one that is there."""
    owner, name = _class_count_field(config)
    if not getattr(owner, name):
        setattr(owner, name, info.num_classes)
    if getattr(owner, name) != info.num_classes:
        void = ", void included" if info.ignore_label < info.num_classes else ""
        raise ConfigError(
            f"model_options.{method_of(config).class_count_field}: {getattr(owner, name)} "
            f"does not match the {info.num_classes} classes of {info.name or 'the dataset'}{void}. "
            f"Set it to {info.num_classes}, or leave it out."
        )


def _class_count_field(config: ExperimentOptions) -> tuple[Any, str]:
    *parents, name = method_of(config).class_count_field.split(".")
    return functools.reduce(getattr, parents, config.model_options), name
