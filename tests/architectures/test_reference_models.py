"""Whole models against the outputs that DeepLab2 gave for the same weights."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from deeplab.architectures.inputs import create_target_options
from deeplab.data.geometry import InputFit
from deeplab.inference.predictor import Predictor
from deeplab.layers.dropout import Dropout
from tests.support.recipe import ModelCase, recipe_value
from tests.support.reference import assert_close
from trainer.optimizers import is_kernel, split_variables
from trainer.runner_utils import maybe_load_checkpoint

CASES = [
    "deeplabv3_resnet50",
    "deeplabv3plus_resnet50",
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
TRAIN_STEP_CASES = ["panoptic_mobilenet_v3_small", "panoptic_resnet50_os32"]


def load(case, tmp_path, *overrides):
    architecture = case.build(*overrides)
    prefix = case.write_checkpoint(tmp_path / "ckpt-1")
    report = maybe_load_checkpoint(prefix, architecture.network.checkpoint_items)
    for path in tmp_path.iterdir():
        path.unlink()
    assert sorted(report.loaded) == sorted(row["path"] for row in case.variables)
    assert len(report.loaded) == len(architecture.network.weights)
    assert not report.not_loaded
    assert not report.unused
    return architecture


def assert_outputs_match(outputs, recorded, tolerance):
    """`name@s` holds every s-th row and column."""
    compared = 0
    for key, expected in recorded.items():
        name, _, stride = key.partition("@")
        if outputs.get(name) is not None:
            actual = np.asarray(outputs[name])[: len(expected)]
            step = int(stride or 1)
            assert_close(actual[:, ::step, ::step], expected, tolerance, key)
            compared += 1
    assert compared


def assert_encoder_matches(encoder, recorded):
    features = encoder(encoder.normalize(recorded["image"]))
    for name in ("res2", "res3", "res4", "res5"):
        actual = features[name].numpy()
        sample = actual[:, ::2, ::2, :8] if actual.shape[1] > 20 else actual[..., :32]
        assert_close(sample, recorded[f"encoder/{name}"], 1e-4, name)


@pytest.mark.parametrize("name", CASES)
def test_checkpoint_gives_the_recorded_outputs(name, tmp_path):
    case = ModelCase(name)
    architecture, recorded = load(case, tmp_path), case.arrays("forward")
    config, options = architecture.config, architecture.config.evaluator_options
    predictor = Predictor(
        architecture,
        InputFit(recorded["image"].shape[1:3]),
        scales=options.eval_scales,
        flip=options.add_flipped_images,
    )

    (result,) = predictor.run(recorded["image"])

    assert_encoder_matches(architecture.network.encoder, recorded)
    outputs = {k: v[None] for k, v in result.outputs._asdict().items() if tf.is_tensor(v)}
    if options.eval_scales:  # Views are averaged as probabilities, and only those are kept.
        outputs["semantic_probs"] = tf.nn.softmax(outputs.pop("semantic_logits"))
    assert_outputs_match(outputs, recorded, 1e-4)
    maps = result.prediction.maps
    assert np.mean(maps.semantic != recorded["semantic_pred"][0]) <= 0.005
    if architecture.is_panoptic:
        panoptic = maps.category * architecture.info.label_divisor + maps.instance
        assert np.mean(panoptic != recorded["panoptic_pred"][0]) <= 0.005
        assert np.mean(abs(maps.instance_score - recorded["instance_scores"][0]) > 1e-3) <= 0.005

    _, backbone = split_variables(architecture.network, config.trainer_options.solver_options)
    assert set(backbone.variables) == {row["path"] for row in case.variables if row["in_backbone"]}
    kernels = {key for key, v in architecture.network.variables_by_key().items() if is_kernel(v)}
    assert kernels == {row["path"] for row in case.variables if row["adamw_decayed"]}


@pytest.mark.parametrize("name", ["panoptic_mobilenet_v3_small", "panoptic_resnet50_beta"])
def test_model_garden_layout_fills_the_encoder_alone(name, tmp_path):
    case = ModelCase(name)
    network = case.build().network
    case.write_checkpoint(tmp_path / "ckpt-7", model_garden=True)

    report = maybe_load_checkpoint(str(tmp_path), network.checkpoint_items)

    assert_encoder_matches(network.encoder, case.arrays("forward"))
    paths = {row["path"] for row in case.variables}
    assert set(report.loaded) == {path for path in paths if path.startswith("encoder/")}
    assert set(report.missing) == paths - set(report.loaded)


@pytest.mark.parametrize("name", TRAIN_STEP_CASES)
def test_training_pass_gives_the_recorded_losses_gradients_and_statistics(name, tmp_path):
    case = ModelCase(name)
    architecture, recorded = load(case, tmp_path), case.arrays("train_step")
    for _, part in architecture.network.walk():
        if isinstance(part, Dropout):
            part.rate = 0
    variables = architecture.network.variables_by_key()
    trainable = [variables[row["path"]] for row in case.variables if row["trainable"]]
    split = architecture.config.train_dataset_options
    split.small_instance_threshold = 200  # The recorded weights are 3 below this area.
    options = create_target_options(split)

    with tf.GradientTape() as tape:
        outputs = architecture.forward(tf.constant(recorded["input/image"]), training=True)
        targets = architecture.targets(tf.constant(recorded["input/panoptic_gt"]), options)
        losses = architecture.losses(targets, outputs)
        losses["total_loss"] = sum(losses.values())
        objective = tf.reduce_mean(losses["total_loss"])
    gradients = tape.gradient(objective, trainable, unconnected_gradients="zero")

    assert {f"loss/{key}" for key in losses} == {k for k in recorded if k.startswith("loss/")}
    for key, values in losses.items():
        assert_close(values, recorded[f"loss/{key}"], 1e-3, key)
    named = {f"output/{key}": value for key, value in outputs._asdict().items()}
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
