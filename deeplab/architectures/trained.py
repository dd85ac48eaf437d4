"""A trained model with the way it is fed, from a run's folder or a config and a checkpoint."""

import dataclasses
import os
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
from deeplab.datasets.files import gfile, read_json
from deeplab.datasets.folders import subfolders
from deeplab.datasets.info import DatasetInfo
from deeplab.errors import ConfigError, WeightsError, blaming, some_of
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.weights.checkpoint import checkpoints_in

RUN_CONFIG, RUN_MANIFEST, BEST_FOLDER = "config.textproto", "run.json", "best"

RUN_FORMAT = 1
"""Raise it when older releases would misread a run, and keep a run of each in tests/runs/."""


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
        load_for_config(checkpoint, items, backbone, complete=True)
        views = config.evaluator_options
        return cls(architecture, fit, views.eval_scales, views.add_flipped_images, checkpoint)


def find_in_run(folder: str) -> tuple[str, str]:
    """A run's config file, and its best checkpoint or, if it was never scored, its latest."""
    folder = os.path.expanduser(folder).rstrip("/")
    if not gfile.exists(config_file := f"{folder}/{RUN_CONFIG}"):
        inside = (f"{folder}/{name}" for name in subfolders(folder))
        runs = [path for path in inside if gfile.exists(f"{path}/{RUN_CONFIG}")]
        fix = f"Name one of {some_of(runs)}." if runs else "Or give a config and a checkpoint."
        raise ConfigError(f"{folder} is not a run's folder: it holds no {RUN_CONFIG}. {fix}")
    require_known_format(folder)
    if not (checkpoints := checkpoints_in(f"{folder}/{BEST_FOLDER}") or checkpoints_in(folder)):
        raise WeightsError(f"{folder} holds no checkpoint. Train until one is saved.")
    return config_file, checkpoints[-1]


def require_known_format(folder: str) -> None:
    """A folder without a manifest is DeepLab2's, or a new one."""
    if gfile.exists(path := f"{folder}/{RUN_MANIFEST}"):
        manifest = read_json(path)
        version = manifest.get("format") if isinstance(manifest, dict) else None
        if version not in range(1, RUN_FORMAT + 1):
            raise ConfigError(
                f"{path} gives the run's format as {version}, and this release reads up to "
                f"{RUN_FORMAT}. Upgrade deeplab."
            )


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
