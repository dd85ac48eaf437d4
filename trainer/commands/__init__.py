"""One module for each `deeplab` command. They import TensorFlow only inside `run`."""

from absl import flags


def define_model_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("run", None, "A run's folder. Its best checkpoint is used.", values)
    flags.DEFINE_string("checkpoint", None, "Weights for --config_file, in place of --run.", values)
    define_config_flags(values, required=False)


def define_config_flags(values: flags.FlagValues, *, required: bool = True) -> None:
    flags.DEFINE_string(
        "config_file", None, "The experiment's .textproto.", values, required=required
    )
    flags.DEFINE_multi_string(
        "override", [], "path.to.field=VALUE changes a field of the config.", values
    )


def define_dataset_flags(values: flags.FlagValues) -> None:
    """How to read an annotation file or a dataset's folder."""
    flags.DEFINE_multi_string(
        "stuff",
        [],
        "The classes that are regions, not countable things, with commas between.",
        values,
    )
    flags.DEFINE_string("images", "", "The photos' folder, if it is not found by itself.", values)
    flags.DEFINE_enum(
        "masks", None, ("class", "instance"), "What masks' values are: class or instance.", values
    )
    flags.DEFINE_string(
        "classes", "", "A built-in class table, such as coco_panoptic for its TFRecords.", values
    )
    flags.DEFINE_string(
        "class_attribute", "", "The region attribute of a VIA file that holds the class.", values
    )
