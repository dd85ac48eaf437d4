"""MaX-DeepLab (arXiv:2012.00759): masks and classes straight from a dual-path transformer."""

import tensorflow as tf

from deeplab.architectures import parts
from deeplab.architectures.base import Network
from deeplab.architectures.mask_transformer import MaskTransformer, check_mask_transformer
from deeplab.config.review import Review
from deeplab.decoders.masks import MaskHead, MaskHeadShape
from deeplab.layers.activations import relu
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.types import MaskOutputs

_ENCODERS = ("max_deeplab_s", "max_deeplab_l")


class MaXDeepLabNetwork(Network):
    def __init__(self, config: ExperimentOptions, head: MaskHeadShape) -> None:
        super().__init__()
        model, options = config.model_options, config.model_options.max_deeplab
        self.encoder = parts.create_backbone(config, num_mask_slots=options.num_mask_slots)
        self.semantic_decoder = None
        if self.encoder.strides["feature_semantic"] > self.encoder.strides["feature_panoptic"]:
            self.semantic_decoder = parts.create_decoder(
                config, model.decoder, options.auxiliary_low_level, "semantic_decoder"
            )
        self.semantic_head = parts.create_head(
            config, options.auxiliary_semantic_head, parts.SEMANTIC_HEAD
        )
        self.mask_head = MaskHead(head)

    def call(self, images: tf.Tensor, training: bool = False) -> MaskOutputs:
        features = self.encoder(images)
        masks = self.mask_head(
            features["feature_panoptic"],
            features["transformer_class_feature"],
            features["transformer_mask_feature"],
        )
        decoder = self.semantic_decoder
        semantic = decoder(features) if decoder else features["feature_semantic"]
        return MaskOutputs(masks, self.semantic_head(semantic))


class MaXDeepLab(MaskTransformer):
    title = "MaX-DeepLab"
    class_count_field = "max_deeplab.auxiliary_semantic_head.output_channels"

    @classmethod
    def check(cls, review: Review, *, training: bool) -> None:
        model = review["model_options"]
        method, strides = model["max_deeplab"], parts.check_backbone(model["backbone"])
        check_mask_transformer(review, method, cls.title, training=training)
        if strides and "feature_semantic" not in strides:
            model["backbone"].refuse(
                "name",
                f"{cls.title} needs one of {_ENCODERS}. For other backbones use kmax_deeplab.",
            )
        elif strides and strides["feature_semantic"] == strides["feature_panoptic"]:
            reason = "as this backbone has a semantic decoder of its own"
            model.idle(reason, "decoder")
            method.idle(reason, "auxiliary_low_level")
        else:
            parts.check_decoder(model["decoder"], method.each("auxiliary_low_level"), strides)

    def create_network(self) -> Network:
        return MaXDeepLabNetwork(self.config, self.head_shape(relu))
