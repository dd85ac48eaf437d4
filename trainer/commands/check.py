"""deeplab check"""

import itertools
import os

from absl import flags

from deeplab.errors import ConfigError
from trainer.commands import define_config_flags
from trainer.startup import import_tensorflow


def define(values: flags.FlagValues) -> None:
    define_config_flags(values)
    flags.DEFINE_string(
        "sheet", None, "The PNG of samples to write. Default: ./CONFIG_samples.png.", values
    )


def run(values: flags.FlagValues) -> None:
    import_tensorflow()
    from deeplab.models.config import load_config
    from trainer.reporting.data_check import check_data
    from trainer.reporting.sample_sheet import is_free_for_a_sheet

    stem = os.path.splitext(os.path.basename(values.config_file))[0]
    config = load_config(values.config_file, values.override)
    if values.sheet and not config.HasField("train_dataset_options"):
        raise ConfigError("--sheet has no effect without train_dataset_options. Remove it.")
    if values.sheet and not is_free_for_a_sheet(values.sheet):
        raise ConfigError(f"{values.sheet} exists, and is no sheet. Choose another --sheet.")
    names = (f"{stem}_samples{f'_{n}' if n > 1 else ''}.png" for n in itertools.count(1))
    check_data(config, values.sheet or next(filter(is_free_for_a_sheet, names)))
