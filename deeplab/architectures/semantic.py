"""What the methods that classify every pixel have in common."""

from typing import NamedTuple

import tensorflow as tf

from deeplab.architectures import parts
from deeplab.architectures.base import Architecture
from deeplab.config.check import EVAL_SPLIT, TRAIN_SPLIT
from deeplab.config.review import Review
from deeplab.data.targets import (
    CenterTargets,
    Instances,
    SemanticTargets,
    TargetOptions,
    semantic_targets,
)
from deeplab.data.video_targets import Links
from deeplab.losses.pixel import PixelLoss
from deeplab.ops.resize import resize_bilinear, resize_outputs, scaled_size, spatial_size
from deeplab.types import DenseOutputs, LabelMaps, Size


class DenseTargets(NamedTuple):
    semantic: SemanticTargets
    centers: CenterTargets | None = None
    # In training on video:
    links: Links | None = None
    previous_heatmap: tf.Tensor | None = None
    depth: tf.Tensor | None = None


class SemanticArchitecture(Architecture):
    """Its network gives `DenseOutputs` at some stride; `forward` brings them to full size.

    In training the logits stay as they are, which their loss needs far less memory for.
    """

    @property
    def is_panoptic(self) -> bool:
        return False

    @property
    def loss_names(self) -> list[str]:
        return [field.name for field, _ in self.config.trainer_options.loss_options.ListFields()]

    def forward(
        self, images: tf.Tensor, *, training: bool = False, zoom: float = 1.0
    ) -> DenseOutputs:
        size = spatial_size(images)
        zoomed = resize_bilinear(self.normalize(images), scaled_size(size, zoom))
        outputs = self.network(zoomed, zoom=zoom, training=training)
        if not training:
            return resize_outputs(outputs, size)
        resized = resize_outputs(outputs._replace(semantic_logits=None), size)
        return resized._replace(semantic_logits=outputs.semantic_logits)

    def normalize(self, images: tf.Tensor) -> tf.Tensor:
        return self.network.encoder.normalize(images)

    def targets(self, labels: tf.Tensor, options: TargetOptions) -> DenseTargets:
        return DenseTargets(semantic_targets(Instances(labels, self.info), options))

    def losses(self, targets: DenseTargets, outputs: DenseOutputs) -> dict[str, tf.Tensor]:
        semantic, centers = targets.semantic, targets.centers
        terms = {"semantic_loss": (semantic.classes, outputs.semantic_logits, semantic.weight)}
        if centers:
            terms["center_loss"] = (centers.heatmap, outputs.center_heatmap, centers.heatmap_weight)
            terms["regression_loss"] = (centers.offsets, outputs.offset_map, centers.offset_weight)
        return {
            name: self.pixel_loss(name)(*terms[name]) for name in self.loss_names if name in terms
        }

    def pixel_loss(self, name: str) -> PixelLoss:
        return parts.create_pixel_loss(getattr(self.config.trainer_options.loss_options, name))

    def postprocess(self, outputs: DenseOutputs, size: Size) -> LabelMaps:
        logits = outputs.semantic_logits
        score = tf.reduce_max(tf.nn.softmax(logits), axis=-1)
        return LabelMaps(tf.argmax(logits, axis=-1, output_type=tf.int32), class_score=score)

    def pixel_outputs(self, outputs: DenseOutputs) -> dict[str, tf.Tensor]:
        named = {**outputs._asdict(), "semantic_probs": tf.nn.softmax(outputs.semantic_logits)}
        return {name: values for name, values in named.items() if values is not None}


def check_semantic_only(review: Review, *, training: bool) -> None:
    reason = "in a model without instances"
    losses = review["trainer_options"]["loss_options"]
    parts.check_losses(losses, ["semantic_loss"], "a model without instances", required=training)
    evaluator = review["evaluator_options"]
    evaluator.unused(reason, *parts.CENTER_FIELDS, *parts.TRANSFORMER_FIELDS)
    evaluator.unused(reason, "thing_area_limit", "detailed_ap_metrics", "raw_panoptic_format")
    evaluator.unused(reason, "iou_tracker")
    evaluator.idle(reason, "stuff_area_limit")
    for split in (TRAIN_SPLIT, EVAL_SPLIT):
        review[split].unused(reason, "sigma", "increase_small_instance_weights")
        review[split].unused(reason, "thing_id_mask_annotations", "max_thing_id")
