"""From a text file, overrides and the environment to a config with nothing left implied."""

import math
import posixpath
from collections.abc import Sequence

from deeplab.backbones.moat import short_name
from deeplab.config.check import EVAL_SPLIT, TRAIN_SPLIT
from deeplab.config.load import apply_override, fill_placeholders, read_config
from deeplab.methods.catalog import METHODS, method_of
from deeplab.plugins import load_plugins
from deeplab.protos.config_pb2 import ExperimentOptions


def load_config(path: str, overrides: Sequence[str] = ()) -> ExperimentOptions:
    """Placeholders that the environment lacks are left for `check_config` to judge."""
    load_plugins()
    config = complete_config(read_config(path), overrides)
    if not config.experiment_name:
        config.experiment_name = posixpath.splitext(posixpath.basename(path))[0]
    return config


def complete_config(config: ExperimentOptions, overrides: Sequence[str] = ()) -> ExperimentOptions:
    """Changes it in place."""
    # Translation may give a config another method's message, which overrides can then reach into.
    others = METHODS.keys() - {config.model_options.WhichOneof("meta_architecture")}
    late = [
        item for item in overrides if item.startswith(tuple(f"model_options.{n}." for n in others))
    ]
    for items in ([item for item in overrides if item not in late], late):
        for override in items:
            apply_override(config, override)
        fill_placeholders(config)
        config.model_options.backbone.name = short_name(config.model_options.backbone.name.lower())
        for method in METHODS.values():
            method.translate(config)
    imply_inputs(config)
    return config


def set_basics(
    config: ExperimentOptions, *, steps: int | None, batch_size: int | None, name: str | None
) -> None:
    """Changes those that are given. A shorter run's warm-up and rounds of echoes shrink with it."""
    solver = config.trainer_options.solver_options
    if steps is not None:
        before, echo = solver.training_number_of_steps, config.train_dataset_options.echo
        for warmup in ("warmup_steps", "backbone_warmup_steps"):
            if 0 < steps < before and getattr(solver, warmup):
                setattr(solver, warmup, getattr(solver, warmup) * steps // before)
        if steps > 0 and echo.times > 1:
            echo.steps = min(echo.steps, math.ceil(steps / echo.times))
        solver.training_number_of_steps = steps
    if batch_size is not None:
        config.train_dataset_options.batch_size = batch_size
    if name is not None:
        config.experiment_name = name


def imply_inputs(config: ExperimentOptions) -> None:
    """Has each split give the frames and the depth that the method needs."""
    if not config.model_options.WhichOneof("meta_architecture"):  # `check_config` says so.
        return
    for name, is_needed in method_of(config).inputs(config)._asdict().items():
        for split in filter(config.HasField, (TRAIN_SPLIT, EVAL_SPLIT)):
            if is_needed and not getattr(config, split).HasField(name):
                setattr(getattr(config, split), name, True)
