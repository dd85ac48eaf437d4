"""deeplab train"""

from absl import flags

from deeplab.errors import ConfigError
from trainer.commands import define_config_flags
from trainer.startup import import_tensorflow

MODES = ("train", "eval", "train_and_eval", "continuous_eval")


def define(values: flags.FlagValues) -> None:
    define_config_flags(values)
    flags.DEFINE_enum(
        "mode", "train_and_eval", MODES, "What to do. Default: train_and_eval.", values
    )
    flags.DEFINE_string("model_dir", "runs", "The folder that holds runs. Default: runs.", values)
    flags.DEFINE_integer(
        "num_gpus", None, "How many GPUs to use. Default: all.", lower_bound=0, flag_values=values
    )
    flags.DEFINE_integer(
        "steps", None, "In place of the config's step count.", 1, flag_values=values
    )
    flags.DEFINE_integer("batch_size", None, "In place of the config's.", 1, flag_values=values)
    flags.DEFINE_string("name", None, "The run's name, in place of experiment_name.", values)
    flags.DEFINE_string("master", None, "The name or address of a TPU, or `local`.", values)
    flags.DEFINE_integer(
        "profile_steps",
        0,
        "Records so many steps for TensorBoard's profiler.",
        0,
        flag_values=values,
    )


def run(values: flags.FlagValues) -> None:
    for name in ("profile_steps", "steps", "batch_size") if "train" not in values.mode else ():
        if values[name].value and (name, values.mode) != ("steps", "continuous_eval"):
            raise ConfigError(f"--{name} has no effect with --mode {values.mode}. Remove it.")

    import_tensorflow(for_tpus=True)
    from deeplab.models.config import load_config, set_basics
    from trainer.jobs.run import run_job

    config = load_config(values.config_file, values.override)
    set_basics(config, steps=values.steps, batch_size=values.batch_size, name=values.name)
    options = {name: values[name].value for name in ("num_gpus", "master", "profile_steps")}
    run_job(config, values.mode, values.model_dir, **options)
