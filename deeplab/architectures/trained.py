"""A trained model with the way it is fed, from a run's folder or a config and a checkpoint."""

import dataclasses
from collections.abc import Sequence
from typing import Self

from deeplab.architectures.base import Architecture
from deeplab.architectures.catalog import architecture_of
from deeplab.architectures.inputs import create_fit
from deeplab.architectures.loading import load_for_config
from deeplab.architectures.validate import check_config, match_class_count
from deeplab.config import check
from deeplab.config.load import load_config
from deeplab.config.review import Review
from deeplab.config.splits import open_files, stated_classes
from deeplab.data.geometry import InputFit
from deeplab.datasets.info import DatasetInfo
from deeplab.errors import ConfigError, blaming
from deeplab.protos.config_pb2 import ExperimentOptions


@dataclasses.dataclass(frozen=True)
class TrainedModel:
    architecture: Architecture
    fit: InputFit
    scales: Sequence[float]
    flip: bool
    checkpoint: str

    @classmethod
    def load(cls, config_file: str, checkpoint: str, overrides: Sequence[str] = ()) -> Self:
        """Every variable must come from `checkpoint`."""
        config = load_config(config_file, overrides)
        check_config(config)
        info, fit = _classes_of(config), _fit_of(config)
        match_class_count(config, info)
        architecture = architecture_of(config)(config, info)
        items, backbone = architecture.network.checkpoint_items, config.model_options.backbone
        load_for_config(checkpoint, items, backbone, complete=True, classes=info)
        views = config.evaluator_options
        return cls(architecture, fit, views.eval_scales, views.add_flipped_images, checkpoint)


def _classes_of(config: ExperimentOptions) -> DatasetInfo:
    splits = (config.train_dataset_options, config.eval_dataset_options)
    if info := next(filter(None, map(stated_classes, splits)), None):
        return info
    with blaming("The config states no classes, so its data was read for them"):
        if not (split := next((split for split in splits if split.file_pattern), None)):
            raise ConfigError("it names none. Set `dataset`, or list the `categories`.")
        return open_files(split, "train").info


def _fit_of(config: ExperimentOptions) -> InputFit:
    """As in evaluation. Without that, whole images at the scale that training saw them."""
    evaluates = config.HasField("eval_dataset_options")
    review = Review(config)
    split = review[check.EVAL_SPLIT if evaluates else check.TRAIN_SPLIT]
    check.check_sizes(split)
    review.raise_errors()
    fit = create_fit(split.options)
    return fit if evaluates else dataclasses.replace(fit, size=fit.rule.largest or fit.size)
