"""DeepLabv3+ (arXiv:1802.02611): ASPP, sharpened by one skip connection."""

import tensorflow as tf

from deeplab.config.validator import ConfigValidator
from deeplab.decoders.aspp import ASPP
from deeplab.decoders.dense import join_skip
from deeplab.layers.activations import relu
from deeplab.layers.conv import CONV_TYPES, ConvNorm, conv_stack
from deeplab.methods.base import Network
from deeplab.methods.deeplab_v3 import class_layer
from deeplab.methods.shared import builders, checks
from deeplab.methods.shared.dense import DenseMethod, check_semantic_only
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.types import DenseOutputs


class DeepLabV3PlusNetwork(Network):
    def __init__(self, config: ExperimentOptions) -> None:
        super().__init__()
        decoder, options = config.model_options.decoder, config.model_options.deeplab_v3_plus
        norm = builders.create_norm(config)
        self._feature, self._skip = decoder.feature_key, options.low_level.feature_key
        self.encoder = builders.create_backbone(config)
        pyramid = builders.create_pyramid(config, decoder)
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
        joined = join_skip(context, self.project(features[self._skip]), self.grid)
        return DenseOutputs(self.classify(self.mix(joined)))


class DeepLabV3Plus(DenseMethod):
    name, title = "deeplab_v3_plus", "DeepLabv3+"
    class_count_field = "deeplab_v3_plus.num_classes"

    @classmethod
    def check(cls, validator: ConfigValidator, *, training: bool) -> None:
        model = validator["model_options"]
        skips = [model["deeplab_v3_plus"]["low_level"]]
        checks.check_decoder(model["decoder"], skips, checks.check_backbone(model["backbone"]))
        check_semantic_only(validator, training=training)

    def create_network(self) -> Network:
        return DeepLabV3PlusNetwork(self._config)
