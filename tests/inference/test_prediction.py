import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import colors

from deeplab.inference.chain import InferenceSettings, map_present, restore_size, without_repeats
from deeplab.inference.prediction import Prediction
from deeplab.inference.predictor import Predictor
from deeplab.io.parallel import map_aside
from deeplab.ops.resize import Grid
from deeplab.pipeline.geometry import ResizeAndPad
from deeplab.types import LabelMaps
from deeplab.visualize.segments import hsv_to_rgb
from tests.support.models import lively_predictor, photo
from tests.support.reference import make_info

INFO = make_info(3, things=[1, 2])


@given(st.integers(0, 10**6), st.booleans())
def test_segments_from_coarse_maps_are_those_of_the_enlarged_ones(seed, align_corners):
    rng, grid = np.random.default_rng(seed), Grid(align_corners=align_corners)
    used, size = rng.integers(1, 9, 2, np.int32), rng.integers(1, 30, 2, np.int32)
    classes = rng.integers(0, 3, (8, 8), np.int32)
    instances, scores = rng.integers(1, 4, (8, 8), np.int32) * (classes > 0), rng.random((2, 8, 8))
    maps = map_present(tf.constant, LabelMaps(classes, classes, instances, *scores))
    coarse, repeats = map_present(np.asarray, without_repeats(maps, used, size, grid))
    whole = map_present(np.asarray, restore_size(maps, used, size, grid))

    prediction = Prediction(INFO, coarse, np.zeros((*size, 3), np.uint8), repeats)

    np.testing.assert_equal(tuple(prediction.maps), tuple(whole))
    assert len(prediction.segments) == len(np.unique(whole.category * 10 + whole.instance))
    for segment in prediction.segments:
        ys, xs = np.nonzero(inside := prediction.panoptic == segment.id)
        assert segment.box == (xs.min(), ys.min(), np.ptp(xs) + 1, np.ptp(ys) + 1)
        assert segment.area == len(ys)
        of_instance = whole.instance_score[inside].mean() if segment.is_thing else 1
        assert segment.score == pytest.approx(whole.class_score[inside].mean() * of_instance)


def test_every_program_gives_the_same_maps():
    plain, image = lively_predictor(), photo((60, 80))
    final = Predictor(plain.model, plain.settings, is_final=True)
    np.testing.assert_array_equal(final(image).panoptic, plain(image).panoptic)
    final.expect(1)
    np.testing.assert_array_equal(final(image).panoptic, plain(image).panoptic)


def test_hues_are_matplotlibs():
    hsv = np.random.default_rng(0).random((500, 3))
    np.testing.assert_allclose(hsv_to_rgb(hsv), colors.hsv_to_rgb(hsv), atol=1e-12)


def test_work_aside_keeps_its_order_and_its_errors():
    assert list(map_aside(abs, [-1, 2, -3])) == [1, 2, 3]
    with pytest.raises(TypeError):
        list(map_aside(abs, [1, "a", 3]))


def test_a_loaded_model_gives_the_same_bits_whatever_ran_before():
    plain, image = lively_predictor(), photo((60, 80))
    settings = InferenceSettings(ResizeAndPad((67, 83)))  # A size that no other test has cached.
    before, final = (Predictor(plain.model, settings, is_final=final) for final in (False, True))

    def logits():
        return final.run([image])[0].outputs.semantic_logits

    first = logits()
    for _ in range(20):  # Threads have caches of their own, and take operations as they come.
        before(image)
        np.testing.assert_array_equal(logits(), first)
