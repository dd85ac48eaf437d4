"""Panoptic-DeepLab (arXiv:1911.10194): classes, instance centres, and offsets to the centres."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from deeplab.architectures import parts
from deeplab.architectures.base import Network
from deeplab.architectures.semantic import DenseTargets, SemanticArchitecture, check_semantic_only
from deeplab.config.check import EVAL_SPLIT, TRAIN_SPLIT
from deeplab.config.review import Review
from deeplab.data.targets import Instances, TargetOptions, center_targets, semantic_targets
from deeplab.postprocess.centers import CenterGrouping
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.types import DenseOutputs, LabelMaps, Size
from deeplab.visualize.fields import draw_heatmap, draw_offsets

CENTER_HEAD = ("instance_center_head_without_last_layer", "instance_center_head_last_layer")
OFFSET_HEAD = ("instance_regression_head_without_last_layer", "instance_regression_head_last_layer")


class PanopticDeepLabNetwork(Network):
    def __init__(self, config: ExperimentOptions) -> None:
        super().__init__()
        decoder, options = config.model_options.decoder, config.model_options.panoptic_deeplab
        self.encoder = parts.create_backbone(config)
        self.semantic_decoder = parts.create_decoder(
            config, decoder, options.low_level, "semantic_decoder"
        )
        self.semantic_head = parts.create_head(config, options.semantic_head, parts.SEMANTIC_HEAD)
        self.instance_decoder = None
        if (instance := options.instance).enable:
            if instance.HasField("instance_decoder_override"):
                decoder = instance.instance_decoder_override
            skips = instance.low_level_override or options.low_level
            self.instance_decoder = parts.create_decoder(config, decoder, skips, "instance_decoder")
            self.center_head = parts.create_head(config, instance.center_head, CENTER_HEAD)
            self.offset_head = parts.create_head(config, instance.regression_head, OFFSET_HEAD)

    def call(self, images: tf.Tensor, zoom: float = 1.0, training: bool = False) -> DenseOutputs:
        features = self.encoder(images)
        logits = self.semantic_head(self.semantic_decoder(features, zoom=zoom))
        if not self.instance_decoder:
            return DenseOutputs(logits)
        decoded = self.instance_decoder(features, zoom=zoom)
        return DenseOutputs(logits, self.center_head(decoded)[..., 0], self.offset_head(decoded))


class PanopticDeepLab(SemanticArchitecture):
    title = "Panoptic-DeepLab"
    class_count_field = "panoptic_deeplab.semantic_head.output_channels"

    @classmethod
    def check(cls, review: Review, *, training: bool) -> None:
        model, reason = review["model_options"], f"in {cls.title}"
        method, strides = model["panoptic_deeplab"], parts.check_backbone(model["backbone"])
        parts.check_decoder(model["decoder"], method.each("low_level"), strides)
        parts.check_head(method["semantic_head"])
        method.unused(reason, "depth_head")
        instance = method["instance"]
        instance.unused(reason, "next_regression_head")
        if not instance.options.enable:
            check_semantic_only(review, training=training)
            return
        own_decoder = instance.options.HasField("instance_decoder_override")
        parts.check_decoder(
            instance["instance_decoder_override"] if own_decoder else model["decoder"],
            instance.each("low_level_override") or method.each("low_level"),
            strides,
        )
        parts.check_head(instance["center_head"], channels=1)
        parts.check_head(instance["regression_head"], channels=2)
        terms = ("semantic_loss", "center_loss", "regression_loss")
        losses = review["trainer_options"]["loss_options"]
        parts.check_losses(losses, terms, cls.title, required=training)
        review["evaluator_options"].unused(reason, *parts.TRANSFORMER_FIELDS)
        for split in (TRAIN_SPLIT, EVAL_SPLIT):
            review[split].unused(reason, "thing_id_mask_annotations", "max_thing_id")

    @property
    def is_panoptic(self) -> bool:
        return self.config.model_options.panoptic_deeplab.instance.enable

    def create_network(self) -> Network:
        return PanopticDeepLabNetwork(self.config)

    def targets(self, labels: tf.Tensor, options: TargetOptions) -> DenseTargets:
        instances = Instances(labels, self.info)
        centers = center_targets(instances, options) if self.is_panoptic else None
        return DenseTargets(semantic_targets(instances, options), centers)

    def postprocess(self, outputs: DenseOutputs, size: Size) -> LabelMaps:
        if not self.is_panoptic:
            return super().postprocess(outputs, size)
        options = self.config.evaluator_options
        group = CenterGrouping(
            self.info,
            center_threshold=options.center_score_threshold,
            nms_window=options.nms_kernel,
            max_centers=options.keep_k_centers,
            stuff_area_limit=options.stuff_area_limit,
            thing_area_limit=options.thing_area_limit,
        )
        probs = tf.nn.softmax(outputs.semantic_logits)
        return group(probs, outputs.center_heatmap, outputs.offset_map)

    def pictures(self, outputs: DenseOutputs) -> Mapping[str, np.ndarray]:
        if not self.is_panoptic:
            return {}
        on_things = self.info.is_thing[np.argmax(outputs.semantic_logits, axis=-1)]
        return {
            "center_prediction": draw_heatmap(np.asarray(outputs.center_heatmap)),
            "offset_prediction_rgb": draw_offsets(np.asarray(outputs.offset_map), on_things),
        }
