import numpy as np
import pytest
import tensorflow as tf

from deeplab.losses.depth import depth_loss
from deeplab.methods.shared.dense import DenseTargets
from deeplab.pipeline.targets import CenterTargets, SemanticTargets
from deeplab.pipeline.video_targets import Links
from deeplab.types import DenseOutputs
from tests.support.models import tiny_model
from tests.support.reference import Case, assert_close

LINKS = {
    "motion_deeplab": ("frame_offset_gt", "frame_regression_loss_weight"),
    "vip_deeplab": ("next_instance_regression_gt", "next_regression_loss_weight"),
}
CENTERS = (
    "instance_center_gt",
    "center_loss_weight",
    "instance_regression_gt",
    "regression_loss_weight",
)


@pytest.mark.parametrize("method", LINKS)
def test_recorded_losses_and_gradients(method):
    case = Case("losses", f"{method}_total")
    options = f"trainer_options.loss_options={{{case.params['loss_options']}}}"
    model, gt = tiny_model(options, method=method, info=case.info), case.under("gt/")
    weight = gt["semantic_loss_weight"] * (gt["semantic_gt"] != case.info.ignore_label)
    targets = DenseTargets(
        SemanticTargets(gt["semantic_gt"], weight),
        CenterTargets(*(gt[key] for key in CENTERS)),
        Links(*(gt[key] for key in LINKS[method])),
        depth=gt["depth_gt"][..., 0] if "depth_gt" in gt else None,
    )
    predictions = {key: tf.Variable(value) for key, value in case.under("pred/").items()}
    with tf.GradientTape() as tape:
        outputs = {k: v[..., 0] if k == "depth_pred" else v for k, v in predictions.items()}
        losses = model.losses(targets, DenseOutputs(**outputs))
        losses["total_loss"] = sum(losses.values())
        objective = tf.reduce_mean(losses["total_loss"])

    for key, expected in case.under("expected/").items():
        assert_close(losses[key], expected, what=key)
    for key, gradient in tape.gradient(objective, predictions).items():
        assert_close(gradient, case[f"grad/{key}"], what=key)


def test_recorded_depth_loss():
    case = Case("losses", "depth")
    loss = depth_loss(case["gt/depth_gt"][..., 0], case["pred/depth_pred"][..., 0])
    assert_close(0.1 * loss, case["expected/depth_loss"])


def test_a_crop_without_depth_or_without_error_adds_nothing():
    prediction = tf.Variable(tf.ones([2, 3, 3]))
    with tf.GradientTape() as tape:
        loss = depth_loss(tf.stack([tf.zeros([3, 3]), tf.ones([3, 3])]), prediction)
    np.testing.assert_array_equal(loss, 0)
    np.testing.assert_array_equal(tape.gradient(loss, prediction), 0)
