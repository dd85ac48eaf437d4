"""What MaX-DeepLab and kMaX-DeepLab have in common: all but their networks."""

import functools
from collections.abc import Mapping
from typing import Any, ClassVar

import tensorflow as tf

from deeplab.architectures import parts
from deeplab.architectures.base import Architecture
from deeplab.config.check import EVAL_SPLIT, TRAIN_SPLIT
from deeplab.config.review import Review
from deeplab.data.targets import Instances, SegmentTargets, TargetOptions, segment_targets
from deeplab.datasets.info import DatasetInfo
from deeplab.decoders.masks import MaskHeadShape
from deeplab.layers.activations import Activation
from deeplab.layers.conv import CONV_TYPES
from deeplab.losses.mask_transformer import MaskTransformerLoss, Term
from deeplab.losses.segments import Segments
from deeplab.ops.resize import spatial_size
from deeplab.postprocess.masks import MaskMerger, Maskwise, Pixelwise
from deeplab.protos.evaluator_pb2 import EvaluatorOptions
from deeplab.types import LabelMaps, MaskOutputs, Size

_TERMS = (
    "pq_style_loss",
    "mask_id_cross_entropy_loss",
    "instance_discrimination_loss",
    "semantic_loss",
)


class MaskTransformer(Architecture):
    """Its network gives `MaskOutputs`."""

    shortfalls: ClassVar[Mapping[str, str]] = {
        "images_over_max_thing_id": "A crop has more things than max_thing_id, so its smallest "
        "count as void. Raise train_dataset_options.max_thing_id.",
        "images_over_num_mask_slots": "A crop has more segments than the model has mask slots, so "
        "some are not learnt from. Raise num_mask_slots.",
    }

    @property
    def is_panoptic(self) -> bool:
        return True

    @property
    def num_drafts(self) -> int:
        return 0

    @property
    def loss_names(self) -> list[str]:
        return self._loss.names(self.num_drafts)

    def head_shape(self, activation: Activation) -> MaskHeadShape:
        head = self.options.pixel_space_head
        return MaskHeadShape(
            classes=len(self.info.thing_classes + self.info.stuff_classes),
            hidden=head.head_channels,
            embedding=head.output_channels,
            separable=CONV_TYPES[head.head_conv_type],
            norm=parts.create_norm(self.config),
            activation=activation,
        )

    def forward(
        self, images: tf.Tensor, *, training: bool = False, zoom: float = 1.0
    ) -> MaskOutputs:
        outputs = self.network(self.network.encoder.normalize(images), training=training)
        return outputs if training else outputs._replace(drafts=())

    def targets(self, labels: tf.Tensor, options: TargetOptions) -> SegmentTargets:
        return segment_targets(Instances(labels, self.info), options)

    def losses(self, targets: SegmentTargets, outputs: MaskOutputs) -> dict[str, tf.Tensor]:
        return self._loss(targets, outputs)

    def find_shortfalls(self, targets: SegmentTargets, outputs: MaskOutputs) -> list[tf.Tensor]:
        present = Segments(targets, spatial_size(outputs.masks.mask_logits)).present
        crowded = tf.reduce_sum(tf.cast(present, tf.int32), axis=1) > self.options.num_mask_slots
        return [targets.overflowed, crowded]

    def postprocess(self, outputs: MaskOutputs, size: Size) -> LabelMaps:
        merge = create_merger(self.config.evaluator_options, self.info)
        return merge(outputs.masks.mask_logits, outputs.masks.class_logits, size)

    @functools.cached_property
    def _loss(self) -> MaskTransformerLoss:
        return create_mask_loss(self.config.trainer_options.loss_options, self.options)


def create_merger(options: EvaluatorOptions, info: DatasetInfo) -> MaskMerger:
    pixel_threshold, maskwise = options.pixel_confidence_threshold, options.maskwise_postprocessing
    claim: Pixelwise | Maskwise
    if options.transformer_post_processing == "pixelwise":
        claim = Pixelwise(pixel_threshold, options.transformer_class_confidence_threshold)
    else:
        claim = Maskwise(
            pixel_threshold,
            thing_threshold=maskwise.transformer_class_confidence_threshold_thing,
            stuff_threshold=maskwise.transformer_class_confidence_threshold_stuff,
            free_share=maskwise.overlapping_threshold,
            class_exponent=maskwise.reorder_class_weight,
            mask_exponent=maskwise.reorder_mask_weight,
        )
    return MaskMerger(info, claim, options.stuff_area_limit, options.thing_area_limit)


def create_mask_loss(losses: Any, method: Any) -> MaskTransformerLoss:
    def term(name: str, samples: int = 0, temperature: float = 1.0) -> Term | None:
        options = getattr(losses, name)
        wanted = losses.HasField(name) and options.weight
        return Term(options.weight, options.top_k_percent, samples, temperature) if wanted else None

    return MaskTransformerLoss(
        pq_style=term("pq_style_loss"),
        mask_id=term("mask_id_cross_entropy_loss"),
        discrimination=term(
            "instance_discrimination_loss",
            method.instance_discrimination_sample_k,
            method.instance_discrimination_sample_temperature,
        ),
        semantic=term(
            "semantic_loss", method.semantic_sample_k, method.semantic_sample_temperature
        ),
    )


def check_mask_transformer(review: Review, method: Review, title: str, *, training: bool) -> None:
    reason = f"in {title}"
    method["pixel_space_head"].present("output_channels")
    parts.check_head(method["pixel_space_head"])
    parts.check_head(method["auxiliary_semantic_head"])
    review["model_options"].unused(reason, "restore_instance_last_layer_from_initial_checkpoint")

    losses = review["trainer_options"]["loss_options"]
    parts.check_losses(losses, _TERMS, title, required=False)
    if training:
        losses.present("pq_style_loss")
    losses["pq_style_loss"].unused("on this loss", "top_k_percent")
    for name in _TERMS[:3]:
        losses[name].unused("on this loss", "name")
    for name in ("instance_discrimination", "semantic"):
        if not getattr(method.options, f"{name}_sample_k"):
            method.unused(f"without {name}_sample_k", f"{name}_sample_temperature")

    evaluator = review["evaluator_options"]
    evaluator.choice("transformer_post_processing", ("pixelwise", "maskwise"))
    evaluator.unused(reason, *parts.CENTER_FIELDS, "add_flipped_images")
    if list(evaluator.options.eval_scales) != [1]:
        evaluator.unused(reason, "eval_scales")
    if evaluator.options.transformer_post_processing == "maskwise":
        evaluator.idle('with "maskwise"', "transformer_class_confidence_threshold")
    else:
        evaluator.unused('with "pixelwise"', "maskwise_postprocessing")
    for split in (review[TRAIN_SPLIT], review[EVAL_SPLIT]):
        split.unused(reason, "sigma")
        if (
            split.options.HasField("thing_id_mask_annotations")
            and split.options.decode_groundtruth_label
        ):
            split.require(
                split.options.thing_id_mask_annotations,
                "thing_id_mask_annotations",
                f"must be true {reason}.",
            )
