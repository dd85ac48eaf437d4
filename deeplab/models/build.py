"""Builds the model that a config describes."""

from deeplab.backbones.loading import load_for_config
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.splits import open_files, stated_classes
from deeplab.errors import ConfigError, error_context
from deeplab.layers.weights import blank_weights
from deeplab.methods.base import Method
from deeplab.methods.catalog import method_of
from deeplab.models.validate import check_config, match_class_count
from deeplab.postprocess.thresholds import Thresholds
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.runs.folder import RunFolder
from deeplab.weights.report import LoadReport


def build_model(config: ExperimentOptions, info: DatasetInfo) -> Method:
    """With random weights. It fills the class count into a `config` that has been checked."""
    match_class_count(config, info)
    return method_of(config)(config, info)


def load_model(config: ExperimentOptions, checkpoint: str) -> Method:
    """Every variable must come from `checkpoint`."""
    inherit_photo_options(config, RunFolder.holding(checkpoint))
    check_config(config)
    with blank_weights():
        model = build_model(config, classes_in(config) or _classes_of_its_data(config))
    load_trained(model, config, checkpoint)
    model.settle()
    return model


def load_trained(model: Method, config: ExperimentOptions, checkpoint: str) -> LoadReport:
    """With the checkpoint's thresholds, if it has some and the config asks for them."""
    items, backbone = model.network.checkpoint_items, config.model_options.backbone
    report = load_for_config(checkpoint, items, backbone, complete=True, classes=model.info)
    if report.thresholds and config.evaluator_options.fit_thresholds:
        model.thresholds = Thresholds.parse(report.thresholds, model.info)
    return report


def inherit_photo_options(config: ExperimentOptions, run: RunFolder | None) -> None:
    """Weights go with the range that they have learnt, also under a config that states none."""
    if not (trained := run and run.read_config()) or not trained.model_options.HasField("photos"):
        return
    own, known = config.model_options.photos, trained.model_options.photos
    if not own.white and list(own.use_bands) in ([], list(known.use_bands)):
        own.CopyFrom(known)


def classes_in(config: ExperimentOptions) -> DatasetInfo | None:
    """The class table that a config states. That of a run always does."""
    splits = (config.train_dataset_options, config.eval_dataset_options)
    return next(filter(None, map(stated_classes, splits)), None)


def _classes_of_its_data(config: ExperimentOptions) -> DatasetInfo:
    splits = (config.train_dataset_options, config.eval_dataset_options)
    with error_context("The config states no classes, so its data was read for them"):
        if not (split := next((split for split in splits if split.file_pattern), None)):
            raise ConfigError("it names none. Set `dataset`, or list the `categories`.")
        return open_files(split, "train").info
