"""Predicts on videos and folders of frames, and writes the STEP format and overlay videos."""

import fractions
import itertools
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from deeplab.datasets.panoptic_writer import FileStems
from deeplab.datasets.video import irregular_steps
from deeplab.errors import ConfigError, DataError
from deeplab.inference.inputs import Input
from deeplab.inference.prediction import Prediction
from deeplab.inference.predictor import Predictor
from deeplab.inference.results import ResultFiles
from deeplab.io.files import write_bytes
from deeplab.io.images import encode_depth, write_png
from deeplab.io.photos import read_photo
from deeplab.io.video import VideoFile, video_writer

_FOLDER_RATE = fractions.Fraction(10)
_LAST_TRACK = 65535


class Clip(NamedTuple):
    """One sequence to predict on."""

    name: str
    frames: Iterable[tuple[str, np.ndarray]]  # Each with its name.
    length: int  # 0 if not known.
    rate: fractions.Fraction = _FOLDER_RATE
    gaps: Sequence[str] = ()
    fault: str = ""  # Why it could not be opened.


def find_clips(inputs: Sequence[Input]) -> list[Clip]:
    """Each video file, and the photos of each folder in natural number order."""
    stems = FileStems()
    clips = [_video_clip(stems.claim(file.name), file.path) for file in inputs if file.is_video]
    photos = sorted(
        (f for f in inputs if not f.is_video), key=lambda f: (_home(f), _natural(f.path))
    )
    for (folder, prefix), group in itertools.groupby(photos, _home):
        files = list(group)
        frames = (
            (posixpath.basename(file.name), read_photo(file.path, file.page)) for file in files
        )
        name = stems.claim(f"{prefix or posixpath.basename(os.path.abspath(folder))}.frames")
        clips.append(Clip(name, frames, len(files), gaps=_find_gaps([file.path for file in files])))
    return clips


def track_all(
    predictor: Predictor, clips: Sequence[Clip], folder: str, progress: Callable[[int], None]
) -> list[str]:
    """Returns a message for each clip that could not be read to its end. No two share a track."""
    info = predictor.model.info
    if not predictor.model.is_panoptic:
        raise ConfigError("This model finds no instances, so it cannot track. Give it photos.")
    if info.num_classes > 255:
        raise ConfigError(f"The STEP format has room for 255 classes, not {info.num_classes}.")
    coco, faults, counter, tracks_used = (
        ResultFiles(folder, predictor.model),
        [],
        itertools.count(1),
        0,
    )
    for clip in clips:
        names: list[str] = []
        first_track, stems = tracks_used, FileStems()
        try:
            with video_writer(f"{folder}/overlays/{clip.name}.mp4", clip.rate) as write_frame:
                for prediction in predictor.track(_pixels_of(clip, names)):
                    assert prediction.tracks is not None
                    prediction.tracks += first_track * (prediction.tracks > 0)
                    tracks_used = int(prediction.tracks.max(initial=tracks_used))
                    stem = f"{clip.name}/{stems.claim(names[-1])}"
                    write_png(f"{folder}/panoptic_maps/{stem}.png", _as_step(prediction))
                    if prediction.depth is not None:
                        write_bytes(f"{folder}/depth/{stem}.png", encode_depth(prediction.depth))
                    coco.add(f"{clip.name}/{names[-1]}", prediction)
                    write_frame(np.asarray(prediction.draw()))
                    progress(next(counter))
        except DataError as error:
            faults.append(str(error))
    if next(counter) > 1:
        coco.finish()
    return faults


def _video_clip(name: str, path: str) -> Clip:
    try:
        video = VideoFile(path)
    except DataError as error:
        return Clip(name, (), 0, fault=str(error))
    frames = ((f"{number:06d}.png", pixels) for number, pixels in enumerate(video))
    return Clip(name, frames, video.length, video.rate)


def _pixels_of(clip: Clip, names: list[str]) -> Iterator[np.ndarray]:
    """Notes each frame's name as it goes."""
    size = None
    for name, pixels in clip.frames:
        if pixels.shape != (size := size or pixels.shape):
            raise DataError(f"{clip.name}: {name} is not of the size of the frames before it.")
        names.append(name)
        yield pixels
    if not size:
        raise DataError(clip.fault or f"{clip.name} has no frames.")


def _as_step(prediction: Prediction) -> np.ndarray:
    """Red is the class, 255 for void. The track is 256 * green + blue."""
    segments, tracks = prediction.segmentation, np.asarray(prediction.tracks)
    if tracks.max(initial=0) > _LAST_TRACK:
        raise DataError(
            f"The STEP format ends at track {_LAST_TRACK:,}. Predict on less at a time."
        )
    colors = np.stack([segments.classes, tracks >> 8, tracks & 255], axis=-1)
    return np.vstack([[255, 0, 0], colors]).astype(np.uint8)[prediction.panoptic]


def _home(file: Input) -> tuple[str, str]:
    """A frame's folder and, where one folder holds many sequences as in DVPS, its sequence."""
    folder, name = posixpath.split(file.path)
    dvps = re.match(r"(\d{6})_\d{6}_", name)
    return folder, dvps[1] if dvps else ""


def _natural(path: str) -> list[str | int]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", path))]


def _find_gaps(paths: Sequence[str]) -> list[str]:
    """Goes by the first number in which the names differ."""
    stems = (posixpath.splitext(posixpath.basename(path))[0] for path in paths)
    columns = zip(*(map(int, re.findall(r"\d+", stem)) for stem in stems), strict=False)
    numbers = next((column for column in columns if len(set(column)) > 1), ())
    steps = irregular_steps(list(itertools.pairwise(numbers)))
    return [f"{problem}, between {paths[n]} and {paths[n + 1]}" for n, problem in steps.items()]
