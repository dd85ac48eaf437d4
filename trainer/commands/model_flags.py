"""The model that `predict` and `export` are given: a run, or a config and a checkpoint."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import tensorflow as tf
from absl import flags

from deeplab.errors import ConfigError
from deeplab.inference.predictor import Predictor
from deeplab.ops import gpus
from deeplab.runs.folder import RunFolder
from trainer.reporting.terminal import Terminal


class ModelFiles(NamedTuple):
    config_file: str
    checkpoint: str
    which: str = "the checkpoint"

    @classmethod
    def parse(cls, values: flags.FlagValues) -> Self:
        if values.run and not (values.config_file or values.checkpoint):
            run = RunFolder.open(values.run)
            which = "the latest checkpoint, as none was scored on the run's present data"
            if (checkpoint := run.checkpoint_to_use()).startswith(f"{run.best_path}/"):
                which = "the best checkpoint"
            return cls(run.config_path, checkpoint, which)
        if not values.run and values.checkpoint:
            if values.config_file:
                return cls(values.config_file, values.checkpoint)
            if owner := RunFolder.holding(values.checkpoint):
                return cls(owner.config_path, values.checkpoint)
        raise ConfigError(
            "Give either --run DIR, or both --config_file and --checkpoint. A run's own checkpoint "
            "needs no config."
        )


def load_predictor(
    values: flags.FlagValues,
    overrides: Sequence[str] = (),
    terminal: Terminal | None = None,
) -> Predictor:
    """Says which checkpoint it took."""
    (config_file, checkpoint, which), say = ModelFiles.parse(values), (terminal or Terminal()).say
    if missing := gpus.missing_kernels():
        say(f"Note: {missing} The CPU is used instead.")
        tf.config.set_visible_devices([], "GPU")
    settings = {name: values[name].value for name in ("min_score", "tiles") if name in values}
    predictor = Predictor.from_config(
        config_file, checkpoint, [*values.override, *overrides], **settings
    )
    say(f"Using {which}: {checkpoint}")
    return predictor
