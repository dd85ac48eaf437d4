"""deeplab summary"""

from absl import flags

from trainer.commands import define_config_flags


def define(values: flags.FlagValues) -> None:
    define_config_flags(values)


def run(values: flags.FlagValues) -> None:
    from deeplab.models.config import load_config
    from trainer.reporting.overview import print_summary

    print_summary(load_config(values.config_file, values.override))
