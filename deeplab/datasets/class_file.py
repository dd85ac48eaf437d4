"""classes.json: a class table that travels with records or with an exported model."""

import json

from deeplab.datasets.builtin import BUILTIN_DATASETS, builtin_dataset
from deeplab.datasets.formats.base import parsing
from deeplab.datasets.info import Category, DatasetInfo
from deeplab.errors import DataError
from deeplab.io.files import read_json, write_bytes

FILE_NAME = "classes.json"


def write_class_file(path: str, info: DatasetInfo) -> None:
    content = {
        "dataset": info.name,
        "ignore_label": info.ignore_label,
        "label_divisor": info.label_divisor,
        "categories": [
            {"id": c.id, "name": c.name, "isthing": int(c.is_thing)} for c in info.categories
        ],
    }
    write_bytes(path, json.dumps(content, indent=1, ensure_ascii=False).encode())


def read_class_file(path: str) -> DatasetInfo:
    content = read_json(path)
    with parsing(path, "a class table"):
        if content.get("dataset") in BUILTIN_DATASETS:
            return builtin_dataset(content["dataset"])
        categories = tuple(
            Category(int(row["id"]), str(row["name"]), bool(row["isthing"]))
            for row in content["categories"]
        )
        return DatasetInfo(categories, int(content["ignore_label"]), int(content["label_divisor"]))


def is_class_file(path: str) -> bool:
    try:
        return bool(read_class_file(path))
    except DataError:
        return False
