"""Predicts on many photos, and writes the results' folder."""

import contextlib
import io
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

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
from deeplab.io.parallel import map_aside
from deeplab.io.photos import photo_suffix, portable_file
from deeplab.io.raster import Raster
from deeplab.io.tiff import placed_like
from deeplab.methods.base import Method
from deeplab.types import Size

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


class _Loaded(NamedTuple):
    photo: Input
    pixels: np.ndarray | Raster
    content: bytes = b""  # Of its file.
    stored: np.ndarray | None = None


def predict_all(
    predictor: Predictor,
    inputs: Sequence[Input],
    folder: str,
    progress: Callable[[int], None],
    formats: Sequence[str],
    say: Callable[[str], None],
) -> list[str]:
    """Returns a message for each photo that could not be read.

    While the network has one photo, the next is read and the one before is written.
    """
    model, faults = predictor.model, list[str]()
    predictor.expect(len(inputs))
    results = ResultFiles(folder, model)
    writers = [POLYGON_WRITERS[name](f"{folder}/{name}", model.info) for name in formats]

    def load(photo: Input) -> _Loaded | str:
        try:
            if raster := photo.raster():
                if writers:
                    raise DataError(f"{photo.path} is too large for --format. Remove that flag.")
                return _Loaded(photo, raster)
            content, stored = photo.read()
            with error_context(photo.path):
                return _Loaded(photo, model.bands(stored), content, stored)
        except (DataError, StorageError) as error:
            return str(error)

    def predictions() -> Iterator[tuple[_Loaded, Prediction | HugePrediction]]:
        for done, loaded in enumerate(map_aside(load, inputs), start=1):
            if isinstance(loaded, str):
                faults.append(loaded)
            elif isinstance(loaded.pixels, np.ndarray):
                yield loaded, predictor.run([loaded.pixels])[0].prediction
            else:
                try:
                    yield loaded, HugePrediction(predictor, loaded.pixels)
                except (DataError, StorageError) as error:
                    faults.append(str(error))
            progress(done)

    def write(predicted: tuple[_Loaded, Prediction | HugePrediction]) -> str:
        """Returns what is to be said of it."""
        (photo, _, content, stored), prediction = predicted
        stem = results.add(photo.name, prediction)
        prediction.draw().save(overlay := io.BytesIO(), "JPEG", quality=90)
        write_bytes(f"{folder}/overlays/{stem}.jpg", overlay.getvalue())
        if isinstance(prediction, HugePrediction):
            placed = placed_like(open_reader(photo.path), prediction.strips(), photo.path)
        else:
            placed = placed_like(io.BytesIO(content), [prediction.panoptic], photo.path)
            if writers and stored is not None:
                content, kind = portable_file(content, stored)
                outlined = _outlined(stem + photo_suffix(kind), prediction)
                for writer in writers:
                    writer.add(outlined, content)
        if placed:
            write_bytes(f"{folder}/panoptic/{stem}.tif", placed)
        return f"{photo.name} {_how_seen(prediction.tile)}." if prediction.is_large else ""

    for note in filter(None, map_aside(write, predictions())):
        say(note)
    if len(faults) < len(inputs):
        for writer in writers:
            writer.finish()
        results.finish()
    return faults


def _how_seen(tile: Size | None) -> str:
    if tile:
        return f"was cut into tiles of {tile[0]} x {tile[1]} pixels (--tiles off shrinks it)"
    return "was shrunk, as there was no sign that tiles do better (--tiles on cuts it up)"


def _outlined(name: str, prediction: Prediction) -> OutlinedPhoto:
    segments = outline_segments(prediction.segmentation, prediction.info, list(prediction.scores))
    return OutlinedPhoto(name, prediction.image.shape[:2], list(segments), prediction.uncertainty)
