"""EoMT (arXiv:2503.19108): a plain Vision Transformer, with learnt queries in its last blocks."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import tensorflow as tf

from deeplab.backbones import dino, dino_names
from deeplab.config.check import EVAL_SPLIT, TRAIN_SPLIT
from deeplab.config.validator import ConfigValidator
from deeplab.decoders.queries import QueryHead
from deeplab.errors import ConfigError
from deeplab.losses.points import TERMS, PointLoss, PointTargets
from deeplab.losses.segments import Segments
from deeplab.methods.base import Method, Network
from deeplab.methods.shared import builders, checks
from deeplab.methods.shared.mask_transformer import TOO_MANY_THINGS, room_for_things
from deeplab.methods.starter import Budget, Plan, Recipe, StarterData
from deeplab.ops.randomness import uniform
from deeplab.ops.resize import Grid
from deeplab.pipeline.geometry import PillowResizeAndPad, ResizeAndPad
from deeplab.pipeline.targets import Instances, TargetOptions, segment_targets
from deeplab.postprocess.queries import QueryMerger
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.protos.model_pb2 import ModelOptions
from deeplab.types import LabelMaps, QueryOutputs, Size
from deeplab.weights.rules import Scheme

_ANNEALING_POWER = 0.9
_MASKED_FROM = 0.5  # Predictions draw nothing: a block is masked if training does that so often.


class EomtEncoder(dino.VisionTransformer):
    """The whole network. Only the part under `head` is not the transformer's own."""

    grid = Grid(16, align_corners=False, padding=0)

    def __init__(self, config: ExperimentOptions, classes: int) -> None:
        backbone, options = config.model_options.backbone, config.model_options.eomt
        norm = builders.create_norm(config)
        super().__init__(backbone.name, builders.backbone_settings(backbone, norm))
        self.strides = {"res5": self.shape.stride}
        self._options = options
        self.settled_masking: tuple[bool, ...] | None = None  # By block, once training is over.
        sizes = (options.num_queries, options.num_query_blocks, options.num_upscale_blocks)
        self.head = QueryHead(self.shape.width, classes, *sizes)
        if not options.use_masked_attention:
            self.head.masking.assign(tf.zeros(options.num_query_blocks))

    def call(self, images: tf.Tensor, training: bool = False) -> QueryOutputs:
        images, options, shape = self.fitted(images), self._options, self.shape
        patches = images.shape[1] // shape.patch, images.shape[2] // shape.patch
        tokens, count, first = self.embedding(images), options.num_queries, self._first_query_block
        for block in self.blocks[:first]:
            tokens = block(tokens, *self.angles(patches))
        queries = tf.tile(self.head.queries[None], [tf.shape(tokens)[0], 1, 1])
        tokens, earlier = tf.concat([tf.cast(queries, tokens.dtype), tokens], axis=1), []

        def predict() -> tuple[tf.Tensor, tf.Tensor]:
            normed = self.norm(tokens)
            grid = tf.reshape(normed[:, -math.prod(patches) :], [-1, *patches, shape.width])
            return self.head(normed[:, :count], grid)

        def outside(masks: tf.Tensor) -> tf.Tensor:
            """bool [B, Q, tokens]: the patches that are not in each query's mask."""
            coarse = self.grid.bilinear(tf.stop_gradient(masks), patches)
            coarse = tf.transpose(tf.reshape(coarse, [-1, math.prod(patches), count]), [0, 2, 1])
            others = [[0, 0], [0, 0], [tokens.shape[1] - math.prod(patches), 0]]
            return tf.pad(coarse, others, constant_values=1) <= 0

        for number, block in enumerate(self.blocks[first:]):
            chance, hidden = self.head.masking[number], None
            if training:
                earlier.append(predict())
            if training and options.use_masked_attention:
                is_masked = uniform([tokens.shape[0], count, 1], salt=-1 - number) < chance
                hidden = outside(earlier[-1][0]) & is_masked
            elif self.settled_masking is not None:
                hidden = outside(predict()[0]) if self.settled_masking[number] else None
            elif options.use_masked_attention:  # In an evaluation, while training goes on.
                nothing = functools.partial(
                    tf.zeros, [images.shape[0], count, tokens.shape[1]], tf.bool
                )
                hidden = tf.cond(chance >= _MASKED_FROM, lambda: outside(predict()[0]), nothing)
            tokens = block(tokens, *self.angles(patches, count), hidden=hidden)
        return QueryOutputs(*predict(), tuple(earlier))

    @property
    def _first_query_block(self) -> int:
        return self.depth - self._options.num_query_blocks

    def is_pretrained(self, key: str) -> bool:
        return "head/" not in key

    def schemes(self) -> Sequence[Scheme]:
        return [*super().schemes(), dino_names.of_eomt(self.shape)]


class EomtNetwork(Network):
    encoder: EomtEncoder

    def __init__(self, config: ExperimentOptions, classes: int) -> None:
        super().__init__()
        self.encoder = EomtEncoder(config, classes)

    def call(self, images: tf.Tensor) -> QueryOutputs:
        return self.encoder(images)


class Eomt(Method[QueryOutputs, PointTargets]):
    name, title = "eomt", "EoMT"
    class_count_field = "eomt.num_classes"
    starter_backbones = ("dinov2_small", "dinov2_base_registers")
    postprocesses_for_photo = True
    overflows: ClassVar[Mapping[str, str]] = {
        **TOO_MANY_THINGS,
        "images_over_num_queries": "A crop has more segments than the model has queries, so some "
        "are not learnt from. Raise num_queries.",
    }
    network: EomtNetwork

    @classmethod
    def check(cls, validator: ConfigValidator, *, training: bool) -> None:
        model, reason = validator["model_options"], f"in {cls.title}"
        backbone, options = model["backbone"], model["eomt"]
        if backbone.options.name not in dino.VARIANTS:
            backbone.refuse("name", f'must be a DINO {reason}, such as "dinov2_small".')
        elif checks.check_backbone(backbone, any_stride=True):
            depth = dino.shape_of(backbone.options.name, backbone.options.transformer).depth
            fits = options.options.num_query_blocks <= depth
            options.require(fits, "num_query_blocks", f"must be at most the depth, {depth}.")
        backbone.reject_if_set(reason, "output_stride")
        if not options.options.importance_sample_ratio:  # Published files state it regardless.
            options.warn_if_set("while importance_sample_ratio is 0", "oversample_ratio")
        last_layers = (
            f"restore_{kind}_last_layer_from_initial_checkpoint"
            for kind in ("semantic", "instance")
        )
        model.reject_if_set(reason, "decoder", *last_layers)
        losses = validator["trainer_options"]["loss_options"]
        checks.check_losses(losses, TERMS, cls.title, required=training)
        for name in TERMS:
            losses[name].reject_if_set(reason, "name", "top_k_percent")
        views = ("add_flipped_images", "eval_scales")
        validator["evaluator_options"].reject_if_set(
            reason, *checks.CENTER_FIELDS, *checks.TRANSFORMER_FIELDS, *views
        )
        unused = [name for name in checks.INSTANCE_TARGET_FIELDS if name != "max_thing_id"]
        for split in (TRAIN_SPLIT, EVAL_SPLIT):
            validator[split].reject_if_set(reason, *unused)

    @classmethod
    def recipe(cls, data: StarterData, budget: Budget) -> Recipe:
        if budget.backbone.name not in dino.VARIANTS:
            raise ConfigError(f"--backbone: {cls.title} needs a DINO, such as dinov2_small.")
        depth = dino.shape_of(budget.backbone.name, budget.transformer).depth
        blocks = min(depth, 3 if depth <= 12 else 4)
        if budget.is_small:
            sides = {"image_sides": (256, 320), "crops": (320, 320)}
            budget = dataclasses.replace(budget, **sides, batch_size=2, pixels=1.3e8, echoes=1)  # type: ignore[arg-type]
            rates = f"base_learning_rate: 0.0004\nbackbone_tuned_blocks: {blocks}"
        else:
            budget = dataclasses.replace(budget, image_sides=(512, 640), crops=(640, 640))
            rates = "base_learning_rate: 0.0001"
        room = room_for_things(data)
        model = f"""{budget.backbone_options}
{cls.name} {{
  # The most segments that one image can be given.
  num_queries: {room + 16 if budget.is_small else max(room + 16, 200)}
  num_query_blocks: {blocks}
  num_points: {56**2 if budget.is_small else 112**2}
  # Low, as fit_thresholds chooses among what is left.
  class_threshold: 0.3
  overlap_threshold: 0.6
}}"""
        return Recipe(
            dataclasses.replace(Plan.fit(data.survey, budget), backbone_waits=True),
            model,
            losses="class_loss { weight: 2 }\nmask_loss { weight: 5 }\ndice_loss { weight: 5 }",
            solver=f'optimizer: "adamw"\nadamw_weight_decay: 0.05\n{rates}\n'
            "backbone_layer_decay: 0.8\nuse_gradient_clipping: true\nclip_gradient_norm: 0.01",
            scales=(0.8, 1.4),
            targets=f"# The most things that one crop can teach.\nmax_thing_id: {room}",
            evaluator="# Learns from the validation photos which segments of each class to drop.\n"
            "fit_thresholds: true",
        )

    @property
    def _options(self) -> ModelOptions.EomtOptions:
        return self._config.model_options.eomt

    @property
    def is_panoptic(self) -> bool:
        return True

    def create_network(self) -> Network:
        return EomtNetwork(self._config, len(self.info.scored_classes))

    def forward(self, images: tf.Tensor, *, training: bool = False) -> QueryOutputs:
        return self.network(self.network.encoder.normalize(images), training=training)

    @property
    def loss_names(self) -> list[str]:
        if not self._config.trainer_options.HasField("loss_options"):
            return []
        prefixes = ["", *(f"aux_{n}" for n in range(self._options.num_query_blocks))]
        return [prefix + name for prefix in prefixes for name in TERMS]

    def targets(self, labels: tf.Tensor, options: TargetOptions) -> PointTargets:
        info, found = self.info, segment_targets(Instances(labels, self.info), options)
        present = Segments(found, labels.shape[1:], self.grid).present
        order = tf.argsort(tf.cast(~present, tf.int32), stable=True)
        places = tf.gather(tf.argsort(order), tf.maximum(found.segment, 0), batch_dims=1)
        of_kind = np.searchsorted(info.scored_classes, info.thing_classes + info.stuff_classes)
        classes = tf.gather(of_kind.astype(np.int32), found.kinds)
        return PointTargets(
            tf.where(found.segment >= 0, places, -1),
            tf.gather(classes, order, batch_dims=1),
            tf.gather(present, order, batch_dims=1),
            found.overflowed,
        )

    def losses(self, targets: PointTargets, outputs: QueryOutputs) -> dict[str, tf.Tensor]:
        options, terms = self._options, self._config.trainer_options.loss_options
        loss = PointLoss(
            class_weight=terms.class_loss.weight,
            mask_weight=terms.mask_loss.weight,
            dice_weight=terms.dice_loss.weight,
            no_object_weight=options.no_object_weight,
            points=options.num_points,
            uncertain_share=options.importance_sample_ratio,
            oversampling=options.oversample_ratio,
        )
        values = loss(targets, [outputs[:2], *outputs.auxiliary])
        return dict(zip(self.loss_names, values, strict=False))

    def find_overflows(self, targets: PointTargets, outputs: QueryOutputs) -> list[tf.Tensor]:
        crowded = tf.reduce_any(targets.present[:, self._options.num_queries :], axis=1)
        return [targets.overflowed, crowded]

    def follow_schedule(self, progress: tf.Tensor) -> None:
        """Mask annealing. Each block takes a sixth of the run, and the last sixth has no masks."""
        if self._options.use_masked_attention:
            ends = np.linspace(2, 5, self._options.num_query_blocks, dtype=np.float32)
            left = tf.clip_by_value(ends - 6 * progress, 0.0, 1.0)
            self.network.encoder.head.masking.assign(left**_ANNEALING_POWER)

    def settle(self) -> None:
        encoder = self.network.encoder
        encoder.settled_masking = tuple((encoder.head.masking.numpy() >= _MASKED_FROM).tolist())

    def resizing(self, usual: ResizeAndPad) -> ResizeAndPad:
        return PillowResizeAndPad(usual.size, usual.rule, self.grid)

    def postprocess(self, outputs: QueryOutputs, size: Size) -> LabelMaps:
        return self.postprocess_for_photo(outputs, size, size, size)

    def postprocess_for_photo(
        self, outputs: QueryOutputs, frame: Size, used: Size | tf.Tensor, size: Size | tf.Tensor
    ) -> LabelMaps:
        options, limits = self._options, self._config.evaluator_options
        merge = QueryMerger(
            self.info,
            self.grid,
            options.class_threshold,
            options.mask_threshold,
            options.overlap_threshold,
            limits.stuff_area_limit,
            limits.thing_area_limit,
        )
        return merge(outputs.mask_logits, outputs.class_logits, frame, used, size)
