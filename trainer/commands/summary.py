"""deeplab summary"""

from absl import flags

from trainer.commands import define_config_flags
from trainer.startup import import_tensorflow


def define(values: flags.FlagValues) -> None:
    define_config_flags(values)


def run(values: flags.FlagValues) -> None:
    import_tensorflow()
    from deeplab.models.config import load_config
    from trainer.reporting.overview import print_summary

    print_summary(load_config(values.config_file, values.override))
