"""DeepLabv3 (arXiv:1706.05587): ASPP and a classifier."""

import tensorflow as tf

from deeplab.architectures import parts
from deeplab.architectures.base import Network
from deeplab.architectures.semantic import SemanticArchitecture, check_semantic_only
from deeplab.config.review import Review
from deeplab.decoders.aspp import ASPP
from deeplab.layers.activations import relu
from deeplab.layers.base import Chain
from deeplab.layers.conv import Conv, ConvNorm
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.types import DenseOutputs


def class_layer(num_classes: int) -> Chain:
    conv = Conv(num_classes, name="_conv", bias=True, dtype="float32")
    return Chain([conv], "semantic_last_layer")


class DeepLabV3Network(Network):
    def __init__(self, config: ExperimentOptions) -> None:
        super().__init__()
        decoder, norm = config.model_options.decoder, parts.create_norm(config)
        self._feature = decoder.feature_key
        self.encoder = parts.create_backbone(config)
        pyramid = parts.create_pyramid(config, decoder)
        self.aspp = ASPP(pyramid, name="deeplab_v3_aspp", norm=norm, activation=relu)
        self.mix = ConvNorm(
            decoder.decoder_channels, 3, name="classifier_conv_bn_act", norm=norm, activation=relu
        )
        self.classify = class_layer(config.model_options.deeplab_v3.num_classes)

    def call(self, images: tf.Tensor, zoom: float = 1.0, training: bool = False) -> DenseOutputs:
        context = self.aspp(self.encoder(images)[self._feature], zoom=zoom)
        return DenseOutputs(self.classify(self.mix(context)))


class DeepLabV3(SemanticArchitecture):
    title = "DeepLabv3"
    class_count_field = "deeplab_v3.num_classes"

    @classmethod
    def check(cls, review: Review, *, training: bool) -> None:
        model = review["model_options"]
        parts.check_decoder(model["decoder"], [], parts.check_backbone(model["backbone"]))
        model["decoder"].unused(f"in {cls.title}", "decoder_conv_type")
        check_semantic_only(review, training=training)

    def create_network(self) -> Network:
        return DeepLabV3Network(self.config)
