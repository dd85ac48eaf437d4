"""The model that `predict` and `export` are given: a run, or a config and a checkpoint."""

from collections.abc import Sequence

from absl import flags

from deeplab.architectures.trained import BEST_FOLDER, find_in_run
from deeplab.errors import ConfigError
from deeplab.inference.predictor import Predictor
from trainer.terminal import Terminal


def load_predictor(values: flags.FlagValues, overrides: Sequence[str] = ()) -> Predictor:
    """Says which checkpoint it took."""
    config_file, checkpoint, which = values.config_file, values.checkpoint, "the checkpoint"
    if values.run and not (config_file or checkpoint):
        config_file, checkpoint = find_in_run(values.run)
        is_best = checkpoint.split("/")[-2] == BEST_FOLDER
        which = "the best checkpoint" if is_best else "the latest checkpoint, as none was scored"
    elif values.run or not (config_file and checkpoint):
        raise ConfigError("Give either --run DIR, or both --config_file and --checkpoint.")
    predictor = Predictor.from_config(config_file, checkpoint, [*values.override, *overrides])
    Terminal().say(f"Using {which}: {checkpoint.partition('?')[0]}")
    return predictor
