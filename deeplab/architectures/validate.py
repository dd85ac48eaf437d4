"""Checks a whole config before any work starts."""

import functools
from collections.abc import Collection

from deeplab.architectures.catalog import architecture_of
from deeplab.architectures.loading import check_loading
from deeplab.config import check
from deeplab.config.review import Review
from deeplab.datasets.builtin import BUILTIN_DATASETS
from deeplab.datasets.info import DatasetInfo
from deeplab.errors import ConfigError
from deeplab.protos.config_pb2 import ExperimentOptions


def check_config(config: ExperimentOptions, splits: Collection[str] = ()) -> list[str]:
    """Raises one `ConfigError` with every fault, or returns notes on harmless leftovers.

    `splits` names the dataset options that will be read. With none, the config need only
    describe a model.
    """
    review = Review(config)
    used = [*splits, "experiment_name"] if splits else []
    if check.EVAL_SPLIT in splits:
        used.append("evaluator_options")
    check.check_placeholders(review, used)
    check.check_values(review)
    review.raise_errors()  # The checks below would trip over these values.

    architecture_of(config).check(review, training=check.TRAIN_SPLIT in splits)
    model = review["model_options"]
    check_loading(model["backbone"])
    if not (model.options.initial_checkpoint or model.options.backbone.pretrained_weights):
        model["backbone"].unused("without weights to load", "weight_renames", "weight_conventions")
    if model.options.initial_checkpoint_dataset:
        model.choice("initial_checkpoint_dataset", BUILTIN_DATASETS)
        if not model.options.initial_checkpoint:
            model.unused("without initial_checkpoint", "initial_checkpoint_dataset")
    _check_frames(review, [split for split in splits if config.HasField(split)])
    check.check_trainer(review["trainer_options"])
    check.check_evaluator(review["evaluator_options"])
    for split in (check.TRAIN_SPLIT, check.EVAL_SPLIT):
        check.check_class_table(review[split])
        if split in splits and config.HasField(split):
            check.check_split(review[split], training=split == check.TRAIN_SPLIT)
        elif split in splits:
            review.refuse(split, "is missing. Add it, or choose a --mode that does not need it.")
    review.raise_errors()
    return review.notes


def _check_frames(review: Review, splits: Collection[str]) -> None:
    method = architecture_of(review.options)
    wanted = {name: name == method.frame_option for name in ("use_two_frames", "use_next_frame")}
    wanted["use_depth"] = review.options.model_options.vip_deeplab.HasField("depth_head")
    for split in splits:
        for name, value in wanted.items():
            reason = f"must be {str(value).lower()} for this {method.title}. Remove it."
            review[split].require(getattr(review[split].options, name) == value, name, reason)
    if method.frame_option:
        review["evaluator_options"].unused(f"in {method.title}, which tracks", "iou_tracker")
        review[check.TRAIN_SPLIT]["augmentations"].unused("on video", "panoptic_copy_paste")


def stated_class_count(config: ExperimentOptions) -> int:
    owner, name = _class_count_field(config)
    return getattr(owner, name)


def match_class_count(config: ExperimentOptions, info: DatasetInfo) -> None:
    """Fills the model's class count in from the dataset, or confirms the one that is there."""
    owner, name = _class_count_field(config)
    if not getattr(owner, name):
        setattr(owner, name, info.num_classes)
    if getattr(owner, name) != info.num_classes:
        void = ", void included" if info.ignore_label < info.num_classes else ""
        raise ConfigError(
            f"model_options.{architecture_of(config).class_count_field}: {getattr(owner, name)} "
            f"does not match the {info.num_classes} classes of {info.name or 'the dataset'}{void}. "
            f"Set it to {info.num_classes}, or leave it out."
        )


def _class_count_field(config: ExperimentOptions) -> tuple[object, str]:
    *parents, name = architecture_of(config).class_count_field.split(".")
    return functools.reduce(getattr, parents, config.model_options), name
