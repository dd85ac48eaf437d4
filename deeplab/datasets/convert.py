"""Writes any source as TFRecords, as COCO panoptic or as polygons."""

import itertools
import math
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from deeplab.datasets import class_file, records, shards
from deeplab.datasets.annotated import AnnotatedSource
from deeplab.datasets.builtin import builtin_dataset
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.panoptic_writer import FileStems, PanopticWriter, describe_segments
from deeplab.datasets.polygon_writers import OutlinedPhoto, PolygonWriter, outline_segments
from deeplab.datasets.segmentation import Segmentation
from deeplab.datasets.source import Source
from deeplab.datasets.video import read_depth
from deeplab.errors import DataError
from deeplab.io.files import append_bytes, move, write_bytes
from deeplab.io.images import encode_segment_ids
from deeplab.io.parallel import map_in_order
from deeplab.io.photos import photo_suffix, portable_file
from deeplab.io.storage import is_remote
from deeplab.protos.record_pb2 import Record

_RECORDS_IN_A_SHARD = 256

Progress = Callable[[int], None]


def write_coco_panoptic(source: Source, folder: str, progress: Progress) -> None:
    """The photos go to images/, so the folder is a whole dataset."""

    def encode(index: int) -> tuple[Any, ...]:
        name, image, label = source[index]
        truth = source.truth(index, label)
        labels = (encode_segment_ids(truth.numbered()), describe_segments(truth, source.info))
        photo = portable_file(source.encoded_photo(index), image)
        return source.image_id(index), name, photo, label.shape, labels

    writer, stems = PanopticWriter(folder, source.info), FileStems()
    for done, encoded in enumerate(map_in_order(encode, range(len(source))), start=1):
        image_id, name, (content, kind), size, labels = encoded
        stem = stems.claim(name)
        photo = stem + photo_suffix(kind)
        write_bytes(f"{folder}/images/{photo}", content)
        writer.add(image_id, photo, stem, size, *labels)
        progress(done)
    writer.finish()


def write_polygons(source: Source, writer: PolygonWriter, progress: Progress) -> int:
    """Returns how many crowds were left out, as the format has none."""

    def encode(index: int) -> tuple[Any, ...]:
        name, image, label = source[index]
        segments = list(outline_segments(source.truth(index, label), source.info))
        return name, portable_file(source.encoded_photo(index), image), label.shape, segments

    stems, crowds = FileStems(), 0
    for done, encoded in enumerate(map_in_order(encode, range(len(source))), start=1):
        name, (content, kind), size, segments = encoded
        writer.add(OutlinedPhoto(stems.claim(name) + photo_suffix(kind), size, segments), content)
        crowds += sum(segment.crowd_runs is not None for segment in segments)
        progress(done)
    writer.finish()
    return 0 if writer.has_crowds else crowds


def write_records(source: Source, folder: str, progress: Progress) -> None:
    count = math.ceil(len(source) / _RECORDS_IN_A_SHARD)
    encoded = enumerate(map_in_order(lambda n: _record(source, n), range(len(source))), start=1)
    with tempfile.TemporaryDirectory() as scratch:  # A bucket takes a shard only whole.
        for shard in range(count):
            name = f"part-{shard:05d}-of-{count:05d}.tfrecord"
            draft = f"{scratch if is_remote(folder) else folder}/draft"
            for done, record in itertools.islice(encoded, _RECORDS_IN_A_SHARD):
                append_bytes(draft, record)
                progress(done)
            move(draft, f"{folder}/{name}")
    class_file.write_class_file(f"{folder}/{class_file.FILE_NAME}", source.info)


def under_public_table(source: AnnotatedSource) -> Source:
    """Renumbers a public dataset's classes as DeepLab2 expects them, if its labels have room."""

    def outline(table: DatasetInfo) -> list[tuple[int, bool]]:
        rows = (c for number, c in enumerate(table.categories) if number != table.ignore_label)
        return [(category.id, category.is_thing) for category in rows]

    tables = map(builtin_dataset, ("coco_panoptic", "cityscapes_panoptic", "ade20k_panoptic"))
    twin = next((table for table in tables if outline(table) == outline(source.info)), None)
    most_instances = max(file.most_instances() for file in source.files)
    if twin and not source.info.name and most_instances < twin.label_divisor:
        return AnnotatedSource(source.files, twin)
    return source


def _record(source: Source, index: int) -> bytes:
    name, image, label = source[index]
    photo, kind = portable_file(source.encoded_photo(index), image)
    values: dict[str, bytes | Sequence[int]] = {
        shards.IMAGE: photo,
        shards.NAME: name.encode(errors="replace"),
        records.IMAGE_ID: source.image_id(index).encode(errors="replace"),
        records.HEIGHT: [label.shape[0]],
        records.WIDTH: [label.shape[1]],
        "image/format": kind.encode(),
        "image/channels": [image.shape[2]],
        records.LABEL: label.astype("<i4").tobytes(),
        records.LABEL_FORMAT: b"raw",
    }
    if source.is_video:
        sequence, number = source.frame(index)
        values |= {shards.SEQUENCE: sequence.encode(), shards.FRAME: b"%06d" % number}
    if source.has_depth:
        if fault := source.depth_fault(index):
            raise DataError(fault)
        values[records.DEPTH] = read_depth(source, index, label.shape).astype("<i4").tobytes()
        values["image/depth/format"] = b"raw"
    truth, kept = source.truth(index, label), Segmentation.from_label(label, source.info)
    if (len(truth.ids), np.sum(truth.crowd)) != (len(kept.ids), np.sum(kept.crowd)):
        values[records.SEGMENTS] = encode_segment_ids(truth.numbered())
        values[records.SEGMENT_CLASSES] = truth.classes.tolist()
        values[records.SEGMENT_CROWD] = truth.crowd.astype(int).tolist()
    example = Record()
    for key, value in values.items():
        if isinstance(value, bytes):
            example.features.feature[key].bytes_list.value.append(value)
        else:
            example.features.feature[key].int64_list.value.extend(value)
    return shards.encode_record(example)
