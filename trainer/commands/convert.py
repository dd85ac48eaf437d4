"""deeplab convert"""

from absl import flags

from trainer.commands import POLYGON_FORMATS, define_dataset_flags

FORMATS = ("tfrecord", "coco_panoptic", *POLYGON_FORMATS)


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_multi_string(
        "input",
        None,
        "An annotation file, a dataset's folder or TFRecords. May repeat.",
        values,
        required=True,
    )
    define_dataset_flags(values)
    flags.DEFINE_enum("format", None, FORMATS, ", ".join(FORMATS), values, required=True)
    flags.DEFINE_string("output", None, "The folder to make.", values, required=True)


def run(values: flags.FlagValues) -> None:
    from deeplab.datasets import convert
    from deeplab.datasets.annotated import AnnotatedSource
    from deeplab.datasets.layout import ANY
    from deeplab.datasets.polygon_writers import POLYGON_WRITERS
    from deeplab.io.files import new_folder
    from trainer.reporting.terminal import Terminal
    from trainer.starter.dataset_flags import DatasetFlags

    terminal, reading = Terminal(), DatasetFlags.parse(values)
    options = reading.options(values.input, ANY)
    source = reading.open(options, ANY)
    terminal.say(f"Converting {', '.join(options.file_pattern)}")
    for note in source.notes:
        terminal.say(f"Note: {note}")
    if values.format == "tfrecord" and isinstance(source, AnnotatedSource):
        source = convert.under_public_table(source)
    with (
        new_folder(values.output) as draft,
        terminal.progress("Images", len(source), quiet_start=True) as advance,
    ):
        if values.format == "tfrecord":
            convert.write_records(source, draft, advance)
        elif values.format == "coco_panoptic":
            convert.write_coco_panoptic(source, draft, advance)
        else:
            writer = POLYGON_WRITERS[values.format](draft, source.info)
            if crowds := convert.write_polygons(source, writer, advance):
                terminal.say(f"Note: {crowds:,} crowds are left out, as {values.format} has none.")
    table = f", with the classes of {source.info.name}" if source.info.name else ""
    terminal.say(f"Wrote {len(source):,} images to {values.output}{table}")
