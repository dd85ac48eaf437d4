"""deeplab init"""

from absl import flags

from deeplab.errors import ConfigError
from trainer.commands import define_dataset_flags
from trainer.startup import import_tensorflow


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_multi_string(
        "train",
        None,
        "An annotation file, or a dataset's folder or archive. May repeat.",
        values,
        required=True,
    )
    flags.DEFINE_multi_string(
        "val",
        [],
        "The same for validation. Default: that of --train, or else a share of it.",
        values,
    )
    define_dataset_flags(values)
    flags.DEFINE_list("bands", [], "The bands to learn from, counted from 1. Default: all.", values)
    flags.DEFINE_string("recipe", "", "A method of docs/models.md, if not the default.", values)
    flags.DEFINE_string("backbone", "", "Another backbone, by name or by its weights.", values)
    flags.DEFINE_float(
        "minutes", None, "How long training may take on this computer.", flag_values=values
    )
    flags.DEFINE_string("start_from", "", "A run or a published model to go on from.", values)
    flags.DEFINE_string("output", None, "The config file to write.", values, required=True)


def run(values: flags.FlagValues) -> None:
    import_tensorflow()
    from trainer.starter.dataset_flags import DatasetFlags
    from trainer.starter.write import write_starter_config

    if not all(band.isdecimal() and 0 < int(band) < 2**16 for band in map(str.strip, values.bands)):
        raise ConfigError(f"--bands {','.join(values.bands)} is not numbers from 1, such as 4,3,2.")
    if values.minutes is not None and not 0 < values.minutes < 1e6:
        raise ConfigError(f"--minutes {values.minutes:g} is not a length of time, such as 10.")
    write_starter_config(
        values.output,
        train=values.train,
        val=values.val,
        reading=DatasetFlags.parse(values),
        recipe=values.recipe,
        backbone=values.backbone,
        minutes=values.minutes,
        start_from=values.start_from,
        bands=[int(band) for band in values.bands],
    )
