"""What MaX-DeepLab and kMaX-DeepLab have in common: all but their networks."""

import functools
import math
from collections.abc import Mapping
from typing import ClassVar

import tensorflow as tf

from deeplab.config.check import EVAL_SPLIT, TRAIN_SPLIT
from deeplab.config.validator import ConfigValidator
from deeplab.datasets.info import DatasetInfo
from deeplab.decoders.masks import MaskHeadShape
from deeplab.layers.activations import Activation
from deeplab.layers.conv import CONV_TYPES
from deeplab.losses.mask_transformer import MaskTransformerLoss, Term
from deeplab.losses.segments import Segments
from deeplab.methods.base import Method
from deeplab.methods.shared import builders, checks
from deeplab.methods.starter import Budget, Plan, Recipe, StarterData
from deeplab.ops.resize import DEEPLAB_GRID, Grid, spatial_size
from deeplab.pipeline.targets import Instances, SegmentTargets, TargetOptions, segment_targets
from deeplab.postprocess.masks import MaskMerger, Maskwise, Pixelwise
from deeplab.protos.evaluator_pb2 import EvaluatorOptions
from deeplab.protos.model_pb2 import ModelOptions
from deeplab.protos.trainer_pb2 import LossOptions
from deeplab.types import LabelMaps, MaskOutputs, Size

_TERMS = (
    "pq_style_loss",
    "mask_id_cross_entropy_loss",
    "instance_discrimination_loss",
    "semantic_loss",
)

TOO_MANY_THINGS = {
    "images_over_max_thing_id": "A crop has more things than max_thing_id, so its smallest count "
    "as void. Raise train_dataset_options.max_thing_id."
}

Options = ModelOptions.MaXDeepLabOptions | ModelOptions.KMaXDeepLabOptions


def room_for_things(data: StarterData) -> int:
    return 16 * math.ceil((data.survey.most_things + 1) / 16)


class MaskTransformer(Method[MaskOutputs, SegmentTargets]):
    overflows: ClassVar[Mapping[str, str]] = {
        **TOO_MANY_THINGS,
        "images_over_num_mask_slots": "A crop has more segments than the model has mask slots, so "
        "some are not learnt from. Raise num_mask_slots.",
    }

    @classmethod
    def recipe_with(
        cls, data: StarterData, budget: Budget, *, before: str, own: str, solver: str = ""
    ) -> Recipe:
        """`before` and `own` are what stands before the method's message and within it."""
        room, width = room_for_things(data), budget.width
        classes = data.training.info.num_classes
        model = f"""{before}
{cls.name} {{
  # The most segments that one image can be given.
  num_mask_slots: {min(room + 16, 256)}
  pixel_space_head {{ head_channels: {width} output_channels: {width // 2} }}
  auxiliary_semantic_head {{ head_channels: {width} output_channels: {classes} }}{own}
}}"""
        return Recipe(
            Plan.fit(data.survey, budget.for_whole_images()),  # They train as they predict.
            model,
            losses="pq_style_loss { weight: 3 }\nmask_id_cross_entropy_loss { weight: 1 }\n"
            "instance_discrimination_loss { weight: 1 }\n"
            'semantic_loss { name: "softmax_cross_entropy" }',
            solver='optimizer: "adamw"\nadamw_weight_decay: 0.05\n'
            f"base_learning_rate: {budget.learning_rate}{solver}",
            scales=(0.8, 1.4),
            targets=f"# The most things that one crop can teach.\nmax_thing_id: {room}",
            evaluator="# The class probability that a mask needs. Raise it after long training.\n"
            "transformer_class_confidence_threshold: 0.3\npixel_confidence_threshold: 0.2",
        )

    @property
    def _options(self) -> Options:
        return getattr(self._config.model_options, self.name)

    @property
    def is_panoptic(self) -> bool:
        return True

    @property
    def num_auxiliary(self) -> int:
        return 0

    @property
    def loss_names(self) -> list[str]:
        return self._loss.names(self.num_auxiliary)

    def head_shape(self, activation: Activation) -> MaskHeadShape:
        head = self._options.pixel_space_head
        return MaskHeadShape(
            classes=len(self.info.thing_classes + self.info.stuff_classes),
            hidden=head.head_channels,
            embedding=head.output_channels,
            separable=CONV_TYPES[head.head_conv_type],
            norm=builders.create_norm(self._config),
            activation=activation,
        )

    def forward(self, images: tf.Tensor, *, training: bool = False) -> MaskOutputs:
        outputs = self.network(self.network.encoder.normalize(images), training=training)
        return outputs if training else outputs._replace(auxiliary=())

    def targets(self, labels: tf.Tensor, options: TargetOptions) -> SegmentTargets:
        return segment_targets(Instances(labels, self.info), options)

    def losses(self, targets: SegmentTargets, outputs: MaskOutputs) -> dict[str, tf.Tensor]:
        return self._loss(targets, outputs)

    def find_overflows(self, targets: SegmentTargets, outputs: MaskOutputs) -> list[tf.Tensor]:
        present = Segments(targets, spatial_size(outputs.masks.mask_logits), self.grid).present
        crowded = tf.reduce_sum(tf.cast(present, tf.int32), axis=1) > self._options.num_mask_slots
        return [targets.overflowed, crowded]

    def postprocess(self, outputs: MaskOutputs, size: Size) -> LabelMaps:
        merge = create_merger(self._config.evaluator_options, self.info, self.grid)
        return merge(outputs.masks.mask_logits, outputs.masks.class_logits, size)

    @functools.cached_property
    def _loss(self) -> MaskTransformerLoss:
        return create_mask_loss(self._config.trainer_options.loss_options, self._options, self.grid)


def create_merger(
    options: EvaluatorOptions, info: DatasetInfo, grid: Grid = DEEPLAB_GRID
) -> MaskMerger:
    pixel_threshold, maskwise = options.pixel_confidence_threshold, options.maskwise_postprocessing
    assign: Pixelwise | Maskwise
    if options.transformer_post_processing == "pixelwise":
        assign = Pixelwise(pixel_threshold, options.transformer_class_confidence_threshold)
    else:
        assign = Maskwise(
            pixel_threshold,
            thing_threshold=maskwise.transformer_class_confidence_threshold_thing,
            stuff_threshold=maskwise.transformer_class_confidence_threshold_stuff,
            free_share=maskwise.overlapping_threshold,
            class_exponent=maskwise.reorder_class_weight,
            mask_exponent=maskwise.reorder_mask_weight,
        )
    return MaskMerger(info, assign, options.stuff_area_limit, options.thing_area_limit, grid)


def create_mask_loss(
    losses: LossOptions, method: Options, grid: Grid = DEEPLAB_GRID
) -> MaskTransformerLoss:
    def term(name: str, samples: int = 0, temperature: float = 1.0) -> Term | None:
        options = getattr(losses, name)
        wanted = losses.HasField(name) and options.weight
        return Term(options.weight, options.top_k_percent, samples, temperature) if wanted else None

    return MaskTransformerLoss(
        grid=grid,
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


def check_mask_transformer(
    validator: ConfigValidator, method: ConfigValidator, title: str, *, training: bool
) -> None:
    reason = f"in {title}"
    method["pixel_space_head"].present("output_channels")
    checks.check_head(method["pixel_space_head"])
    checks.check_head(method["auxiliary_semantic_head"])
    validator["model_options"].reject_if_set(
        reason, "restore_instance_last_layer_from_initial_checkpoint"
    )

    losses = validator["trainer_options"]["loss_options"]
    checks.check_losses(losses, _TERMS, title, required=False)
    if training:
        losses.present("pq_style_loss")
    losses["pq_style_loss"].reject_if_set("on this loss", "top_k_percent")
    for name in _TERMS[:3]:
        losses[name].reject_if_set("on this loss", "name")
    for name in ("instance_discrimination", "semantic"):
        if not getattr(method.options, f"{name}_sample_k"):
            method.reject_if_set(f"without {name}_sample_k", f"{name}_sample_temperature")

    evaluator = validator["evaluator_options"]
    evaluator.choice("transformer_post_processing", ("pixelwise", "maskwise"))
    evaluator.reject_if_set(reason, *checks.CENTER_FIELDS, "add_flipped_images")
    if list(evaluator.options.eval_scales) != [1]:
        evaluator.reject_if_set(reason, "eval_scales")
    if evaluator.options.transformer_post_processing == "maskwise":
        evaluator.warn_if_set('with "maskwise"', "transformer_class_confidence_threshold")
    else:
        evaluator.reject_if_set('with "pixelwise"', "maskwise_postprocessing")
    for split in (validator[TRAIN_SPLIT], validator[EVAL_SPLIT]):
        split.reject_if_set(reason, "sigma")
        if (
            split.options.HasField("thing_id_mask_annotations")
            and split.options.decode_groundtruth_label
        ):
            split.require(
                split.options.thing_id_mask_annotations,
                "thing_id_mask_annotations",
                f"must be true {reason}.",
            )
