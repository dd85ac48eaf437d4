"""The model that `predict` and `export` are given: a run, or a config and a checkpoint."""

from collections.abc import Sequence

import tensorflow as tf
from absl import flags

from deeplab.errors import ConfigError
from deeplab.inference.predictor import Predictor
from deeplab.ops import gpus
from deeplab.runs.folder import RunFolder
from trainer.reporting.terminal import Terminal


def load_predictor(values: flags.FlagValues, overrides: Sequence[str] = ()) -> Predictor:
    """Says which checkpoint it took."""
    config_file, checkpoint, which = values.config_file, values.checkpoint, "the checkpoint"
    if values.run and not (config_file or checkpoint):
        run = RunFolder.open(values.run)
        config_file, checkpoint = run.config_path, run.checkpoint_to_use()
        which = "the latest checkpoint, as none was scored on the run's present data"
        if checkpoint.startswith(f"{run.best_path}/"):
            which = "the best checkpoint"
    elif values.run or not (config_file and checkpoint):
        raise ConfigError("Give either --run DIR, or both --config_file and --checkpoint.")
    if missing := gpus.missing_kernels():
        Terminal().say(f"Note: {missing} The CPU is used instead.")
        tf.config.set_visible_devices([], "GPU")
    predictor = Predictor.from_config(config_file, checkpoint, [*values.override, *overrides])
    Terminal().say(f"Using {which}: {checkpoint}")
    return predictor
