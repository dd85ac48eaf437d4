"""deeplab check"""

import os

from absl import flags

from trainer.commands import define_config_flags


def define(values: flags.FlagValues) -> None:
    define_config_flags(values)
    flags.DEFINE_string(
        "sheet", None, "The PNG of samples to write. Default: ./CONFIG_samples.png.", values
    )


def run(values: flags.FlagValues) -> None:
    from deeplab.config.load import load_config
    from trainer.data_check import check_data

    stem = os.path.splitext(os.path.basename(values.config_file))[0]
    config = load_config(values.config_file, values.override)
    check_data(config, values.sheet or f"{stem}_samples.png")
