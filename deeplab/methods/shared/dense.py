"""What the methods that classify every pixel have in common."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from deeplab.config.check import EVAL_SPLIT, TRAIN_SPLIT
from deeplab.config.validator import ConfigValidator
from deeplab.losses.pixel import VALUE_DISTANCES, PixelLoss, cross_entropy
from deeplab.methods.base import Method, Targets
from deeplab.methods.shared import checks
from deeplab.ops.resize import Grid, spatial_size
from deeplab.pipeline.targets import (
    CenterTargets,
    Instances,
    SemanticTargets,
    TargetOptions,
    semantic_targets,
)
from deeplab.pipeline.video_targets import Links
from deeplab.protos.trainer_pb2 import LossOptions
from deeplab.types import MIRROR_SIGNS, VECTOR_OUTPUTS, DenseOutputs, LabelMaps, Size


class DenseTargets(NamedTuple):
    semantic: SemanticTargets
    centers: CenterTargets | None = None
    # In training on video:
    links: Links | None = None
    depth: tf.Tensor | None = None


class PixelMethod(Method[DenseOutputs, Targets]):
    """Its network gives `DenseOutputs` at some stride; `forward` brings them to full size.

    In training the logits stay as they are, which their loss needs far less memory for.
    """

    @property
    def is_panoptic(self) -> bool:
        return False

    @property
    def loss_names(self) -> list[str]:
        return [field.name for field, _ in self._config.trainer_options.loss_options.ListFields()]

    def forward(
        self, images: tf.Tensor, *, training: bool = False, zoom: float = 1.0
    ) -> DenseOutputs:
        """With `zoom`, the network sees the images resized, but the outputs keep their shapes."""
        size = spatial_size(images)
        zoomed = self.grid.bilinear(self.normalize(images), self.grid.scaled_size(size, zoom))
        outputs = self.network(zoomed, zoom=zoom, training=training)
        if not training:
            return self.resize_outputs(outputs, size)
        resized = self.resize_outputs(outputs._replace(semantic_logits=None), size)
        return resized._replace(semantic_logits=outputs.semantic_logits)

    def resize_outputs(self, outputs: DenseOutputs, size: Size) -> DenseOutputs:
        def resized(name: str, values: tf.Tensor) -> tf.Tensor:
            if values.shape.rank == 3:
                return self.grid.bilinear(values[..., None], size)[..., 0]
            return (self.grid.vectors if name in VECTOR_OUTPUTS else self.grid.bilinear)(
                values, size
            )

        return outputs._replace(**{name: resized(name, v) for name, v in _present(outputs).items()})

    def merge_views(self, images: tf.Tensor, scales: Sequence[float], flip: bool) -> DenseOutputs:
        """Averages class probabilities and the other maps."""
        views = [(scale, mirrored) for scale in scales for mirrored in (False, True)[: 1 + flip]]
        totals: dict[str, tf.Tensor] = {}
        for scale, mirrored in views:
            with tf.control_dependencies(list(totals.values())):  # One at a time, to bound memory.
                view = tf.reverse(images, [2]) if mirrored else tf.identity(images)
            outputs = self.forward(view, zoom=scale)
            outputs = outputs._replace(semantic_logits=tf.nn.softmax(outputs.semantic_logits))
            for name, values in _present(outputs).items():
                if mirrored:
                    values = tf.reverse(values * MIRROR_SIGNS.get(name, 1.0), [2])
                totals[name] = totals[name] + values if name in totals else values
        means = DenseOutputs(**{name: total / len(views) for name, total in totals.items()})
        return means._replace(semantic_logits=tf.math.log(tf.maximum(means.semantic_logits, 1e-30)))

    def normalize(self, images: tf.Tensor) -> tf.Tensor:
        return self.network.encoder.normalize(images)

    def postprocess(self, outputs: DenseOutputs, size: Size) -> LabelMaps:
        logits = outputs.semantic_logits
        score = tf.reduce_max(tf.nn.softmax(logits), axis=-1)
        return LabelMaps(tf.argmax(logits, axis=-1, output_type=tf.int32), class_score=score)

    def pixel_outputs(self, outputs: DenseOutputs, used: Size, size: Size) -> dict[str, tf.Tensor]:
        unpadded = {name: v[None, : used[0], : used[1]] for name, v in _present(outputs).items()}
        probs = self.grid.bilinear(tf.nn.softmax(unpadded["semantic_logits"]), size)
        named = _present(self.resize_outputs(DenseOutputs(**unpadded), size))
        return {name: values[0] for name, values in {**named, "semantic_probs": probs}.items()}


class DenseMethod(PixelMethod[DenseTargets]):
    """With DeepLab's own targets and losses."""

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
        return create_pixel_loss(
            getattr(self._config.trainer_options.loss_options, name), self.grid
        )


def create_pixel_loss(options: LossOptions.SingleLossOptions, grid: Grid) -> PixelLoss:
    distance = VALUE_DISTANCES.get(options.name) or functools.partial(cross_entropy, grid=grid)
    return PixelLoss(distance, options.weight, options.top_k_percent)


def _present(outputs: DenseOutputs) -> dict[str, tf.Tensor]:
    return {name: values for name, values in outputs._asdict().items() if values is not None}


def check_semantic_only(validator: ConfigValidator, *, training: bool) -> None:
    reason = "in a model without instances"
    losses = validator["trainer_options"]["loss_options"]
    checks.check_losses(losses, ["semantic_loss"], "a model without instances", required=training)
    evaluator = validator["evaluator_options"]
    evaluator.reject_if_set(reason, *checks.CENTER_FIELDS, *checks.TRANSFORMER_FIELDS)
    evaluator.reject_if_set(
        reason, "thing_area_limit", "detailed_ap_metrics", "raw_panoptic_format"
    )
    evaluator.reject_if_set(reason, "iou_tracker", "fit_thresholds")
    evaluator.warn_if_set(reason, "stuff_area_limit")
    for split in (TRAIN_SPLIT, EVAL_SPLIT):
        validator[split].reject_if_set(reason, *checks.INSTANCE_TARGET_FIELDS)
