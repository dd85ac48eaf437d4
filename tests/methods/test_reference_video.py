"""The video models against the outputs that DeepLab2 gave for the same weights."""

import numpy as np
import pytest
import tensorflow as tf

from deeplab.inference.chain import InferenceSettings
from deeplab.inference.predictor import Predictor, SequenceState
from deeplab.pipeline.geometry import ResizeAndPad
from tests.support.recipe import ModelCase, assert_outputs_match, by_recorded_name, load
from tests.support.video import stitch_labels

pytestmark = pytest.mark.slow


def follow(name, tmp_path, frames_of):
    case = ModelCase(name)
    model, recorded = load(case, tmp_path), case.arrays("forward")
    predictor = Predictor(model, InferenceSettings(ResizeAndPad((97, 129))), eager=True)
    results, state = [], SequenceState()
    for frame in frames_of(recorded):
        results += predictor.run([frame], [state])
        state = results[-1].state
    return model, recorded, results


def batched(outputs):
    return by_recorded_name(type(outputs)(*(v if v is None else v[None] for v in outputs)))


def label_of(maps):
    return np.asarray(maps.category * 1000 + maps.instance)


def test_motion_deeplab_gives_the_recorded_outputs_and_tracks_in_both_steps(tmp_path):
    def frames_of(recorded):
        return recorded["image"][0, ..., :3], recorded["step2/image"][0, ..., :3]

    _, recorded, results = follow("motion_resnet50", tmp_path, frames_of)

    for prefix, result in zip(("", "step2/"), results, strict=True):
        expected = {k.removeprefix(prefix): v for k, v in recorded.items() if k.startswith(prefix)}
        assert_outputs_match(batched(result.outputs), expected, 1e-4)
        assert np.mean(label_of(result.prediction.maps) != expected["panoptic_pred"][0]) <= 0.005


def test_vip_deeplab_gives_the_recorded_outputs_and_stitches(tmp_path):
    model, recorded, (first, second) = follow(
        "vip_resnet50_beta", tmp_path, lambda recorded: np.split(recorded["image"][0], 2, axis=-1)
    )

    outputs = first.outputs._replace(next_offset_map=second.outputs.next_offset_map)
    assert_outputs_match(batched(outputs), recorded, 1e-4)

    # DeepLab2 groups the two frames side by side, around the first one's centres.
    together = model.grouping(
        tf.concat([outputs.semantic_logits, second.outputs.semantic_logits], 1),
        tf.pad(outputs.center_heatmap, [[0, 0], [0, 129]]),
        tf.concat([outputs.offset_map, outputs.next_offset_map - [0, 129]], 1),
    )
    own, guessed = np.split(label_of(together), 2, axis=1)
    following = label_of(model.postprocess(second.outputs, (97, 129)))
    maps = {"": own, "concat_next_": guessed, "next_": stitch_labels(guessed, following)}
    for prefix, label in maps.items():
        assert np.mean(label != recorded[f"{prefix}panoptic_pred"][0]) <= 0.005

    # We take one frame at a time, and continue the same tracks.
    before, after = (result.prediction.maps for result in (first, second))
    assert np.mean(before.category != recorded["panoptic_pred"][0] // 1000) <= 0.005
    numbers = recorded["next_panoptic_pred"][0] % 1000
    continued = np.isin(after.instance, before.instance) & (after.instance > 0)
    assert 0 < continued.sum() < (after.instance > 0).sum()
    assert np.mean(continued != ((numbers > 0) & (numbers < 500))) <= 0.005
