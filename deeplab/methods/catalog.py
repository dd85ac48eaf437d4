"""Every method. Importing one enters it in `METHODS`."""

from deeplab.errors import ConfigError, suggest
from deeplab.methods import (  # noqa: F401
    box_deeplab,
    deeplab_v3,
    deeplab_v3_plus,
    eomt,
    kmax_deeplab,
    max_deeplab,
    motion_deeplab,
    panoptic_deeplab,
    vip_deeplab,
)
from deeplab.methods.base import METHODS, Method
from deeplab.protos.config_pb2 import ExperimentOptions

__all__ = ["DEFAULT_RECIPE", "METHODS", "method_of"]

DEFAULT_RECIPE = box_deeplab.BoxDeepLab.name


def method_of(config: ExperimentOptions) -> type[Method]:
    model = config.model_options
    name = model.custom.name or model.WhichOneof("meta_architecture") or ""
    if name not in METHODS:
        raise ConfigError(f"model_options names no method. {suggest(name, METHODS)}")
    return METHODS[name]
