"""Where a job's weights come from: its own checkpoint, or those that the config names."""

from collections.abc import Callable

import tensorflow as tf

from deeplab.architectures.base import Architecture
from deeplab.architectures.loading import load_for_config
from deeplab.config.check import check_placeholders
from deeplab.config.review import Review
from deeplab.errors import WeightsError, blaming
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.weights.checkpoint import CheckpointFile
from deeplab.weights.load import load_weights
from deeplab.weights.report import LoadReport
from trainer.average import TRAINING_WEIGHTS
from trainer.runner_utils import maybe_load_checkpoint
from trainer.step import TrainingStep

_INITIAL = "model_options.initial_checkpoint"
_PRETRAINED = "model_options.backbone.pretrained_weights"

Say = Callable[[object], None]


def initialize(architecture: Architecture, say: Say) -> LoadReport | None:
    """Gives a new run its first weights."""
    options = architecture.config.model_options
    items = architecture.network.checkpoint_items
    if options.initial_checkpoint:
        field, source = _INITIAL, options.initial_checkpoint
        if options.backbone.pretrained_weights:
            say(f"{_PRETRAINED} is not read, as initial_checkpoint holds the backbone too.")
        if fresh := _fresh_layers(architecture):
            say(f"Starting fresh, as the config asks: {', '.join(fresh)}")
        items = {name: layer for name, layer in items.items() if name not in fresh}
    elif options.backbone.pretrained_weights:
        field, source = _PRETRAINED, options.backbone.pretrained_weights
        items = {"encoder": items["encoder"]}
    else:
        say("Starting from random weights: the config names no checkpoint or pretrained weights.")
        return None
    _require_filled(architecture.config, field)
    with blaming(field):
        return maybe_load_checkpoint(source, items, options=options, classes=architecture.info)


def restore_initial_model(architecture: Architecture, run_path: str) -> LoadReport:
    """Loads a whole trained model from `initial_checkpoint`, to evaluate without a run."""
    options = architecture.config.model_options
    if not options.initial_checkpoint:
        raise WeightsError(
            f"There are no trained weights to evaluate: {run_path} holds no checkpoint. Train "
            f"first, correct --model_dir, or set {_INITIAL}."
        )
    _require_filled(architecture.config, _INITIAL)
    if fresh := _fresh_layers(architecture):
        raise WeightsError(
            f"{', '.join(fresh)} would be evaluated untrained. Remove the restore_*_last_layer_* "
            "fields."
        )
    with blaming(_INITIAL):
        items = architecture.network.checkpoint_items
        return load_for_config(
            options.initial_checkpoint,
            items,
            options.backbone,
            complete=True,
            classes=architecture.info,
        )


def restore_run(
    file: CheckpointFile,
    architecture: Architecture,
    global_step: tf.Variable,
    training: TrainingStep | None,
    say: Say,
) -> None:
    """Restores the whole network and the step, and for `training` whatever else there is."""
    items, info = architecture.network.checkpoint_items, architecture.info
    if load_weights(file, items, complete=True, classes=info).adapted and training:
        raise WeightsError(f"{file.path} has these classes in another order. Restore that order.")
    if file.find("global_step"):
        file.restore({"global_step": global_step})
    say(f"Restored step {int(global_step.numpy())} from {file.path}")
    if not training:
        return
    training.average.start_from_network()
    weights = architecture.network.variables_by_key()
    if file.find(f"{TRAINING_WEIGHTS}/{next(iter(weights))}"):
        file.restore({f"{TRAINING_WEIGHTS}/{key}": value for key, value in weights.items()})
    state = training.state()
    lost = sorted({key.partition("/")[0] for key in state if not file.find(key)})
    file.restore({key: value for key, value in state.items() if not key.startswith(tuple(lost))})
    if lost:
        say(
            f"The checkpoint has no state that fits {' and '.join(lost)}, so that starts afresh. "
            "The weights and the learning-rate schedule carry on."
        )


def _fresh_layers(architecture: Architecture) -> list[str]:
    options = architecture.config.model_options

    def is_fresh(name: str) -> bool:
        if name == "semantic_last_layer":
            return not options.restore_semantic_last_layer_from_initial_checkpoint
        is_last = name.endswith(("center_head_last_layer", "regression_head_last_layer"))
        return is_last and not options.restore_instance_last_layer_from_initial_checkpoint

    return [name for name in architecture.network.checkpoint_items if is_fresh(name)]


def _require_filled(config: ExperimentOptions, field: str) -> None:
    review = Review(config)
    check_placeholders(review, [field])
    review.raise_errors()
