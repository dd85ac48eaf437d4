"""Predicts on many photos, and writes the results' folder."""

import contextlib
import io
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.panoptic_writer import FileStems, PanopticWriter, describe_segments
from deeplab.datasets.polygon_writers import POLYGON_WRITERS, OutlinedPhoto, outline_segments
from deeplab.errors import DataError, StorageError, error_context
from deeplab.inference.inputs import Input
from deeplab.inference.prediction import Prediction
from deeplab.inference.predictor import Predictor
from deeplab.inference.tables import TABLE_FILES, ResultTables
from deeplab.io.files import exists, is_folder, list_names, remove, require_unused, write_bytes
from deeplab.io.images import encode_segment_ids
from deeplab.io.photos import photo_suffix, portable_file
from deeplab.io.tiff import placed_like

_OUTPUTS = ("panoptic.json", "panoptic", "overlays", "panoptic_maps", "depth", *TABLE_FILES)


class ResultFiles:
    """Predictions in the COCO panoptic format, and as tables."""

    def __init__(self, folder: str, info: DatasetInfo) -> None:
        self._writer, self._stems = PanopticWriter(folder, info), FileStems()
        self._tables = ResultTables(folder, info)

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
        self._tables.add(name, prediction)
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
    info, faults = predictor.model.info, []
    results = ResultFiles(folder, info)
    writers = [POLYGON_WRITERS[name](f"{folder}/{name}", info) for name in formats]
    for done, photo in enumerate(inputs, start=1):
        try:
            content, stored = photo.read()
            with error_context(photo.path):
                pixels = predictor.model.bands(stored)
        except (DataError, StorageError) as error:
            faults.append(str(error))
        else:
            stem = results.add(photo.name, prediction := predictor.run([pixels])[0].prediction)
            if prediction.is_large:
                say(f"{photo.name} {prediction.describe_view()}.")
            prediction.draw().save(overlay := io.BytesIO(), "JPEG", quality=90)
            write_bytes(f"{folder}/overlays/{stem}.jpg", overlay.getvalue())
            if placed := placed_like(content, prediction.panoptic, photo.path):
                write_bytes(f"{folder}/panoptic/{stem}.tif", placed)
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
