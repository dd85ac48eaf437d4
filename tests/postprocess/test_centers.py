import numpy as np
import pytest
import scipy.ndimage
import tensorflow as tf
from google.protobuf import text_format
from hypothesis import given
from hypothesis import strategies as st

from deeplab.inference.chain import restore_size
from deeplab.ops.resize import Grid
from deeplab.postprocess.centers import CenterGrouping, Centers, nearest_center
from deeplab.protos.evaluator_pb2 import EvaluatorOptions
from deeplab.types import LabelMaps
from tests.support.reference import Case, assert_close, case_names, make_info

DEFECT = "panoptic_deeplab_keep_k_centers"


def group(case):
    options = text_format.Parse(case.params["evaluator_options"], EvaluatorOptions())
    grouping = CenterGrouping(
        case.info,
        options.center_score_threshold,
        options.nms_kernel,
        options.keep_k_centers,
        options.stuff_area_limit,
    )
    inputs = case.under("input/")
    return tf.function(grouping.__call__, jit_compile=True)(
        np.log(inputs["semantic_probs"][0]),
        inputs["center_heatmap"][0, ..., 0],
        inputs["offset_map"][0],
    )


@pytest.mark.parametrize(
    "name", [n for n in case_names("postprocess", "panoptic_*") if n != DEFECT]
)
def test_recorded_grouping(name):
    case = Case("postprocess", name)
    maps = group(case)
    panoptic = maps.category * case.info.label_divisor + maps.instance
    np.testing.assert_array_equal(panoptic, case["expected/panoptic_pred"][0])
    np.testing.assert_array_equal(maps.semantic, case["expected/semantic_pred"][0])
    assert_close(maps.instance_score, case["expected/instance_scores"][0])


def test_keep_k_centers_keeps_the_k_highest():
    case = Case("postprocess", DEFECT)
    heatmap = case["input/center_heatmap"][0, ..., 0]
    peaks = heatmap[heatmap == scipy.ndimage.maximum_filter(heatmap, 3)]
    assert set(np.unique(group(case).instance_score)) == {0, *np.sort(peaks)[-4:]}


def test_recorded_return_to_the_raw_size():
    case = Case("postprocess", "undo_preprocessing")
    maps = LabelMaps(case["input/panoptic_pred"][0], class_score=case["input/center_heatmap"][0])
    restored = restore_size(maps, case.params["resized_size"], case.params["raw_size"], Grid())
    np.testing.assert_array_equal(restored.semantic, case["expected/panoptic_pred"][0])
    np.testing.assert_array_equal(restored.class_score, case["expected/center_heatmap"][0])


@given(st.integers(0, 10**6), st.integers(1, 30))
def test_nearest_center_matches_a_full_distance_table(seed, found):
    rng = np.random.default_rng(seed)
    points, offsets = (rng.integers(0, 9, s).astype("f4") for s in ((30, 2), (5, 6, 2)))
    pointed = offsets + np.moveaxis(np.mgrid[:5, :6], 0, -1)
    expected = ((pointed[:, :, None] - points[:found]) ** 2).sum(axis=-1).argmin(axis=-1)
    centers = Centers(tf.constant(points), tf.cast(tf.range(30) < found, tf.float32))
    y, x = np.float32(np.indices(offsets.shape[:2])) + np.moveaxis(offsets, -1, 0)
    np.testing.assert_array_equal(nearest_center(centers, y, x), expected)


@pytest.mark.parametrize(
    ("options", "categories", "instances"),
    [
        ({"max_centers": -1}, [1, 1, 1, 1, 0, 0], [1, 1, 1, 2, 0, 0]),
        ({"thing_area_limit": 2}, [1, 1, 1, 255, 0, 0], [1, 1, 1, 0, 0, 0]),
    ],
)
def test_small_segments_become_void(options, categories, instances):
    thing = tf.constant([[0.6, 0.7, 0.8, 0.9, 0.1, 0.2]])
    heatmap = tf.constant([[0, 1.0, 0, 0.9, 0, 0]])
    grouping = CenterGrouping(make_info(2, things=[1]), **options)
    maps = grouping(tf.stack([1 - thing, thing], axis=-1), heatmap, tf.zeros([1, 6, 2]))
    assert maps.category.numpy().tolist() == [categories]
    assert maps.instance.numpy().tolist() == [instances]
