"""Times every reader on some images and on ten times as many."""

import importlib
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from deeplab.datasets.splits import open_source
from deeplab.protos.dataset_pb2 import DatasetOptions

exports = importlib.import_module("tests.support.exports")  # Its writers have no annotations.

IMAGES = 200


def write_masks(root: str, scenes: Sequence[Any]) -> None:
    for scene in scenes:
        exports.put(f"{root}/images/{scene.stem}_scan.png", scene.photo)
        exports.put(f"{root}/masks/{scene.stem}_manual1.png", np.uint8(255) * scene.things[0].mask)


def seconds(write: Callable[[str, Sequence[Any]], None], count: int) -> float:
    """To open a dataset, and to read each of its examples."""
    with tempfile.TemporaryDirectory() as root:
        write(f"{root}/set", exports.random_scenes(0, count))
        start = time.perf_counter()
        source = open_source(DatasetOptions(file_pattern=[f"{root}/set"]), training=True)
        for index in range(len(source)):
            source[index]
        return time.perf_counter() - start


def per_image() -> Iterator[tuple[str, float]]:
    for name, write in {**exports.WRITERS, "masks": write_masks}.items():
        seconds(write, 5)
        for count in (IMAGES, 10 * IMAGES):
            yield f"read_{name.replace(' ', '_')}_{count}", seconds(write, count) / count
