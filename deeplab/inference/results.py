"""Predicts on many photos, and writes the results' folder."""

import contextlib
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import BinaryIO

import numpy as np

from deeplab.datasets.panoptic_writer import FileStems, PanopticWriter, describe_segment
from deeplab.datasets.polygon_writers import POLYGON_WRITERS, OutlinedPhoto, outline_segments
from deeplab.errors import DataError, StorageError, error_context
from deeplab.inference.huge import HugePrediction
from deeplab.inference.inputs import Input
from deeplab.inference.prediction import Prediction
from deeplab.inference.predictor import Predictor
from deeplab.inference.tables import TABLE_FILES, ResultTables
from deeplab.io.files import (
    exists,
    is_folder,
    list_names,
    open_reader,
    remove,
    require_unused,
    write_bytes,
)
from deeplab.io.photos import photo_suffix, portable_file
from deeplab.io.tiff import placed_like
from deeplab.methods.base import Method

_OUTPUTS = ("panoptic.json", "panoptic", "overlays", "panoptic_maps", "depth", *TABLE_FILES)


class ResultFiles:
    """Predictions in the COCO panoptic format, and as tables."""

    def __init__(self, folder: str, model: Method) -> None:
        self._writer, self._stems = PanopticWriter(folder, model.info), FileStems()
        self._tables = ResultTables(folder, model.info, is_panoptic=model.is_panoptic)

    def add(self, name: str, prediction: Prediction | HugePrediction) -> str:
        """Returns the stem of the file that it wrote."""
        is_frame = isinstance(prediction, Prediction) and prediction.tracks is not None
        stem = self._stems.claim(name.replace("/", "_") if is_frame else name)
        segments = prediction.segments
        rows = [
            describe_segment(s.id, s.category_id, s.area, s.box, is_crowd=False)
            | {"score": round(s.score, 6)}
            | ({"track_id": s.track} if s.track else {})
            for s in segments
        ]
        image_id = str(int(stem)) if stem.isdecimal() else stem  # As COCO numbers its photos.
        self._writer.add(image_id, name, stem, prediction.size, prediction.encode(), rows)
        self._tables.add(name, segments)
        return stem

    def finish(self) -> None:
        self._tables.finish()
        self._writer.finish()


@contextlib.contextmanager
def output_folder(folder: str, formats: Sequence[str] = ()) -> Iterator[None]:
    """Refuses a folder with files where results would go, unless a broken-off run left them.

    Pre-labels are refused even then, as they may have been corrected since.
    """
    marker = f"{folder}/.unfinished"
    for name in formats if exists(marker) else (*_OUTPUTS, *formats):
        if not is_folder(path := f"{folder}/{name}") or list_names(path):
            require_unused(path)
    write_bytes(marker, b"deeplab predict may write over the results in this folder.\n")
    yield
    remove(marker)


def predict_all(
    predictor: Predictor,
    inputs: Sequence[Input],
    folder: str,
    progress: Callable[[int], None],
    formats: Sequence[str],
    say: Callable[[str], None],
) -> list[str]:
    """Returns a message for each photo that could not be read. One photo is in memory at a time."""
    model, faults = predictor.model, []
    results = ResultFiles(folder, model)
    writers = [POLYGON_WRITERS[name](f"{folder}/{name}", model.info) for name in formats]

    def write(photo: Input, prediction: Prediction | HugePrediction) -> str:
        stem = results.add(photo.name, prediction)
        if prediction.tile:
            height, width = prediction.tile
            say(
                f"{photo.name} was cut into tiles of {height} x {width} pixels "
                "(--tiles off shrinks it)."
            )
        elif prediction.is_large:
            say(
                f"{photo.name} was shrunk, as there was no sign that tiles do better "
                "(--tiles on cuts it up)."
            )
        prediction.draw().save(overlay := io.BytesIO(), "JPEG", quality=90)
        write_bytes(f"{folder}/overlays/{stem}.jpg", overlay.getvalue())
        return stem

    def place(stem: str, photo: Input, file: BinaryIO, strips: Iterable[np.ndarray]) -> None:
        if placed := placed_like(file, strips, photo.path):
            write_bytes(f"{folder}/panoptic/{stem}.tif", placed)

    for done, photo in enumerate(inputs, start=1):
        try:
            if raster := photo.raster():
                if writers:
                    raise DataError(f"{photo.path} is too large for --format. Remove that flag.")
                huge = HugePrediction(predictor, raster)
            else:
                content, stored = photo.read()
                with error_context(photo.path):
                    pixels = model.bands(stored)
        except (DataError, StorageError) as error:
            faults.append(str(error))
        else:
            if raster:
                place(write(photo, huge), photo, open_reader(photo.path), huge.strips())
            else:
                stem = write(photo, prediction := predictor.run([pixels])[0].prediction)
                place(stem, photo, io.BytesIO(content), [prediction.panoptic])
                if writers:
                    content, kind = portable_file(content, stored)
                    outlined = _outlined(stem + photo_suffix(kind), prediction)
                    for writer in writers:
                        writer.add(outlined, content)
        progress(done)
    if len(faults) < len(inputs):
        for writer in writers:
            writer.finish()
        results.finish()
    return faults


def _outlined(name: str, prediction: Prediction) -> OutlinedPhoto:
    segments = outline_segments(prediction.segmentation, prediction.info, list(prediction.scores))
    return OutlinedPhoto(name, prediction.image.shape[:2], list(segments), prediction.uncertainty)
