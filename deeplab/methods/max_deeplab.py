"""MaX-DeepLab (arXiv:2012.00759): masks and classes straight from a dual-path transformer."""

import tensorflow as tf

from deeplab.config.validator import ConfigValidator
from deeplab.decoders.masks import MaskHead, MaskHeadShape
from deeplab.layers.activations import relu
from deeplab.methods.base import Network
from deeplab.methods.shared import builders, checks
from deeplab.methods.shared.mask_transformer import MaskTransformer, check_mask_transformer
from deeplab.methods.starter import Budget, Recipe, StarterData
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.types import MaskOutputs

_ENCODERS = ("max_deeplab_s", "max_deeplab_l")


class MaXDeepLabNetwork(Network):
    def __init__(self, config: ExperimentOptions, head: MaskHeadShape) -> None:
        super().__init__()
        model, options = config.model_options, config.model_options.max_deeplab
        self.encoder = builders.create_backbone(config, num_mask_slots=options.num_mask_slots)
        self.semantic_decoder = None
        if self.encoder.strides["feature_semantic"] > self.encoder.strides["feature_panoptic"]:
            self.semantic_decoder = builders.create_decoder(
                config, model.decoder, options.auxiliary_low_level, "semantic_decoder"
            )
        self.semantic_head = builders.create_head(
            config, options.auxiliary_semantic_head, builders.SEMANTIC_HEAD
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
    name, title = "max_deeplab", "MaX-DeepLab"
    class_count_field = "max_deeplab.auxiliary_semantic_head.output_channels"

    @classmethod
    def check(cls, validator: ConfigValidator, *, training: bool) -> None:
        model = validator["model_options"]
        method, strides = model["max_deeplab"], checks.check_backbone(model["backbone"])
        check_mask_transformer(validator, method, cls.title, training=training)
        if strides and "feature_semantic" not in strides:
            model["backbone"].refuse(
                "name",
                f"{cls.title} needs one of {_ENCODERS}. For other backbones use kmax_deeplab.",
            )
        elif strides and strides["feature_semantic"] == strides["feature_panoptic"]:
            reason = "as this backbone has a semantic decoder of its own"
            model.warn_if_set(reason, "decoder")
            method.warn_if_set(reason, "auxiliary_low_level")
        else:
            checks.check_decoder(model["decoder"], method.each("auxiliary_low_level"), strides)

    @classmethod
    def recipe(cls, data: StarterData, budget: Budget) -> Recipe:
        width, transformer, depth = (0.125, 0.375, 0.34) if budget.is_small else (1, 1, 1)
        before = f"""\
# This encoder starts from scratch, so it needs many more steps than the other recipes. To start
# from ImageNet, set the multipliers to 1 and name MaX-DeepLab-S's backbone in pretrained_weights.
backbone {{
  name: "max_deeplab_s"
  output_stride: 16
  stem_width_multiplier: {transformer}
  backbone_width_multiplier: {width}
  backbone_layer_multiplier: {depth}
  transformer_width_multiplier: {transformer}
}}
decoder {{
  feature_key: "feature_semantic"
  aspp_channels: {budget.width}
  aspp_use_only_1x1_proj_conv: true
}}"""
        return cls.recipe_with(data, budget, before=before, own="")

    def create_network(self) -> Network:
        return MaXDeepLabNetwork(self._config, self.head_shape(relu))
