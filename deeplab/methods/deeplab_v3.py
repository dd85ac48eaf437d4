"""DeepLabv3 (arXiv:1706.05587): ASPP and a classifier."""

import tensorflow as tf

from deeplab.config.validator import ConfigValidator
from deeplab.decoders.aspp import ASPP
from deeplab.layers.activations import relu
from deeplab.layers.base import Chain, Role
from deeplab.layers.conv import Conv, ConvNorm
from deeplab.methods.base import Network
from deeplab.methods.shared import builders, checks
from deeplab.methods.shared.dense import DenseMethod, check_semantic_only
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.types import DenseOutputs


def class_layer(num_classes: int) -> Chain:
    conv = Conv(num_classes, name="_conv", bias=True, dtype="float32")
    (layer := Chain([conv], "semantic_last_layer")).role = Role.PIXEL_CLASSES
    return layer


class DeepLabV3Network(Network):
    def __init__(self, config: ExperimentOptions) -> None:
        super().__init__()
        decoder, norm = config.model_options.decoder, builders.create_norm(config)
        self._feature = decoder.feature_key
        self.encoder = builders.create_backbone(config)
        pyramid = builders.create_pyramid(config, decoder)
        self.aspp = ASPP(pyramid, name="deeplab_v3_aspp", norm=norm, activation=relu)
        self.mix = ConvNorm(
            decoder.decoder_channels, 3, name="classifier_conv_bn_act", norm=norm, activation=relu
        )
        self.classify = class_layer(config.model_options.deeplab_v3.num_classes)

    def call(self, images: tf.Tensor, zoom: float = 1.0, training: bool = False) -> DenseOutputs:
        context = self.aspp(self.encoder(images)[self._feature], zoom=zoom)
        return DenseOutputs(self.classify(self.mix(context)))


class DeepLabV3(DenseMethod):
    name, title = "deeplab_v3", "DeepLabv3"
    class_count_field = "deeplab_v3.num_classes"

    @classmethod
    def check(cls, validator: ConfigValidator, *, training: bool) -> None:
        model = validator["model_options"]
        checks.check_decoder(model["decoder"], [], checks.check_backbone(model["backbone"]))
        model["decoder"].reject_if_set(f"in {cls.title}", "decoder_conv_type")
        check_semantic_only(validator, training=training)

    def create_network(self) -> Network:
        return DeepLabV3Network(self._config)
