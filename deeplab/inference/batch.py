"""Predicts on many photos, and writes COCO panoptic files and overlays."""

import io
import posixpath
import urllib.parse
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from deeplab.datasets.files import gfile, match_files, write_bytes
from deeplab.datasets.folders import images_in
from deeplab.datasets.images import PHOTO_SUFFIXES, encode_segment_ids, is_url, read_photo
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.panoptic_writer import FileStems, PanopticWriter, describe_segments
from deeplab.datasets.video_files import VIDEO_SUFFIXES
from deeplab.errors import DataError
from deeplab.inference.prediction import Prediction
from deeplab.inference.predictor import Predictor


class Input(NamedTuple):
    path: str
    name: str  # In the JSON file: the path within the folder that was given, else the base name.

    @property
    def is_video(self) -> bool:
        return self.name.lower().endswith(VIDEO_SUFFIXES)


class PanopticFiles:
    """Predictions in the COCO panoptic format."""

    def __init__(self, folder: str, info: DatasetInfo) -> None:
        self._writer, self._stems = PanopticWriter(folder, info), FileStems()
        self.finish = self._writer.finish

    def add(self, name: str, prediction: Prediction) -> str:
        """Returns the stem of the file that it wrote."""
        is_frame = prediction.tracks is not None
        stem = self._stems.claim(name.replace("/", "_") if is_frame else name)
        segments = describe_segments(
            prediction.segmentation, prediction.info, list(prediction.scores)
        )
        if prediction.tracks is not None:
            for row in np.flatnonzero(prediction.tracks):
                segments[row]["track_id"] = int(prediction.tracks[row])
        image_id = str(int(stem)) if stem.isdecimal() else stem  # As COCO numbers its photos.
        png = encode_segment_ids(prediction.panoptic)
        self._writer.add(image_id, name, stem, prediction.panoptic.shape, png, segments)
        return stem


def find_inputs(patterns: Sequence[str]) -> list[Input]:
    """The photos of files, folders, globs and URLs, each once."""
    inputs = []
    for pattern in patterns:
        if not (found := list(_expand(pattern))):
            raise DataError(f"{pattern} holds no photo ({', '.join(PHOTO_SUFFIXES)}).")
        inputs += found
    return list({photo.path: photo for photo in inputs}.values())


def predict_all(
    predictor: Predictor, inputs: Sequence[Input], folder: str, progress: Callable[[int], None]
) -> list[str]:
    """Returns a message for each photo that could not be read. One photo is in memory at a time."""
    writer, faults = PanopticFiles(folder, predictor.architecture.info), []
    for done, photo in enumerate(inputs, start=1):
        try:
            pixels = read_photo(photo.path)
        except DataError as error:
            faults.append(str(error))
        else:
            stem = writer.add(photo.name, prediction := predictor(pixels))
            prediction.draw().save(overlay := io.BytesIO(), "JPEG", quality=90)
            write_bytes(f"{folder}/overlays/{stem}.jpg", overlay.getvalue())
        progress(done)
    if len(faults) < len(inputs):
        writer.finish()
    return faults


def _expand(pattern: str) -> Iterator[Input]:
    if is_url(pattern):
        path = urllib.parse.unquote(urllib.parse.urlsplit(pattern).path)
        yield Input(pattern, posixpath.basename(path))
        return
    for path in match_files([pattern]):
        if gfile.isdir(path):
            yield from (Input(posixpath.join(path, name), name) for name in images_in(path))
        elif path == pattern or path.lower().endswith(PHOTO_SUFFIXES + VIDEO_SUFFIXES):
            yield Input(path, posixpath.basename(path))
