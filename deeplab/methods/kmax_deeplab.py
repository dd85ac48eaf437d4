"""kMaX-DeepLab (arXiv:2207.04044): masks as the clusters of a learnt k-means."""

import tensorflow as tf

from deeplab.config import fields
from deeplab.config.validator import ConfigValidator
from deeplab.decoders.kmax import ClusterDecoder, PixelDecoder
from deeplab.decoders.masks import MaskHead, MaskHeadShape
from deeplab.errors import ConfigError
from deeplab.layers.activations import gelu
from deeplab.methods.base import Network
from deeplab.methods.shared import builders, checks
from deeplab.methods.shared.mask_transformer import MaskTransformer, check_mask_transformer
from deeplab.methods.starter import Budget, Recipe, StarterData
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.types import MaskOutputs

_PIXEL_DECODER_DEPTHS = (1, 5, 1, 1)
_TRANSFORMER_DEPTHS = (2, 2, 2)


class KMaXDeepLabNetwork(Network):
    def __init__(self, config: ExperimentOptions, head: MaskHeadShape) -> None:
        super().__init__()
        model, options = config.model_options, config.model_options.kmax_deeplab
        self.encoder = builders.create_backbone(config)
        self.pixel_decoder = PixelDecoder(
            options.pixel_decoder_depths or _PIXEL_DECODER_DEPTHS,
            width=options.pixel_decoder_width_multiplier,
            norm=head.norm,
        )
        self.cluster_decoder = ClusterDecoder(
            options.transformer_depths or _TRANSFORMER_DEPTHS,
            slots=options.num_mask_slots,
            width=options.transformer_width_multiplier,
            keep_prob=options.transformer_drop_path_keep_prob,
            head=head,
        )
        self.mask_head = MaskHead(head)
        self.semantic_decoder = None
        if options.use_auxiliary_semantic_decoder:
            skips = options.auxiliary_low_level
            self.semantic_decoder = builders.create_decoder(
                config, model.decoder, skips, "semantic_decoder", gelu, pool_globally=True
            )
        self.semantic_head = builders.create_head(
            config, options.auxiliary_semantic_head, builders.SEMANTIC_HEAD, gelu
        )

    def call(self, images: tf.Tensor, training: bool = False) -> MaskOutputs:
        features = self.encoder(images)
        maps = self.pixel_decoder(features)
        for_class, for_mask, auxiliary = self.cluster_decoder(maps)
        semantic = features["stage5"]
        if self.semantic_decoder:
            semantic = self.semantic_decoder({**features, "feature_semantic": semantic})
        masks = self.mask_head(maps[-1], for_class, for_mask)
        return MaskOutputs(masks, self.semantic_head(semantic), auxiliary)


class KMaXDeepLab(MaskTransformer):
    name, title = "kmax_deeplab", "kMaX-DeepLab"
    class_count_field = "kmax_deeplab.auxiliary_semantic_head.output_channels"

    @classmethod
    def check(cls, validator: ConfigValidator, *, training: bool) -> None:
        model = validator["model_options"]
        method, strides = model["kmax_deeplab"], checks.check_backbone(model["backbone"])
        check_mask_transformer(validator, method, cls.title, training=training)
        levels, depths = method.options.pixel_decoder_depths, method.options.transformer_depths
        method.require(len(levels) in (0, 4, 5), "pixel_decoder_depths", "must be 4 or 5 numbers.")
        sound = not depths or (len(depths) == 3 and sum(depths))
        method.require(sound, "transformer_depths", "must be 3 numbers, not all 0.")
        if method.options.use_auxiliary_semantic_decoder:
            strides = strides and {**strides, "feature_semantic": strides["stage5"]}
            checks.check_decoder(model["decoder"], method.each("auxiliary_low_level"), strides)
        else:
            reason = "without use_auxiliary_semantic_decoder"
            model.reject_if_set(reason, "decoder")
            method.reject_if_set(reason, "auxiliary_low_level")

    @classmethod
    def translate(cls, config: ExperimentOptions) -> None:
        """DeepLab2 picks kMaX by its backbone's name, and the variant by its dataset's."""
        model, backbone = config.model_options, config.model_options.backbone
        if not (backbone.name.startswith("kmax_") and model.HasField("max_deeplab")):
            return
        heeded = ("name", "pretrained_weights", "drop_path_keep_prob", "drop_path_schedule")
        for field, _ in backbone.ListFields():
            if field.name not in heeded and fields.is_changed(backbone, field.name):
                raise ConfigError(
                    f"model_options.backbone.{field.name}: DeepLab2 ignores this for "
                    f"{backbone.name}. Remove it, or write the method as kmax_deeplab {{ }} to "
                    "have it honoured."
                )
        backbone.name = backbone.name.removeprefix("kmax_")
        backbone.drop_path_schedule = "linear"
        shared_fields = model.max_deeplab.SerializeToString()
        kmax = model.kmax_deeplab
        kmax.SetInParent()
        kmax.MergeFromString(shared_fields)

        dataset = config.train_dataset_options.dataset or config.eval_dataset_options.dataset
        if "cityscapes" in dataset:
            if not kmax.HasField("num_mask_slots"):
                kmax.num_mask_slots = 256
            kmax.pixel_decoder_depths[:] = [1, 5, 1, 1, 1]
            kmax.use_auxiliary_semantic_decoder = False
            kmax.ClearField("auxiliary_low_level")
            model.ClearField("decoder")
        elif "ade20k" in dataset:
            kmax.transformer_drop_path_keep_prob = 1.0

    @classmethod
    def recipe(cls, data: StarterData, budget: Budget) -> Recipe:
        own = f"""
  # The published decoders have multipliers of 1, and depths [1, 5, 1, 1] and [2, 2, 2].
  pixel_decoder_width_multiplier: {0.125 if budget.is_small else 1}
  pixel_decoder_depths: [1, 1, 1, 1]
  transformer_width_multiplier: {0.375 if budget.is_small else 1}
  transformer_depths: [1, 1, 0]
  transformer_drop_path_keep_prob: 1
  use_auxiliary_semantic_decoder: false
  instance_discrimination_sample_k: 512"""
        solver = f"\n{budget.backbone_solver_options}"
        return cls.recipe_with(data, budget, before=budget.backbone_options, own=own, solver=solver)

    @property
    def num_auxiliary(self) -> int:
        return sum(
            self._config.model_options.kmax_deeplab.transformer_depths or _TRANSFORMER_DEPTHS
        )

    def create_network(self) -> Network:
        return KMaXDeepLabNetwork(self._config, self.head_shape(gelu))
