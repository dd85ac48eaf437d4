"""Where a job's weights come from: its own checkpoint, or those that the config names."""

from collections.abc import Callable

import tensorflow as tf

from deeplab.config.check import check_placeholders
from deeplab.config.validator import ConfigValidator
from deeplab.errors import WeightsError, error_context
from deeplab.layers.base import Role
from deeplab.methods.base import Method
from deeplab.models.build import load_trained
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.weights.checkpoint import CheckpointFile
from deeplab.weights.load import load_weights
from deeplab.weights.report import LoadReport
from trainer.runner_utils import maybe_load_checkpoint
from trainer.training.average import TRAINING_WEIGHTS
from trainer.training.step import TrainingStep

_INITIAL = "model_options.initial_checkpoint"
_PRETRAINED = "model_options.backbone.pretrained_weights"

Say = Callable[[object], None]


def initialize(model: Method, config: ExperimentOptions, say: Say) -> LoadReport | None:
    """Gives a new run its first weights."""
    options = config.model_options
    items = model.network.checkpoint_items
    if options.initial_checkpoint:
        field, source = _INITIAL, options.initial_checkpoint
        if options.backbone.pretrained_weights:
            say(f"{_PRETRAINED} is not read, as initial_checkpoint holds the backbone too.")
        if fresh := _fresh_layers(model, config):
            say(f"Starting fresh, as the config asks: {', '.join(fresh)}")
        items = {name: layer for name, layer in items.items() if name not in fresh}
    elif options.backbone.pretrained_weights:
        field, source = _PRETRAINED, options.backbone.pretrained_weights
        items = {"encoder": items["encoder"]}
    else:
        say("Starting from random weights: the config names no checkpoint or pretrained weights.")
        return None
    _require_filled(config, field)
    with error_context(field):
        return maybe_load_checkpoint(source, items, options=options, classes=model.info)


def restore_initial_model(model: Method, config: ExperimentOptions, run_path: str) -> LoadReport:
    """Loads a whole trained model from `initial_checkpoint`, to evaluate without a run."""
    options = config.model_options
    if not options.initial_checkpoint:
        raise WeightsError(
            f"There are no trained weights to evaluate: {run_path} holds no checkpoint. Train "
            f"first, correct --model_dir, or set {_INITIAL}."
        )
    _require_filled(config, _INITIAL)
    if fresh := _fresh_layers(model, config):
        raise WeightsError(
            f"{', '.join(fresh)} would be evaluated untrained. Remove the restore_*_last_layer_* "
            "fields."
        )
    with error_context(_INITIAL):
        return load_trained(model, config, options.initial_checkpoint)


def restore_run(
    file: CheckpointFile,
    model: Method,
    global_step: tf.Variable,
    training: TrainingStep | None,
    say: Say,
) -> None:
    """Restores the whole network and the step, and for `training` whatever else there is."""
    items, info = model.network.checkpoint_items, model.info
    if load_weights(file, items, complete=True, classes=info).adapted and training:
        raise WeightsError(f"{file.path} has these classes in another order. Restore that order.")
    if file.find("global_step"):
        file.restore({"global_step": global_step})
    say(f"Restored step {int(global_step.numpy())} from {file.path}")
    if not training:
        return
    training.average.start_from_network()
    weights = {f"{TRAINING_WEIGHTS}/{k}": v for k, v in model.network.variables_by_key().items()}
    file.restore({key: weights[key] for key in weights if file.find(key)})
    state = training.state()
    lost = sorted({key.partition("/")[0] for key in state if not file.find(key)})
    file.restore({key: value for key, value in state.items() if not key.startswith(tuple(lost))})
    if lost:
        say(
            f"The checkpoint has no state that fits {' and '.join(lost)}, so that starts afresh. "
            "The weights and the learning-rate schedule carry on."
        )


def _fresh_layers(model: Method, config: ExperimentOptions) -> list[str]:
    options = config.model_options

    restored = {
        Role.PIXEL_CLASSES: options.restore_semantic_last_layer_from_initial_checkpoint,
        Role.INSTANCES: options.restore_instance_last_layer_from_initial_checkpoint,
    }
    items = model.network.checkpoint_items.items()
    return [name for name, layer in items if layer.role and not restored.get(layer.role, True)]


def _require_filled(config: ExperimentOptions, field: str) -> None:
    validator = ConfigValidator(config)
    check_placeholders(validator, [field])
    validator.raise_errors()
