"""From `DatasetOptions` to a class table and a source of examples."""

import dataclasses
from collections.abc import Sequence

from deeplab.datasets.builtin import BUILTIN_DATASETS, builtin_dataset
from deeplab.datasets.coco_panoptic import CocoPanopticSource, PanopticFile
from deeplab.datasets.files import match_files
from deeplab.datasets.info import Category, DatasetInfo, default_ignore_label
from deeplab.datasets.records import RecordSource
from deeplab.datasets.scenes import SCENE_CLASSES, SceneSource
from deeplab.datasets.source import HoldoutSource, Source
from deeplab.errors import ConfigError, DataError
from deeplab.protos.dataset_pb2 import DatasetOptions


def stated_classes(options: DatasetOptions) -> DatasetInfo | None:
    """The class table that the options give without any file being read."""
    if options.HasField("generated_scenes"):
        return SCENE_CLASSES
    if options.dataset in BUILTIN_DATASETS:
        return builtin_dataset(options.dataset)
    categories = [
        Category(row.id if row.HasField("id") else number, row.name, row.is_thing)
        for number, row in enumerate(options.categories)
    ]
    return _own_classes(categories, options) if categories else None


def record_classes(options: DatasetOptions, info: DatasetInfo) -> None:
    """Writes a class table into options that lack one, so that a run needs no data to know it."""
    if stated_classes(options):
        return
    if info.name:
        options.dataset = info.name
        return
    for category in info.categories:
        options.categories.add(**category._asdict())
    options.ignore_label, options.panoptic_label_divisor = info.ignore_label, info.label_divisor


def open_source(
    options: DatasetOptions, *, training: bool, known: DatasetInfo | None = None
) -> Source:
    """Opens a split. Its classes are those that it states, else `known`, else its file's."""
    source = _open_files(options, stated_classes(options) or known)
    if not options.HasField("holdout"):
        return source
    holdout = options.holdout
    return HoldoutSource(source, share=holdout.share, seed=holdout.seed, held_out=not training)


def _open_files(options: DatasetOptions, info: DatasetInfo | None) -> Source:
    if options.HasField("generated_scenes"):
        scenes = options.generated_scenes
        return SceneSource(count=scenes.count, size=scenes.size, seed=scenes.seed)
    paths = match_files(options.file_pattern)
    is_json = [path.lower().endswith(".json") for path in paths]
    if paths and all(is_json):
        return _open_json(paths, options, info)
    if any(is_json):
        raise ConfigError(f"{paths[is_json.index(True)]} cannot be mixed with TFRecord files.")
    if options.image_dir or options.label_dir:
        raise ConfigError("image_dir and label_dir have no effect on TFRecords. Remove them.")
    if info is None:
        raise ConfigError("TFRecords hold no class table. Set `dataset`, or list the `categories`.")
    source = RecordSource(paths, info, labelled=options.decode_groundtruth_label)
    if not len(source):
        raise DataError(f"{', '.join(options.file_pattern)} holds no records.")
    return source


def _open_json(paths: Sequence[str], options: DatasetOptions, info: DatasetInfo | None) -> Source:
    files = [PanopticFile.read(path) for path in paths]
    if not info and not files[0].categories:
        raise DataError(f'{paths[0]} has no "categories". Add them there or in the config.')
    return CocoPanopticSource(
        files,
        info or _own_classes(files[0].categories, options),
        image_dir=options.image_dir,
        label_dir=options.label_dir,
        labelled=options.decode_groundtruth_label,
    )


def _own_classes(categories: Sequence[Category], options: DatasetOptions) -> DatasetInfo:
    info = DatasetInfo(
        tuple(categories), default_ignore_label(len(categories)), options.panoptic_label_divisor
    )
    if options.HasField("ignore_label"):
        info = dataclasses.replace(info, ignore_label=options.ignore_label)
    if len({category.id for category in categories}) < len(categories):
        raise ConfigError("categories: two entries have the same id.")
    if max(info.num_classes, info.ignore_label + 1) * info.label_divisor >= 2**31:
        raise ConfigError("panoptic_label_divisor: labels would not fit in 32 bits. Lower it.")
    if info.is_thing[info.ignore_label]:
        raise ConfigError(f"ignore_label: {info.ignore_label} is a thing class. Choose another.")
    return info
