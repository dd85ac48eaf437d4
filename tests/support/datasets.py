"""Writes small datasets, with none of the product's own code."""

import io
import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

from deeplab.datasets.splits import open_source
from deeplab.protos.dataset_pb2 import DatasetOptions

# Stuff first, ids out of order and with gaps.
CATEGORIES = [
    {"id": 200, "name": "lawn", "isthing": 0},
    {"id": 7, "name": "[bold]gnome", "isthing": 1},
    {"id": 3, "name": "café table", "isthing": 1},
]


def write_ids(path, ids):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    channels = np.stack([ids % 256, ids // 256 % 256, ids // 65536], axis=-1)
    Image.fromarray(channels.astype(np.uint8)).save(path)


def read_ids(path):
    return np.asarray(Image.open(path).convert("RGB")).astype(int) @ [1, 256, 65536]


def garden(size=(40, 48)):
    """Segment ids of a lawn with two gnomes, a crowd of tables and some void, and their rows."""
    ids = np.full(size, 70000)
    ids[2:12, 3:15], ids[20:30, 20:28], ids[32:, :10], ids[:4, -6:] = 5, 300, 9, 0
    rows = [(70000, 200, 0), (300, 7, 0), (5, 7, 0), (9, 3, 1)]
    return ids, [{"id": n, "category_id": c, "iscrowd": crowd} for n, c, crowd in rows]


def write_panoptic(root, split="train", *, count=3, categories=CATEGORIES, edit=None):
    """COCO's layout. `edit` may change the JSON before it is written."""
    root, ids_used = Path(root), {category["id"] for category in categories}
    (root / split).mkdir(parents=True, exist_ok=True)
    content = {"images": [], "annotations": [], "categories": [dict(c) for c in categories]}
    for number in range(count):
        ids, segments = garden()
        segments = [segment for segment in segments if segment["category_id"] in ids_used]
        ids *= np.isin(ids, [segment["id"] for segment in segments])
        photo = np.random.default_rng([number, *split.encode()]).integers(
            0, 256, (*ids.shape, 3), np.uint8
        )
        Image.fromarray(photo).save(root / split / f"{number}.png")
        write_ids(root / f"annotations/panoptic_{split}/{number}.png", ids)
        content["images"].append({"id": number, "file_name": f"{number}.png"})
        content["annotations"].append(
            {"image_id": number, "file_name": f"{number}.png", "segments_info": segments}
        )
    if edit:
        edit(content)
    path = root / f"annotations/panoptic_{split}.json"
    path.write_text(json.dumps(content))
    return path


def encoded(image, kind="PNG"):
    content = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(content, kind)
    return content.getvalue()


def write_records(path, labels, *, changes=None):
    """One record in DeepLab2's layout for each label map. `changes` replaces features."""
    with tf.io.TFRecordWriter(str(path)) as writer:
        for number, label in enumerate(labels):
            photo = np.random.default_rng(number).integers(0, 256, (*label.shape, 3), np.uint8)
            values = {
                "image/encoded": encoded(photo),
                "image/filename": f"photo_{number}.png".encode(),
                "image/height": label.shape[0],
                "image/width": label.shape[1],
                "image/segmentation/class/encoded": label.astype("<i4").tobytes(),
                "image/segmentation/class/format": b"raw",
            } | (changes or {})
            example = tf.train.Example()
            for key, value in values.items():
                if value is not None:
                    feature = example.features.feature[key]
                    kind = feature.int64_list if isinstance(value, int) else feature.bytes_list
                    kind.value.append(value)
            writer.write(example.SerializeToString())
    return Path(path)


def read_set(path="set", *, training=True, **options):
    return open_source(DatasetOptions(file_pattern=[str(path)], **options), training=training)


def segments_of(source, index):
    """(class name, mask) of each of an example's segments."""
    truth = source.truth(index, source[index].label)
    names = (source.info.categories[number].name for number in truth.classes)
    return [(name, truth.pixels == key) for name, key in zip(names, truth.ids, strict=True)]


def areas_of(source, name):
    found = (segment for index in range(len(source)) for segment in segments_of(source, index))
    return [int(mask.sum()) for own, mask in found if own == name]
