import tensorflow as tf

from deeplab.architectures.catalog import architecture_of
from deeplab.architectures.validate import check_config, match_class_count
from deeplab.datasets.scenes import SCENE_CLASSES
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
