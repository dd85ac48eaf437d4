import re

import numpy as np
import tensorflow as tf

from deeplab.datasets.scenes import SCENE_CLASSES, SceneSource
from deeplab.inference.chain import InferenceSettings
from deeplab.inference.predictor import Predictor
from deeplab.methods.catalog import method_of
from deeplab.models.validate import check_config, match_class_count
from deeplab.ops.randomness import seeded
from deeplab.pipeline.geometry import ResizeAndPad
from deeplab.protos.trainer_pb2 import SolverOptions
from tests.support.cli import tiny_config
from trainer.training.optimizers import GroupOptimizer


def tiny_model(*overrides, method="panoptic_deeplab", info=SCENE_CLASSES):
    config = tiny_config(*overrides, method=method)
    check_config(config)
    match_class_count(config, info)
    return method_of(config)(config, info)


def config_of(model):
    return model._config


def values_of(layer):
    return {key: variable.numpy() for key, variable in layer.variables_by_key().items()}


def changed_keys(before, after):
    return {key for key in before if (before[key] != after[key]).any()}


def assert_optimizer_groups(model, *, backbone, decayed):
    """Runs one AdamW update from ones, and reads each variable's treatment off its new value."""
    solver = SolverOptions(
        optimizer="adamw",
        base_learning_rate=0.1,
        backbone_learning_rate_multiplier=0.25,
        adamw_weight_decay=0.5,
    )
    variables = model.network.variables_by_key()
    for variable in variables.values():
        variable.assign(tf.ones(variable.shape))
    for group in model.parameter_groups(solver.backbone_learning_rate_multiplier):
        optimizer = GroupOptimizer(group, solver)
        optimizer.update([variable.value for variable in optimizer.variables], tf.constant(0))
    for key, variable in variables.items():
        # Adam's first step is the rate itself, whatever the gradient's size.
        rate = 0.025 if key in backbone else 0.1 * variable.trainable
        expected = 1 - rate - 0.5 * rate * (key in decayed)
        assert abs(tf.reshape(variable, [-1])[0] - expected) < 1e-4, key


MASK_THRESHOLDS = ["pixel_confidence_threshold=0.05", "transformer_class_confidence_threshold=0.05"]


def lively_predictor(*overrides, method="panoptic_deeplab"):
    """Random weights under which an image falls into several segments."""
    if "max_" in method:
        overrides = [f"evaluator_options.{item}" for item in MASK_THRESHOLDS]
    if method == "eomt":
        overrides = [f"model_options.eomt.{n}_threshold=0.05" for n in ("class", "overlap")]
    model = tiny_model(
        "trainer_options.solver_options.batchnorm_momentum=0", *overrides, method=method
    )
    rng = np.random.default_rng(0)
    for key, variable in model.network.variables_by_key().items():
        if variable.name == "gamma":
            variable.assign(rng.uniform(0.5, 1, variable.shape))
        elif variable.name == "memory_feature":  # So that slots differ more than images do.
            variable.assign(rng.normal(0, 30, variable.shape))
        elif key.endswith("kernel") and re.search(
            "last_layer|transformer_class|^encoder/head/", key
        ):
            variable.assign(rng.normal(size=variable.shape))
    images = np.stack([photo((65, 81), seed) for seed in range(4)]).astype("f4")
    images = np.tile(images, 3)[..., : model.input_channels] * np.float32(
        np.arange(model.input_channels) < 6  # The seventh is a heatmap.
    )
    with seeded(tf.constant([0, 0])):
        model.forward(tf.constant(images), training=True)  # Settles the statistics.
    if method == "max_deeplab":  # Or one class would win in every slot.
        variables = model.network.variables_by_key()
        logits = model.forward(tf.constant(images)).masks.class_logits
        (bias,) = (v for k, v in variables.items() if v.name == "bias" and "transformer_class" in k)
        bias.assign_sub(tf.reduce_mean(logits, (0, 1)))
    return Predictor(model, InferenceSettings(ResizeAndPad((65, 81))))


def photo(size, seed=9):
    scene = SceneSource(count=1, size=max(size), seed=seed)[0].image[: size[0], : size[1]]
    return scene // 2 + np.random.default_rng(seed).integers(0, 60, scene.shape, np.uint8)
