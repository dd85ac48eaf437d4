"""Every method, by the name of its message in `ModelOptions`."""

from deeplab.architectures.base import Architecture
from deeplab.architectures.deeplab_v3 import DeepLabV3
from deeplab.architectures.deeplab_v3_plus import DeepLabV3Plus
from deeplab.architectures.kmax_deeplab import KMaXDeepLab
from deeplab.architectures.max_deeplab import MaXDeepLab
from deeplab.architectures.motion_deeplab import MotionDeepLab
from deeplab.architectures.panoptic_deeplab import PanopticDeepLab
from deeplab.architectures.vip_deeplab import ViPDeepLab
from deeplab.errors import ConfigError
from deeplab.protos.config_pb2 import ExperimentOptions

ARCHITECTURES: dict[str, type[Architecture]] = {
    "deeplab_v3": DeepLabV3,
    "deeplab_v3_plus": DeepLabV3Plus,
    "panoptic_deeplab": PanopticDeepLab,
    "max_deeplab": MaXDeepLab,
    "kmax_deeplab": KMaXDeepLab,
    "motion_deeplab": MotionDeepLab,
    "vip_deeplab": ViPDeepLab,
}


def architecture_of(config: ExperimentOptions) -> type[Architecture]:
    name = config.model_options.WhichOneof("meta_architecture")
    if name not in ARCHITECTURES:
        raise ConfigError(f"model_options names no method. Use one of: {', '.join(ARCHITECTURES)}.")
    return ARCHITECTURES[name]
