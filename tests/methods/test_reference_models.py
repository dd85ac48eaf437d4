"""Whole models against the outputs that DeepLab2 gave for the same weights."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.optimize import linear_sum_assignment

from deeplab.inference.chain import InferenceSettings
from deeplab.inference.predictor import Predictor
from deeplab.layers.dropout import Dropout
from deeplab.losses import pq_style
from deeplab.ops.matching import match
from deeplab.pipeline.geometry import ResizeAndPad
from deeplab.pipeline.options import create_target_options
from deeplab.pipeline.video_targets import Links
from deeplab.types import MaskOutputs
from tests.support.models import assert_optimizer_groups, config_of
from tests.support.recipe import (
    ModelCase,
    assert_outputs_match,
    by_recorded_name,
    load,
    recipe_value,
)
from tests.support.reference import assert_close, slow_but
from trainer.runner_utils import maybe_load_checkpoint

CASES = [
    "deeplabv3_resnet50",
    "deeplabv3plus_resnet50",
    "kmax_axial_resnet50",
    "kmax_convnext_tiny",
    "kmax_resnet50",
    "kmax_resnet50_cityscapes",
    "max_deeplab_l",
    "max_deeplab_s",
    "panoptic_axial_swidernet",
    "panoptic_max_deeplab_l_backbone",
    "panoptic_max_deeplab_s_backbone",
    "panoptic_swidernet_sac",
    "panoptic_wide_resnet41",
    "panoptic_mobilenet_v3_large_os16",
    "panoptic_mobilenet_v3_small",
    "panoptic_resnet50_beta",
    "panoptic_resnet50_even_crop",
    "panoptic_resnet50_multiscale_flip",
    "panoptic_resnet50_os16",
    "panoptic_resnet50_os32",
    "panoptic_resnet50_small_train_crop",
    "semantic_only_resnet50",
]
TRAIN_STEP_CASES = {
    "panoptic_mobilenet_v3_small": [],
    "panoptic_resnet50_os32": [],
    "max_deeplab_s": [],
    "vip_resnet50_beta": [],
    "kmax_resnet50": [  # Recorded without sampling.
        f"model_options.kmax_deeplab.{term}_sample_{option}="
        for term in ("instance_discrimination", "semantic")
        for option in ("k", "temperature")
    ],
}


# The slots that DeepLab2 gave to each image's segments in those passes. They are not the best
# ones: its matcher adds 999 to the costs, and float32 then keeps only their first digit or two.
RECORDED_SLOTS = {
    "max_deeplab_s": [
        [51, 34, 35, 78, 26, 7, 59, 80, 99, 18, 104],
        [104, 82, 4, 24, 61, 78, 31, 26, 114, 3, 7],
        [74, 69, 31, 29, 34, 20, 109, 70, 107, 90, 82],
    ],
    "kmax_resnet50": [
        [49, 77, 107, 2, 24, 84, 51, 10, 21, 63, 33],
        [33, 10, 6, 1, 107, 18, 36, 16, 9, 2, 114],
        [4, 77, 50, 21, 107, 65, 19, 53, 12, 57, 9],
    ],
}


SMALLEST = "panoptic_mobilenet_v3_small"


def recorded_matcher(slots):
    """Gives `slots`, after checking that ours are optimal, and those only up to that rounding."""

    def matcher(cost, present):
        ours, theirs = match(cost, present).numpy(), np.full(present.shape, -1, np.int32)
        for n, rows in enumerate(present.numpy()):
            table, theirs[n, rows] = cost[n].numpy()[rows], slots[n]
            best = table[linear_sum_assignment(table)].sum()
            totals = [table[range(len(table)), found[n, rows]].sum() for found in (ours, theirs)]
            assert totals[0] == pytest.approx(best, rel=1e-6)
            assert 0 < totals[1] - best < len(table) * np.spacing(np.float32(999))
        return tf.constant(theirs)

    return matcher


def assert_encoder_matches(encoder, recorded):
    features = encoder(encoder.normalize(recorded["image"]))
    for name in ("res2", "res3", "res4", "res5"):
        actual = features[name].numpy()
        sample = actual[:, ::2, ::2, :8] if actual.shape[1] > 20 else actual[..., :32]
        assert_close(sample, recorded[f"encoder/{name}"], 1e-4, name)


@pytest.mark.parametrize("name", slow_but(SMALLEST, CASES))
def test_checkpoint_gives_the_recorded_outputs(name, tmp_path):
    case = ModelCase(name)
    model, recorded = load(case, tmp_path), case.arrays("forward")
    options = config_of(model).evaluator_options
    resize = ResizeAndPad(recorded["image"].shape[1:3])
    settings = InferenceSettings(resize, options.eval_scales, options.add_flipped_images)
    predictor = Predictor(model, settings, eager=True)  # Tracing takes longer than the one run.

    (result,) = predictor.run(recorded["image"])

    assert_encoder_matches(model.network.encoder, recorded)
    outputs = {k: v[None] for k, v in by_recorded_name(result.outputs).items()}
    if options.eval_scales:  # Views are averaged as probabilities, and only those are kept.
        outputs["semantic_probs"] = tf.nn.softmax(outputs.pop("semantic_logits"))
    assert_outputs_match(outputs, recorded, 1e-4)
    maps = result.prediction.maps
    assert np.mean(maps.semantic != recorded["semantic_pred"][0]) <= 0.005
    if model.is_panoptic:
        panoptic = maps.category * model.info.label_divisor + maps.instance
        assert np.mean(panoptic != recorded["panoptic_pred"][0]) <= 0.005
        assert np.mean(abs(maps.instance_score - recorded["instance_scores"][0]) > 1e-3) <= 0.005

    assert_optimizer_groups(
        model,
        backbone={row["path"] for row in case.variables if row["in_backbone"]},
        decayed={row["path"] for row in case.variables if row["adamw_decayed"]},
    )


@pytest.mark.parametrize("name", slow_but(SMALLEST, [SMALLEST, "panoptic_resnet50_beta"]))
def test_model_garden_layout_fills_the_encoder_alone(name, tmp_path):
    case = ModelCase(name)
    network = case.build().network
    case.write_checkpoint(tmp_path / "ckpt-7", model_garden=True)

    report = maybe_load_checkpoint(str(tmp_path), network.checkpoint_items)

    assert_encoder_matches(network.encoder, case.arrays("forward"))
    paths = {row["path"] for row in case.variables}
    assert set(report.loaded) == {path for path in paths if path.startswith("encoder/")}
    assert set(report.missing) == paths - set(report.loaded)


@pytest.mark.parametrize("name", slow_but(SMALLEST, TRAIN_STEP_CASES))
def test_training_pass_gives_the_recorded_losses_gradients_and_statistics(
    name, tmp_path, monkeypatch
):
    monkeypatch.setattr(pq_style, "match", recorded_matcher(RECORDED_SLOTS.get(name)))
    case = ModelCase(name)
    model = load(case, tmp_path, *TRAIN_STEP_CASES[name])
    recorded = case.arrays("train_step")
    for _, part in model.network.walk():
        if isinstance(part, Dropout):
            part.rate = 0
    variables = model.network.variables_by_key()
    trainable = [variables[row["path"]] for row in case.variables if row["trainable"]]
    split = config_of(model).train_dataset_options
    split.small_instance_threshold = 200  # The recorded weights are 3 below this area.
    options = create_target_options(split)

    with tf.GradientTape() as tape:
        outputs = model.forward(tf.constant(recorded["input/image"]), training=True)
        targets = model.targets(tf.constant(recorded["input/panoptic_gt"]), options)
        if "input/depth_gt" in recorded:  # The next frame's labels were not recorded.
            links = Links(
                recorded["input/next_instance_regression_gt"],
                recorded["input/next_regression_loss_weight"],
            )
            targets = targets._replace(links=links, depth=recorded["input/depth_gt"][..., 0])
        losses = model.losses(targets, outputs)
        losses["total_loss"] = sum(losses.values())
        objective = tf.reduce_mean(losses["total_loss"])
    gradients = tape.gradient(objective, trainable, unconnected_gradients="zero")

    assert {f"loss/{key}" for key in losses} == {k for k in recorded if k.startswith("loss/")}
    for key, values in losses.items():
        assert_close(values, recorded[f"loss/{key}"], 1e-3, key)
    if not isinstance(outputs, MaskOutputs):
        outputs = model.resize_outputs(outputs, recorded["input/image"].shape[1:3])
    named = {f"output/{key}": value for key, value in by_recorded_name(outputs).items()}
    assert_outputs_match(named, recorded, 1e-3)
    expected = recorded["gradient_norm"]
    norms = np.array(
        [np.linalg.norm(keras.ops.convert_to_numpy(g).astype(float)) for g in gradients]
    )
    assert np.max(abs(norms - expected) / (expected + 1e-4 * expected.max())) <= 3e-2
    changes = [
        np.linalg.norm(variables[row["path"]].numpy() - recipe_value(row["key"], row["shape"]))
        for row in case.variables
        if not row["trainable"]
    ]
    assert_close(changes, recorded["moving_statistic_change_norm"], 1e-3)
