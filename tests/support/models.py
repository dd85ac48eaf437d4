import numpy as np
import tensorflow as tf

from deeplab.architectures.catalog import architecture_of
from deeplab.architectures.validate import check_config, match_class_count
from deeplab.data.geometry import InputFit
from deeplab.datasets.scenes import SCENE_CLASSES, SceneSource
from deeplab.inference.predictor import Predictor
from deeplab.ops.randomness import seeded
from deeplab.protos.trainer_pb2 import SolverOptions
from tests.support.cli import tiny_config
from trainer.optimizers import GroupOptimizer, split_variables


def tiny_architecture(*overrides, method="panoptic_deeplab", info=SCENE_CLASSES):
    config = tiny_config(*overrides, method=method)
    check_config(config)
    match_class_count(config, info)
    return architecture_of(config)(config, info)


def values_of(layer):
    return {key: variable.numpy() for key, variable in layer.variables_by_key().items()}


def changed_keys(before, after):
    return {key for key in before if (before[key] != after[key]).any()}


def assert_optimizer_groups(network, *, backbone, decayed):
    """Runs one AdamW update from ones, and reads each variable's treatment off its new value."""
    solver = SolverOptions(
        optimizer="adamw",
        base_learning_rate=0.1,
        backbone_learning_rate_multiplier=0.25,
        adamw_weight_decay=0.5,
    )
    variables = network.variables_by_key()
    for variable in variables.values():
        variable.assign(tf.ones(variable.shape))
    for group in split_variables(network, solver):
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
    architecture = tiny_architecture(
        "trainer_options.solver_options.batchnorm_momentum=0", *overrides, method=method
    )
    rng = np.random.default_rng(0)
    for key, variable in architecture.network.variables_by_key().items():
        if variable.name == "gamma":
            variable.assign(rng.uniform(0.5, 1, variable.shape))
        elif variable.name == "memory_feature":  # So that slots differ more than images do.
            variable.assign(rng.normal(0, 30, variable.shape))
        elif key.endswith("kernel") and ("last_layer" in key or "transformer_class" in key):
            variable.assign(rng.normal(size=variable.shape))
    images = np.stack([photo((65, 81), seed) for seed in range(4)]).astype("f4")
    images = np.tile(images, 3)[..., : architecture.input_channels] * np.float32(
        np.arange(architecture.input_channels) < 6  # The seventh is a heatmap.
    )
    with seeded(tf.constant([0, 0])):
        architecture.forward(tf.constant(images), training=True)  # Settles the statistics.
    if method == "max_deeplab":  # Or one class would win in every slot.
        variables = architecture.network.variables_by_key()
        logits = architecture.forward(tf.constant(images)).masks.class_logits
        (bias,) = (v for k, v in variables.items() if v.name == "bias" and "transformer_class" in k)
        bias.assign_sub(tf.reduce_mean(logits, (0, 1)))
    return Predictor(architecture, InputFit((65, 81)))


def photo(size, seed=9):
    scene = SceneSource(count=1, size=max(size), seed=seed)[0].image[: size[0], : size[1]]
    return scene // 2 + np.random.default_rng(seed).integers(0, 60, scene.shape, np.uint8)
