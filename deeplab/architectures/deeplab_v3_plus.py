"""DeepLabv3+ (arXiv:1802.02611): ASPP, sharpened by one skip connection."""

import tensorflow as tf

from deeplab.architectures import parts
from deeplab.architectures.base import Network
from deeplab.architectures.deeplab_v3 import class_layer
from deeplab.architectures.semantic import SemanticArchitecture, check_semantic_only
from deeplab.config.review import Review
from deeplab.decoders.aspp import ASPP
from deeplab.decoders.dense import join_skip
from deeplab.layers.activations import relu
from deeplab.layers.conv import CONV_TYPES, ConvNorm, conv_stack
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.types import DenseOutputs


class DeepLabV3PlusNetwork(Network):
    def __init__(self, config: ExperimentOptions) -> None:
        super().__init__()
        decoder, options = config.model_options.decoder, config.model_options.deeplab_v3_plus
        norm = parts.create_norm(config)
        self._feature, self._skip = decoder.feature_key, options.low_level.feature_key
        self.encoder = parts.create_backbone(config)
        pyramid = parts.create_pyramid(config, decoder)
        self.aspp = ASPP(pyramid, name="deeplab_v3plus_aspp", norm=norm, activation=relu)
        self.project = ConvNorm(
            options.low_level.channels_project,
            name="deeplab_v3plus_project_conv_bn_act",
            norm=norm,
            activation=relu,
        )
        self.mix = conv_stack(
            decoder.decoder_channels,
            3,
            name="deeplab_v3plus_fuse",
            norm=norm,
            activation=relu,
            separable=CONV_TYPES[decoder.decoder_conv_type],
            depth=2,
        )
        self.classify = class_layer(options.num_classes)

    def call(self, images: tf.Tensor, zoom: float = 1.0, training: bool = False) -> DenseOutputs:
        features = self.encoder(images)
        context = self.aspp(features[self._feature], zoom=zoom)
        joined = join_skip(context, self.project(features[self._skip]))
        return DenseOutputs(self.classify(self.mix(joined)))


class DeepLabV3Plus(SemanticArchitecture):
    title = "DeepLabv3+"
    class_count_field = "deeplab_v3_plus.num_classes"

    @classmethod
    def check(cls, review: Review, *, training: bool) -> None:
        model = review["model_options"]
        skips = [model["deeplab_v3_plus"]["low_level"]]
        parts.check_decoder(model["decoder"], skips, parts.check_backbone(model["backbone"]))
        check_semantic_only(review, training=training)

    def create_network(self) -> Network:
        return DeepLabV3PlusNetwork(self.config)
