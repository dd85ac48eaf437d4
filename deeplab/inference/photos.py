"""Predicts on many photos, and writes COCO panoptic files and overlays."""

import contextlib
import io
import posixpath
import urllib.parse
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from deeplab.datasets.bands import Bands
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.panoptic_writer import FileStems, PanopticWriter, describe_segments
from deeplab.errors import DataError, StorageError, some_of
from deeplab.inference.prediction import Prediction
from deeplab.inference.predictor import Predictor
from deeplab.io.files import (
    exists,
    is_folder,
    list_names,
    match_files,
    remove,
    require_unused,
    write_bytes,
)
from deeplab.io.folders import files_in, is_hidden
from deeplab.io.images import encode_segment_ids, is_photo
from deeplab.io.tiff import count_pages, page_name, read_page
from deeplab.io.video import VIDEO_SUFFIXES
from deeplab.io.web import is_url

_OUTPUTS = ("panoptic.json", "panoptic", "overlays", "panoptic_maps", "depth")


class Input(NamedTuple):
    path: str
    name: str  # In the JSON file: the path within the folder that was given, else the base name.
    page: int | None = None  # Of a stack.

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


def find_inputs(patterns: Sequence[str]) -> tuple[list[Input], list[str]]:
    """The photos of files, folders, globs and URLs, each once, and the files that are left out."""
    inputs, left_out = dict[str, Input](), []
    for pattern in patterns:
        found = dict(_expand(pattern))
        if not any(found.values()):
            others = f", only {some_of(file.path for file in found)}" if found else ""
            raise DataError(f"{pattern} holds no photo{others}.")
        inputs |= {file.path: file for file, is_wanted in found.items() if is_wanted}
        left_out += [file.path for file, is_wanted in found.items() if not is_wanted]
    return list(inputs.values()), [path for path in dict.fromkeys(left_out) if path not in inputs]


def with_pages(inputs: Sequence[Input], bands: Bands) -> Iterator[Input]:
    """Each page of a stack by itself, unless the pages are the model's bands."""
    for file in inputs:
        count = 1
        with contextlib.suppress(DataError, StorageError):  # Reading the photo reports it.
            count = 1 if is_url(file.path) else count_pages(file.path)
        if count == 1 or (count == bands.stored and bands != Bands() and _is_grey(file.path)):
            yield file
        else:
            yield from (Input(file.path, page_name(file.name, n), n) for n in range(count))


@contextlib.contextmanager
def output_folder(folder: str) -> Iterator[None]:
    """Refuses a folder with files where results would go, unless a broken-off run left them."""
    marker = f"{folder}/.unfinished"
    for path in [] if exists(marker) else (f"{folder}/{name}" for name in _OUTPUTS):
        if not is_folder(path) or list_names(path):
            require_unused(path)
    write_bytes(marker, b"deeplab predict may write over the results in this folder.\n")
    yield
    remove(marker)


def predict_all(
    predictor: Predictor, inputs: Sequence[Input], folder: str, progress: Callable[[int], None]
) -> list[str]:
    """Returns a message for each photo that could not be read. One photo is in memory at a time."""
    writer, faults = PanopticFiles(folder, predictor.model.info), []
    for done, photo in enumerate(inputs, start=1):
        try:
            pixels = predictor.pixels_of(photo.path, photo.page)
        except (DataError, StorageError) as error:
            faults.append(str(error))
        else:
            stem = writer.add(photo.name, prediction := predictor.run([pixels])[0].prediction)
            prediction.draw().save(overlay := io.BytesIO(), "JPEG", quality=90)
            write_bytes(f"{folder}/overlays/{stem}.jpg", overlay.getvalue())
        progress(done)
    if len(faults) < len(inputs):
        writer.finish()
    return faults


def _is_grey(stack: str) -> bool:
    with contextlib.suppress(DataError):
        return read_page(stack, 0).pixels.shape[2] == 1
    return False


def _expand(pattern: str) -> Iterator[tuple[Input, bool]]:
    """Each file, and whether it is to be predicted on."""
    if is_url(pattern):
        path = urllib.parse.unquote(urllib.parse.urlsplit(pattern).path)
        yield Input(pattern, posixpath.basename(path)), True
        return
    for path in match_files([pattern]):
        if not is_folder(path):
            file = Input(path, posixpath.basename(path))
            yield file, path == pattern or file.is_video or is_photo(path)
            continue
        for name in files_in(path, hidden=True):  # Hidden folders come as one name each.
            file, own = Input(posixpath.join(path, name), name), posixpath.basename(name)
            if not own.startswith(("._", ".DS_Store", "__MACOSX")):
                yield file, not is_hidden(own) and is_photo(file.path)
