"""One module for each `deeplab` command. They import TensorFlow only inside `run`."""

from absl import flags


def define_config_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("config_file", None, "The experiment's .textproto.", values, required=True)
    flags.DEFINE_multi_string(
        "override", [], "path.to.field=VALUE changes a field of the config.", values
    )
