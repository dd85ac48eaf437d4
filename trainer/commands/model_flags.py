"""The model that `predict`, `eval` and `export` are given."""

from collections.abc import Sequence

import tensorflow as tf
from absl import flags

from deeplab.errors import ConfigError, some_of
from deeplab.inference.predictor import Predictor
from deeplab.ops import gpus
from deeplab.runs.folder import RunFolder
from trainer.reporting.terminal import Terminal
from trainer.starter.dataset_flags import listed_names


def load_predictor(
    values: flags.FlagValues,
    overrides: Sequence[str] = (),
    terminal: Terminal | None = None,
) -> Predictor:
    """Says which checkpoint it took."""
    config_file, checkpoint, which = values.config_file, values.checkpoint, "the checkpoint"
    if bool(values.run) == bool(checkpoint) or (values.run and config_file):
        raise ConfigError(
            "Give either --run DIR, or --checkpoint. Weights that do not say what model they are "
            "of need a --config_file too."
        )
    if values.run:
        run = RunFolder.open(values.run)
        config_file, checkpoint = run.config_path, run.checkpoint_to_use()
        which = "the latest checkpoint, as none was scored on the run's present data"
        if checkpoint.startswith(f"{run.best_path}/"):
            which = "the best checkpoint"
    if config_file and (values.stuff or values.classes):
        raise ConfigError("--stuff and --classes have no effect on a run or a config. Remove them.")

    say, overrides = (terminal or Terminal()).say, [*values.override, *overrides]
    if missing := gpus.missing_kernels():
        say(f"Note: {missing} The CPU is used instead.")
        tf.config.set_visible_devices([], "GPU")
    settings = {name: values[name].value for name in ("min_score", "tiles") if name in values}
    if config_file:
        predictor = Predictor.from_config(config_file, checkpoint, overrides, **settings)
    else:
        stuff = listed_names(values.stuff) if values.stuff else None
        predictor = Predictor.from_checkpoint(
            checkpoint, overrides, stuff=stuff, classes=values.classes, **settings
        )
        if not RunFolder.holding(checkpoint):
            info = predictor.model.info
            names = [info.categories[number].name for number in info.stuff_classes]
            say(f"Things: {len(info.thing_classes)} classes. Stuff: {some_of(names, 8) or 'none'}")
    say(f"Using {which}: {checkpoint}")
    return predictor
