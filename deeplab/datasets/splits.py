"""From `DatasetOptions` to a class table and a source of examples."""

import dataclasses
import functools
import posixpath
from collections.abc import Collection, Sequence
from typing import Any

from deeplab.datasets import class_file
from deeplab.datasets.annotated import AnnotatedSource
from deeplab.datasets.bands import Bands, InBands, measure_bands
from deeplab.datasets.builtin import BUILTIN_DATASETS, builtin_dataset
from deeplab.datasets.class_map import ClassMap
from deeplab.datasets.formats.base import READING_FIELDS, Annotations, Candidate
from deeplab.datasets.formats.detect import open_annotations
from deeplab.datasets.holdout import hold_out
from deeplab.datasets.info import Category, DatasetInfo, is_background
from deeplab.datasets.layout import RECORDS, find_annotations, is_for_one_photo, shards_in
from deeplab.datasets.records import RecordSource
from deeplab.datasets.scenes import SCENE_CLASSES, SceneSource
from deeplab.datasets.shards import is_shard
from deeplab.datasets.source import Source, Subset
from deeplab.datasets.video import NEXT, PREVIOUS, Clips
from deeplab.errors import ConfigError, DataError, some_of, suggest
from deeplab.io.archives import unpacked
from deeplab.io.files import exists, is_folder, match_files
from deeplab.io.folders import common_folder
from deeplab.io.index import FileIndex
from deeplab.protos.dataset_pb2 import DatasetOptions
from deeplab.protos.model_pb2 import PhotoOptions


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
    return _encoded_as_stated(DatasetInfo.of(categories), options) if categories else None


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
    options: DatasetOptions,
    *,
    training: bool,
    known: DatasetInfo | None = None,
    photos: PhotoOptions | None = None,
    measure: bool = True,
    strict: bool = True,
) -> Source:
    """A split as a new run would take it. Unless `strict`, faults wait until they are read.

    With `measure`, what `photos` leave open is filled in.
    """
    source = open_files(options, folder_for(options, training=training), known=known)
    photos = photos or PhotoOptions()
    if measure:
        measure_bands(source, photos)
    if options.HasField("holdout"):
        holdout = options.holdout
        held = hold_out(source.identify(FileIndex()), holdout.share, holdout.seed)
        source = Subset(source, sorted(set(range(len(source))) - set(held)) if training else held)
    return as_split(source, options, Bands.of(photos), training=training, strict=strict)


def folder_for(options: DatasetOptions, *, training: bool) -> str:
    """Which part of a dataset that is divided already a split reads."""
    return "train" if training or options.HasField("holdout") else "val"


def as_split(
    source: Source, options: DatasetOptions, bands: Bands, *, training: bool, strict: bool = True
) -> Source:
    """Gives the bands and the frames that the model needs."""
    source = InBands(source, bands)
    if options.use_two_frames or options.use_next_frame:
        direction = (PREVIOUS if options.use_two_frames else NEXT) if training else 0
        depth = options.use_depth and options.decode_groundtruth_label
        source = Clips(source, direction=direction, depth=depth)
    if strict:
        source.require_no_known_fault()
    return source


def open_files(
    options: DatasetOptions,
    split: str,
    *,
    known: DatasetInfo | None = None,
    stuff: Collection[str] | None = None,
    index: FileIndex | None = None,
) -> Source:
    """All examples. Their classes are those that `options` state, else `known`, else the files'.

    With `stuff`, a table is being made for a new config, and has the classes of every file.
    """
    if options.HasField("generated_scenes"):
        scenes = options.generated_scenes
        return SceneSource(
            count=scenes.count, size=scenes.size, seed=scenes.seed, frames=scenes.frames
        )
    stated = stated_classes(options)
    matches = match_files(map(unpacked, options.file_pattern))
    picked = dict.fromkeys(filter(is_for_one_photo, matches))
    paths = [find_annotations(path, split) for path in matches if path not in picked]
    found = {path: _shards_at(path, split) for path in paths}
    shards = [shard for group in found.values() for shard in group]
    others = [path for path, group in found.items() if not group]
    if shards:  # A glob over a folder of records matches its class table too.
        if others := [
            p for p in [*others, *picked] if posixpath.basename(p) != class_file.FILE_NAME
        ]:
            raise ConfigError(f"{others[0]} cannot be mixed with TFRecord files.")
        if stuff:
            raise ConfigError("--stuff has no effect on TFRecords. Remove it.")
        return _open_records(shards, options, stated or known, index)

    labelled = options.decode_groundtruth_label
    reading: dict[str, Any] = {name: getattr(options, name) for name in READING_FIELDS}
    reading |= {name: unpacked(reading[name]) for name in ("image_dir", "label_dir")}
    candidate = functools.partial(Candidate, labelled=labelled, split=split, **reading)
    files = [open_annotations(candidate(path=path)) for path in others]
    if picked:
        folder = common_folder(list(picked))
        only = [path.removeprefix(folder).lstrip("/") for path in picked]
        files.append(open_annotations(candidate(path=folder or ".", only=only)))
        files[-1].origin = ", ".join(options.file_pattern)
    info = stated or known or _encoded_as_stated(_table_of(files, stuff), options)
    for file in files if not stated and not stuff else []:  # A config may overrule its files.
        _require_same_kinds(file, info)
    ignores_exif = options.labels_ignore_exif if options.HasField("labels_ignore_exif") else None
    return AnnotatedSource(files, info, labelled=labelled, ignores_exif=ignores_exif)


def _table_of(files: Sequence[Annotations], stuff: Collection[str] | None) -> DatasetInfo:
    if stuff is None:
        return files[0].own_table(())
    info = functools.reduce(DatasetInfo.joined, (file.own_table(stuff) for file in files))
    names = [category.name for category in info.categories]
    for name in (name for name in stuff if name not in names and not is_background(name)):
        raise DataError(f"--stuff: there is no class {name!r}. {suggest(name, names)}")
    return info


def _shards_at(path: str, split: str) -> list[str]:
    if is_folder(path):
        return shards_in(path, split)
    return [path] if RECORDS.search(path) or is_shard(path) else []


def _open_records(
    paths: Sequence[str], options: DatasetOptions, info: DatasetInfo | None, index: FileIndex | None
) -> Source:
    if idle := [name for name in (*READING_FIELDS, "labels_ignore_exif") if getattr(options, name)]:
        raise ConfigError(f"{some_of(idle)} has no effect on TFRecords. Remove it.")
    tables = {posixpath.join(posixpath.dirname(path), class_file.FILE_NAME) for path in paths}
    for path in sorted(filter(exists, tables)):
        own = class_file.read_class_file(path)
        info = info or own
        if differences := own.differences(info):
            raise DataError(
                f"The records were written with {path}, which is another class table "
                f"({some_of(differences, 2)}). Use that one, or convert again with --classes."
            )
    labelled = options.decode_groundtruth_label
    source = RecordSource(paths, info or SCENE_CLASSES, labelled=labelled, index=index)
    if info is None:
        raise ConfigError(
            "TFRecords hold no class table. Name a built-in one with `dataset` (--classes on the "
            "command line), or list the `categories`."
        )
    if not len(source):
        raise DataError(f"{', '.join(options.file_pattern)} holds no records.")
    return source


def _require_same_kinds(file: Annotations, info: DatasetInfo) -> None:
    numbers = ClassMap(file.declared, info).numbers
    for category in file.declared if file.states_kinds else []:
        if category.id in numbers and category.is_thing != info.is_thing[numbers[category.id]]:
            raise DataError(
                f"{file.path} gives {category.name!r} isthing {int(category.is_thing)}, unlike "
                "the class table. Give every split the same categories."
            )


def _encoded_as_stated(info: DatasetInfo, options: DatasetOptions) -> DatasetInfo:
    if options.HasField("ignore_label"):
        info = dataclasses.replace(info, ignore_label=options.ignore_label, name="")
    if options.HasField("panoptic_label_divisor"):
        info = dataclasses.replace(info, label_divisor=options.panoptic_label_divisor, name="")
    if len({category.id for category in info.categories}) < info.num_classes:
        raise ConfigError("categories: two entries have the same id.")
    if max(info.num_classes, info.ignore_label + 1) * info.label_divisor >= 2**31:
        raise ConfigError("panoptic_label_divisor: labels would not fit in 32 bits. Lower it.")
    if info.is_thing[info.ignore_label]:
        raise ConfigError(f"ignore_label: {info.ignore_label} is a thing class. Choose another.")
    return info
