import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from hypothesis import given
from hypothesis import strategies as st

from deeplab.losses.pixel import cross_entropy, top_k_mean
from deeplab.methods.shared.dense import create_pixel_loss
from deeplab.ops.resize import Grid
from deeplab.protos.trainer_pb2 import LossOptions
from tests.support.reference import Case, assert_close, case_names

TERMS = {
    "semantic_loss": ("semantic_gt", "semantic_logits"),
    "center_loss": ("instance_center_gt", "center_heatmap"),
    "regression_loss": ("instance_regression_gt", "offset_map"),
}
CASES = ["center_mse", "offset_l1", "panoptic_deeplab_total", *case_names("losses", "cross_*")]


@pytest.mark.parametrize("name", CASES)
def test_recorded_losses_and_gradients(name):
    case = Case("losses", name)
    options = text_format.Parse(case.params["loss_options"], LossOptions())
    predictions = {key: tf.Variable(value) for key, value in case.under("pred/").items()}
    losses = {}
    with tf.GradientTape() as tape:
        for field, term in options.ListFields():
            target_key, prediction_key = TERMS[field.name]
            target, weights = case[f"gt/{target_key}"], case[f"gt/{field.name}_weight"]
            if field.name == "semantic_loss":
                weights = weights * (target != case.info.ignore_label)
            losses[field.name] = create_pixel_loss(term, Grid())(
                target, predictions[prediction_key], weights
            )
        losses["total_loss"] = sum(losses.values())
        objective = tf.reduce_mean(losses["total_loss"])

    for key, expected in case.under("expected/").items():
        assert_close(losses[key], expected, what=key)
    for key, gradient in tape.gradient(objective, predictions).items():
        assert_close(gradient, case[f"grad/{key}"], what=key)


@given(
    st.lists(st.sampled_from([0, 0.5, 1e-20, 3e8]) | st.floats(0.125, 8, width=32), min_size=1),
    st.floats(0.01, 1),
)
def test_mean_of_hardest_matches_sorting_with_ties_and_zeros(values, keep):
    hardest = sorted(values, reverse=True)[: max(1, round(keep * len(values)))]
    expected = sum(hardest) / max(np.count_nonzero(hardest), 1)
    actual = top_k_mean(tf.constant([values], tf.float32), keep)
    np.testing.assert_allclose(actual, [expected], rtol=1e-5)


@pytest.mark.parametrize("keep", [0.25, 1.0])
@pytest.mark.parametrize("bad", [np.nan, -np.nan, np.inf])
def test_a_non_finite_pixel_is_never_hidden(keep, bad):
    assert not np.isfinite(top_k_mean(tf.constant([[1.0, 2.0, bad, 3.0]]), keep))


@pytest.mark.parametrize(("factor", "spread"), [(2, 1), (3, 1), (4, 1), (4, 200)])
def test_compiled_cross_entropy_of_coarse_logits_equals_that_of_resized_ones(factor, spread):
    rng, size = np.random.default_rng(0), (3 * factor + 1, 4 * factor + 1)
    logits = tf.constant(rng.normal(0, spread, (2, 4, 5, 7)), tf.float32)
    classes, upstream = rng.integers(0, 7, (2, *size), np.int32), np.float32(rng.random((2, *size)))

    def with_gradient(loss):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            values = loss(classes, logits)
        return values, tape.gradient(values, logits, tf.constant(upstream))

    def plain(classes, logits):
        resized = tf.compat.v1.image.resize_bilinear(logits, size, align_corners=True)
        return tf.nn.sparse_softmax_cross_entropy_with_logits(classes, resized)

    compiled = tf.function(with_gradient, jit_compile=True, autograph=False)
    for actual, expected in zip(compiled(cross_entropy), with_gradient(plain), strict=True):
        assert_close(actual, expected)
