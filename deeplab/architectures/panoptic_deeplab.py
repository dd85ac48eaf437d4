"""Panoptic-DeepLab (arXiv:1911.10194): classes, instance centres, and offsets to the centres."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from deeplab.architectures import parts
from deeplab.architectures.base import Network
from deeplab.architectures.semantic import DenseTargets, SemanticArchitecture, check_semantic_only
from deeplab.config.check import EVAL_SPLIT, TRAIN_SPLIT
from deeplab.config.review import Review
from deeplab.data.targets import Instances, TargetOptions, center_targets, semantic_targets
from deeplab.decoders.dense import Decoder
from deeplab.postprocess.centers import CenterGrouping
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.types import DenseOutputs, LabelMaps, Size
from deeplab.visualize.fields import draw_heatmap, draw_offsets

CENTER_HEAD = ("instance_center_head_without_last_layer", "instance_center_head_last_layer")
OFFSET_HEAD = ("instance_regression_head_without_last_layer", "instance_regression_head_last_layer")


class PanopticDeepLabNetwork(Network):
    """`options` is the message of Panoptic-DeepLab, or of a video method that extends it."""

    def __init__(self, config: ExperimentOptions, options: Any) -> None:
        super().__init__()
        self.encoder = parts.create_backbone(config)
        self.semantic_decoder = parts.create_decoder(
            config, config.model_options.decoder, options.low_level, "semantic_decoder"
        )
        self.semantic_head = parts.create_head(config, options.semantic_head, parts.SEMANTIC_HEAD)
        self.instance_decoder = None
        if (instance := options.instance).enable:
            self.instance_decoder = create_instance_decoder(config, options, "instance_decoder")
            self.center_head = parts.create_head(config, instance.center_head, CENTER_HEAD)
            self.offset_head = parts.create_head(config, instance.regression_head, OFFSET_HEAD)

    def call(self, images: tf.Tensor, zoom: float = 1.0, training: bool = False) -> DenseOutputs:
        return self.decode(self.encoder(images), zoom)[0]

    def decode(self, features: Any, zoom: float) -> tuple[DenseOutputs, tf.Tensor, tf.Tensor]:
        """The outputs, and the semantic and instance decoders' features for further heads."""
        semantic = self.semantic_decoder(features, zoom=zoom)
        logits = self.semantic_head(semantic)
        if not self.instance_decoder:
            return DenseOutputs(logits), semantic, None
        instance = self.instance_decoder(features, zoom=zoom)
        heatmap, offsets = self.center_head(instance)[..., 0], self.offset_head(instance)
        return DenseOutputs(logits, heatmap, offsets), semantic, instance


def create_instance_decoder(config: ExperimentOptions, options: Any, name: str) -> Decoder:
    instance, decoder = options.instance, config.model_options.decoder
    if instance.HasField("instance_decoder_override"):
        decoder = instance.instance_decoder_override
    return parts.create_decoder(
        config, decoder, instance.low_level_override or options.low_level, name
    )


class PanopticDeepLab(SemanticArchitecture):
    title = "Panoptic-DeepLab"
    class_count_field = "panoptic_deeplab.semantic_head.output_channels"

    @classmethod
    def check(cls, review: Review, *, training: bool) -> None:
        method, reason = review["model_options"]["panoptic_deeplab"], f"in {cls.title}"
        method.unused(reason, "depth_head")
        method["instance"].unused(reason, "next_regression_head")
        cls.check_branches(review, method, training=training)

    @classmethod
    def check_branches(
        cls, review: Review, method: Review, *, training: bool, more_losses: Sequence[str] = ()
    ) -> None:
        model, instance, reason = review["model_options"], method["instance"], f"in {cls.title}"
        strides = parts.check_backbone(model["backbone"])
        parts.check_decoder(model["decoder"], method.each("low_level"), strides)
        parts.check_head(method["semantic_head"])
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
        terms = ("semantic_loss", "center_loss", "regression_loss", *more_losses)
        losses = review["trainer_options"]["loss_options"]
        parts.check_losses(losses, terms, cls.title, required=training)
        review["evaluator_options"].unused(reason, *parts.TRANSFORMER_FIELDS)
        for split in (TRAIN_SPLIT, EVAL_SPLIT):
            review[split].unused(reason, "thing_id_mask_annotations", "max_thing_id")

    @property
    def is_panoptic(self) -> bool:
        return self.options.instance.enable

    @property
    def grouping(self) -> CenterGrouping:
        options = self.config.evaluator_options
        return CenterGrouping(
            self.info,
            center_threshold=options.center_score_threshold,
            nms_window=options.nms_kernel,
            max_centers=options.keep_k_centers,
            stuff_area_limit=options.stuff_area_limit,
            thing_area_limit=options.thing_area_limit,
        )

    def create_network(self) -> Network:
        return PanopticDeepLabNetwork(self.config, self.options)

    def targets(self, labels: tf.Tensor, options: TargetOptions) -> DenseTargets:
        return self.frame_targets(Instances(labels, self.info), options)

    def frame_targets(self, instances: Instances, options: TargetOptions) -> DenseTargets:
        centers = center_targets(instances, options) if self.is_panoptic else None
        return DenseTargets(semantic_targets(instances, options), centers)

    def postprocess(self, outputs: DenseOutputs, size: Size) -> LabelMaps:
        if not self.is_panoptic:
            return super().postprocess(outputs, size)
        return self.grouping(outputs.semantic_logits, outputs.center_heatmap, outputs.offset_map)

    def pictures(self, outputs: DenseOutputs) -> Mapping[str, np.ndarray]:
        if not self.is_panoptic:
            return {}
        on_things = self.info.is_thing[np.argmax(outputs.semantic_logits, axis=-1)]
        offsets = {
            f"{name.removesuffix('_map')}_prediction_rgb": draw_offsets(
                np.asarray(values), on_things
            )
            for name, values in outputs._asdict().items()
            if "offset" in name and values is not None
        }
        return {"center_prediction": draw_heatmap(np.asarray(outputs.center_heatmap)), **offsets}
