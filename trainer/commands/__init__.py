"""One module for each `deeplab` command. They import TensorFlow only inside `run`."""

from absl import flags

from deeplab.types import TILE_MODES

POLYGON_FORMATS = ("coco_instances", "yolo", "labelme")


def define_model_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_float("min_score", 0, "Drops the segments that score less.", flag_values=values)
    flags.DEFINE_string("run", None, "A run's folder. Its best checkpoint is used.", values)
    text = "A run's checkpoint, a published model, or weights for --config_file."
    flags.DEFINE_string("checkpoint", None, text, values)
    text = "The classes of a published EoMT that are not things, with commas between."
    flags.DEFINE_multi_string("stuff", [], text, values)
    text = "The built-in class table of a published EoMT that has no class names."
    flags.DEFINE_string("classes", "", text, values)
    define_config_flags(values, required=False)


def define_tiles_flag(values: flags.FlagValues) -> None:
    text = "Whether large images are cut into tiles. Default: auto, by trying both."
    flags.DEFINE_enum("tiles", "auto", TILE_MODES, text, values)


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
    flags.DEFINE_string(
        "classes", "", "A built-in class table, such as coco_panoptic for its TFRecords.", values
    )
    define_reading_flags(values)


def define_reading_flags(values: flags.FlagValues) -> None:
    """Those that say nothing about the classes."""
    flags.DEFINE_string("images", "", "The photos' folder, if it is not found by itself.", values)
    flags.DEFINE_enum(
        "masks", None, ("class", "instance"), "What masks' values are: class or instance.", values
    )
    flags.DEFINE_string(
        "class_attribute", "", "The region attribute of a VIA file that holds the class.", values
    )
