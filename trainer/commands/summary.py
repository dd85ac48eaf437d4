"""deeplab summary"""

from absl import flags

from trainer.commands import define_config_flags


def define(values: flags.FlagValues) -> None:
    define_config_flags(values)


def run(values: flags.FlagValues) -> None:
    from deeplab.config.load import load_config
    from trainer.overview import print_summary

    print_summary(load_config(values.config_file, values.override))
