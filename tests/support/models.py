from deeplab.architectures.catalog import architecture_of
from deeplab.architectures.validate import check_config, match_class_count
from deeplab.datasets.scenes import SCENE_CLASSES
from tests.support.cli import tiny_config


def tiny_architecture(*overrides, method="panoptic_deeplab", info=SCENE_CLASSES):
    config = tiny_config(*overrides, method=method)
    check_config(config)
    match_class_count(config, info)
    return architecture_of(config)(config, info)


def values_of(layer):
    return {key: variable.numpy() for key, variable in layer.variables_by_key().items()}


def changed_keys(before, after):
    return {key for key in before if (before[key] != after[key]).any()}
