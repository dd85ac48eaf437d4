"""Compares an exported model, in its own runtime, with the `Predictor` that it was made from."""

import functools
import itertools

import numpy as np
from PIL import Image

from deeplab.datasets.bands import Bands
from deeplab.datasets.rle import count_pairs
from deeplab.datasets.scenes import SceneSource
from deeplab.errors import ExportError
from deeplab.export.graph import Runner, input_type
from deeplab.inference.prediction import Prediction
from deeplab.inference.predictor import Predictor
from deeplab.types import Size

LEAST_AGREEMENT = 0.995
_SCORE_TOLERANCE = 0.01


def verify(run: Runner, predictor: Predictor, size: Size) -> float:
    """The share of a probe's pixels on which both agree; in video, the least of three frames."""
    frames = [_probe(size, time, predictor.model.bands) for time in range(3)]
    if not predictor.model.tracker:
        return _compare(run, frames[0], predictor.whole(frames[0]))
    return min(map(functools.partial(_compare, run), frames, predictor.track(frames)))


def _compare(run: Runner, photo: np.ndarray, expected: Prediction) -> float:
    outputs = {name: maps[0] for name, maps in run(photo).items()}
    same = outputs["semantic_pred"] == expected.maps.semantic
    # Scores too: a model may well give one class to the whole of an image so unlike its own.
    same &= abs(outputs["semantic_scores"] - expected.maps.class_score) < _SCORE_TOLERANCE
    if expected.is_panoptic:
        panoptic = outputs["panoptic_pred"]
        same &= panoptic // expected.info.label_divisor == expected.maps.category
        same &= _grouped_alike(expected.panoptic, panoptic)
    if expected.tracks is not None:
        same &= outputs["instance_pred"] == expected.maps.instance
    if expected.depth is not None:
        same &= np.isclose(outputs["depth_pred"], expected.depth, rtol=_SCORE_TOLERANCE)
    if same.mean() < LEAST_AGREEMENT:
        raise ExportError(
            f"The exported model agrees with the trained one on only {same.mean():.2%} of the "
            "pixels, so nothing was written. Try another --format."
        )
    return float(same.mean())


def _probe(size: Size, time: int, bands: Bands) -> np.ndarray:
    """A drawn scene under noise, as flat colour would give ties that runtimes break differently."""
    scenes = SceneSource(count=3, size=257, seed=0, frames=3)
    scene = Image.fromarray(scenes[time].image).resize(size[::-1])
    noise = np.random.default_rng(0).normal(0, 12, (*size, bands.stored))
    photo = np.clip(np.asarray(scene)[..., np.arange(bands.stored) % 3] + noise, 0, 255)
    if bands.white:
        black, gain = bands.stretch
        photo[..., bands.order] = photo[..., bands.order] / gain + black
    return photo.astype(input_type(bands))


def _grouped_alike(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Where two segments are mostly each other. One speck more would shift all later numbers."""
    sides = ((first, second), (first, first), (second, second))
    shared, *areas = (p.areas[p.rows(first.shape)] for p in itertools.starmap(count_pairs, sides))
    return 2 * shared > np.maximum(*areas)
