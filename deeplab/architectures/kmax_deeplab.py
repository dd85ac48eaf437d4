"""kMaX-DeepLab (arXiv:2207.04044): masks as the clusters of a learnt k-means."""

import tensorflow as tf

from deeplab.architectures import parts
from deeplab.architectures.base import Network
from deeplab.architectures.mask_transformer import MaskTransformer, check_mask_transformer
from deeplab.config.review import Review
from deeplab.decoders.kmax import ClusterDecoder, PixelDecoder
from deeplab.decoders.masks import MaskHead, MaskHeadShape
from deeplab.layers.activations import gelu
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.types import MaskOutputs

_PIXEL_DECODER_DEPTHS = (1, 5, 1, 1)
_TRANSFORMER_DEPTHS = (2, 2, 2)


class KMaXDeepLabNetwork(Network):
    def __init__(self, config: ExperimentOptions, head: MaskHeadShape) -> None:
        super().__init__()
        model, options = config.model_options, config.model_options.kmax_deeplab
        self.encoder = parts.create_backbone(config)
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
            self.semantic_decoder = parts.create_decoder(
                config, model.decoder, skips, "semantic_decoder", gelu, pool_globally=True
            )
        self.semantic_head = parts.create_head(
            config, options.auxiliary_semantic_head, parts.SEMANTIC_HEAD, gelu
        )

    def call(self, images: tf.Tensor, training: bool = False) -> MaskOutputs:
        features = self.encoder(images)
        maps = self.pixel_decoder(features)
        for_class, for_mask, drafts = self.cluster_decoder(maps)
        semantic = features["stage5"]
        if self.semantic_decoder:
            semantic = self.semantic_decoder({**features, "feature_semantic": semantic})
        masks = self.mask_head(maps[-1], for_class, for_mask)
        return MaskOutputs(masks, self.semantic_head(semantic), drafts)


class KMaXDeepLab(MaskTransformer):
    title = "kMaX-DeepLab"
    class_count_field = "kmax_deeplab.auxiliary_semantic_head.output_channels"

    @classmethod
    def check(cls, review: Review, *, training: bool) -> None:
        model = review["model_options"]
        method, strides = model["kmax_deeplab"], parts.check_backbone(model["backbone"])
        check_mask_transformer(review, method, cls.title, training=training)
        levels, depths = method.options.pixel_decoder_depths, method.options.transformer_depths
        method.require(len(levels) in (0, 4, 5), "pixel_decoder_depths", "must be 4 or 5 numbers.")
        sound = not depths or (len(depths) == 3 and sum(depths))
        method.require(sound, "transformer_depths", "must be 3 numbers, not all 0.")
        if method.options.use_auxiliary_semantic_decoder:
            strides = strides and {**strides, "feature_semantic": strides["stage5"]}
            parts.check_decoder(model["decoder"], method.each("auxiliary_low_level"), strides)
        else:
            reason = "without use_auxiliary_semantic_decoder"
            model.unused(reason, "decoder")
            method.unused(reason, "auxiliary_low_level")

    @property
    def num_drafts(self) -> int:
        return sum(self.options.transformer_depths or _TRANSFORMER_DEPTHS)

    def create_network(self) -> Network:
        return KMaXDeepLabNetwork(self.config, self.head_shape(gelu))
