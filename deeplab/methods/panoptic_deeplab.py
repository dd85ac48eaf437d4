"""Panoptic-DeepLab (arXiv:1911.10194): classes, instance centres, and offsets to the centres."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from deeplab.backbones.base import Features
from deeplab.config.check import EVAL_SPLIT, TRAIN_SPLIT
from deeplab.config.validator import ConfigValidator
from deeplab.datasets.info import DatasetInfo
from deeplab.decoders.dense import Decoder
from deeplab.layers.base import Role
from deeplab.methods.base import Network
from deeplab.methods.shared import builders, checks
from deeplab.methods.shared.dense import DenseMethod, DenseTargets, check_semantic_only
from deeplab.methods.starter import Budget, Plan, Recipe, StarterData
from deeplab.pipeline.options import create_target_options
from deeplab.pipeline.targets import Instances, TargetOptions, center_targets, semantic_targets
from deeplab.postprocess.centers import CenterGrouping
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.protos.model_pb2 import ModelOptions
from deeplab.types import VECTOR_OUTPUTS, DenseOutputs, LabelMaps, Size
from deeplab.visualize.fields import draw_heatmap, draw_offsets

CENTER_HEAD = builders.HeadName.of("instance_center", Role.INSTANCES)
OFFSET_HEAD = builders.HeadName.of("instance_regression", Role.INSTANCES)

Options = ModelOptions.PanopticDeeplabOptions | ModelOptions.MotionDeepLabOptions


class PanopticDeepLabNetwork(Network):
    """`options` is the message of Panoptic-DeepLab, or of a video method that extends it."""

    def __init__(self, config: ExperimentOptions, options: Options) -> None:
        super().__init__()
        self.encoder = builders.create_backbone(config)
        self.semantic_decoder = builders.create_decoder(
            config, config.model_options.decoder, options.low_level, "semantic_decoder"
        )
        self.semantic_head = builders.create_head(
            config, options.semantic_head, builders.SEMANTIC_HEAD
        )
        self.instance_decoder = None
        if (instance := options.instance).enable:
            self.instance_decoder = create_instance_decoder(config, options, "instance_decoder")
            self.center_head = builders.create_head(config, instance.center_head, CENTER_HEAD)
            self.offset_head = builders.create_head(config, instance.regression_head, OFFSET_HEAD)

    def call(self, images: tf.Tensor, zoom: float = 1.0, training: bool = False) -> DenseOutputs:
        return self.decode(self.encoder(images), zoom)[0]

    def decode(self, features: Features, zoom: float) -> tuple[DenseOutputs, tf.Tensor, tf.Tensor]:
        """The outputs, and the semantic and instance decoders' features for further heads."""
        semantic = self.semantic_decoder(features, zoom=zoom)
        logits = self.semantic_head(semantic)
        if not self.instance_decoder:
            return DenseOutputs(logits), semantic, None
        instance = self.instance_decoder(features, zoom=zoom)
        heatmap, offsets = self.center_head(instance)[..., 0], self.offset_head(instance)
        return DenseOutputs(logits, heatmap, offsets), semantic, instance


def create_instance_decoder(config: ExperimentOptions, options: Options, name: str) -> Decoder:
    instance, decoder = options.instance, config.model_options.decoder
    if instance.HasField("instance_decoder_override"):
        decoder = instance.instance_decoder_override
    return builders.create_decoder(
        config, decoder, instance.low_level_override or options.low_level, name
    )


class PanopticDeepLab(DenseMethod):
    name, title = "panoptic_deeplab", "Panoptic-DeepLab"
    class_count_field = "panoptic_deeplab.semantic_head.output_channels"

    @classmethod
    def check(cls, validator: ConfigValidator, *, training: bool) -> None:
        method, reason = validator["model_options"]["panoptic_deeplab"], f"in {cls.title}"
        method.reject_if_set(reason, "depth_head")
        method["instance"].reject_if_set(reason, "next_regression_head")
        cls.check_branches(validator, method, training=training)

    @classmethod
    def check_branches(
        cls,
        validator: ConfigValidator,
        method: ConfigValidator,
        *,
        training: bool,
        more_losses: Sequence[str] = (),
    ) -> None:
        model, instance, reason = validator["model_options"], method["instance"], f"in {cls.title}"
        strides = checks.check_backbone(model["backbone"])
        checks.check_decoder(model["decoder"], method.each("low_level"), strides)
        checks.check_head(method["semantic_head"])
        if not instance.options.enable:
            check_semantic_only(validator, training=training)
            return
        own_decoder = instance.options.HasField("instance_decoder_override")
        checks.check_decoder(
            instance["instance_decoder_override"] if own_decoder else model["decoder"],
            instance.each("low_level_override") or method.each("low_level"),
            strides,
        )
        checks.check_head(instance["center_head"], channels=1)
        checks.check_head(instance["regression_head"], channels=2)
        terms = ("semantic_loss", "center_loss", "regression_loss", *more_losses)
        losses = validator["trainer_options"]["loss_options"]
        checks.check_losses(losses, terms, cls.title, required=training)
        validator["evaluator_options"].reject_if_set(reason, *checks.TRANSFORMER_FIELDS)
        for split in (TRAIN_SPLIT, EVAL_SPLIT):
            validator[split].reject_if_set(reason, "thing_id_mask_annotations", "max_thing_id")

    @classmethod
    def recipe(cls, data: StarterData, budget: Budget) -> Recipe:
        return cls.recipe_with(data, budget)

    @classmethod
    def recipe_with(
        cls,
        data: StarterData,
        budget: Budget,
        heads: str = "",
        instance_heads: str = "",
        losses: str = "",
    ) -> Recipe:
        """Each of the texts, which video methods add, starts a line."""
        plan, width = Plan.fit(data.survey, budget), budget.width
        classes = data.training.info.num_classes
        model = f"""{budget.backbone_options}
decoder {{
  feature_key: "res5"
  aspp_channels: {width}
  decoder_channels: {width}
  atrous_rates: [1, 2, 4]
}}
{cls.name} {{
  low_level {{ feature_key: "res4" channels_project: 64 }}
  low_level {{ feature_key: "res3" channels_project: 48 }}
  low_level {{ feature_key: "res2" channels_project: 32 }}
  semantic_head {{ head_channels: {width} output_channels: {classes} }}{heads}
  instance {{
    instance_decoder_override {{
      feature_key: "res5"
      aspp_channels: {width}
      decoder_channels: {width * 3 // 4}
      aspp_use_only_1x1_proj_conv: true
    }}
    center_head {{ head_channels: 32 output_channels: 1 }}
    regression_head {{ head_channels: 32 output_channels: 2 }}{instance_heads}
  }}
}}"""
        return Recipe(
            plan,
            model,
            losses="# Only the harder half of the pixels counts. It helps small and rare classes.\n"
            'semantic_loss { name: "softmax_cross_entropy" top_k_percent: 0.5 }\n'
            'center_loss { name: "mse" weight: 50 }\n'
            'regression_loss { name: "l1" weight: 0.05 }' + losses,
            solver=f"base_learning_rate: {budget.learning_rate}\n{budget.backbone_solver_options}",
            scales=(0.7, 1.3),
            targets="# The width of the Gaussian that marks an object's centre.\n"
            f"sigma: {round(min(max(plan.object_side / 6, 3), 8))}",
            evaluator="# Of the centres in a window of this side, only the strongest is kept.\n"
            f"nms_kernel: {2 * round(min(max(plan.object_side / 4, 3), 20)) + 1}",
        )

    @property
    def _options(self) -> Options:
        return getattr(self._config.model_options, self.name)

    @property
    def is_panoptic(self) -> bool:
        return self._options.instance.enable

    @property
    def grouping(self) -> CenterGrouping:
        options = self._config.evaluator_options
        return CenterGrouping(
            self.info,
            center_threshold=options.center_score_threshold,
            nms_window=options.nms_kernel,
            max_centers=options.keep_k_centers,
            stuff_area_limit=options.stuff_area_limit,
            thing_area_limit=options.thing_area_limit,
        )

    def create_network(self) -> Network:
        return PanopticDeepLabNetwork(self._config, self._options)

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
            if name in VECTOR_OUTPUTS and values is not None
        }
        return {"center_prediction": draw_heatmap(np.asarray(outputs.center_heatmap)), **offsets}

    @classmethod
    def target_pictures(
        cls, config: ExperimentOptions, label: tf.Tensor, info: DatasetInfo
    ) -> Mapping[str, np.ndarray]:
        if not config.trainer_options.loss_options.HasField("center_loss"):
            return {}
        options = create_target_options(config.train_dataset_options)
        heatmap, _, offsets, weight = (
            t[0].numpy() for t in center_targets(Instances(label[None], info), options)
        )
        return {
            "Centres": draw_heatmap(heatmap),
            "Offsets to centres": draw_offsets(offsets, weight > 0),
        }
