"""Box-DeepLab, this project's default: each pixel gives its class and the box of its object.

Objects are the connected regions of their class, which a few hundred steps teach. Boxes take
longer, so they only split and join regions where the network is sure of them.
"""

import dataclasses
import math

import keras
import tensorflow as tf

from deeplab.config.check import EVAL_SPLIT, TRAIN_SPLIT
from deeplab.config.validator import ConfigValidator
from deeplab.decoders.top_down import TopDownDecoder
from deeplab.layers.base import Role
from deeplab.layers.conv import Conv
from deeplab.losses.boxes import box_losses
from deeplab.methods.base import Network
from deeplab.methods.shared import builders, checks
from deeplab.methods.shared.dense import PixelMethod
from deeplab.methods.starter import Budget, Plan, Recipe, StarterData
from deeplab.pipeline.targets import BoxTargets, Instances, TargetOptions, box_targets
from deeplab.postprocess.boxes import BoxGrouping
from deeplab.postprocess.voting import Voting
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.types import DenseOutputs, LabelMaps, Size

_LOSSES = ("semantic_loss", "dice_loss", "box_loss", "quality_loss")
_FIRST_SIDE = 32  # Of the boxes of an untrained network, in pixels.


class BoxDeepLabNetwork(Network):
    def __init__(self, config: ExperimentOptions) -> None:
        super().__init__()
        options, norm = config.model_options.box_deeplab, builders.create_norm(config)
        self.encoder = builders.create_backbone(config)
        self.decoder = TopDownDecoder(options.channels, norm, options.dropout_rate)
        small = keras.initializers.TruncatedNormal(stddev=0.01)
        self.classify, self.locate = (
            Conv(channels, name=name, bias=True, initializer=small, dtype="float32")
            for name, channels in {
                "semantic_last_layer": options.num_classes,
                "box_last_layer": 5,
            }.items()
        )
        self.classify.role, self.locate.role = Role.PIXEL_CLASSES, Role.INSTANCES

    def call(self, images: tf.Tensor, zoom: float = 1.0, training: bool = False) -> DenseOutputs:
        features = self.decoder(self.encoder(images))
        located, log_side = self.locate(features), math.log(_FIRST_SIDE / zoom)
        box_map = located[..., :4] + [0, 0, log_side, log_side]
        return DenseOutputs(self.classify(features), box_map=box_map, box_quality=located[..., 4])


class BoxDeepLab(PixelMethod[BoxTargets]):
    name, title = "box_deeplab", "Box-DeepLab"
    class_count_field = "box_deeplab.num_classes"
    starter_backbones = ("dinov2_small", "dinov2_base")

    @classmethod
    def check(cls, validator: ConfigValidator, *, training: bool) -> None:
        model, reason = validator["model_options"], f"in {cls.title}"
        checks.check_backbone(backbone := model["backbone"])
        backbone.require(
            backbone.options.output_stride == 32, "output_stride", f"must be 32 {reason}."
        )
        model.reject_if_set(reason, "decoder")
        losses = validator["trainer_options"]["loss_options"]
        checks.check_losses(losses, _LOSSES, cls.title, required=training)
        for name in _LOSSES:
            losses[name].reject_if_set(reason, "top_k_percent")
        for name in _LOSSES[1:]:
            losses[name].reject_if_set(reason, "name")
        validator["evaluator_options"].reject_if_set(
            reason, *checks.CENTER_FIELDS, *checks.TRANSFORMER_FIELDS
        )
        for split in (TRAIN_SPLIT, EVAL_SPLIT):
            validator[split].reject_if_set(reason, *checks.INSTANCE_TARGET_FIELDS)

    @classmethod
    def recipe(cls, data: StarterData, budget: Budget) -> Recipe:
        most_objects = max(1000, 100 * math.ceil(2 * data.survey.most_things / 100))
        model = f"""{budget.backbone_options}
{cls.name} {{
  channels: {32 if budget.is_small else 64}
  dropout_rate: 0.15
  # In one image.
  max_objects: {most_objects}
  # Lower it if objects that touch are merged; raise it if single ones are cut up.
  seed_quality: {max(0.72 - 0.5 * data.survey.touching_share, 0.45):.2f}
}}"""
        return Recipe(
            Plan.fit(data.survey, dataclasses.replace(budget, may_tile=True)),
            model,
            losses='semantic_loss { name: "softmax_cross_entropy" }\n'
            "dice_loss { weight: 3 }\nbox_loss { weight: 1 }\nquality_loss { weight: 1 }",
            solver='optimizer: "adamw"\nadamw_weight_decay: 0.05\nema_decay: 0.995\n'
            f"base_learning_rate: {budget.learning_rate}\n{budget.backbone_solver_options}",
            scales=(0.8, 1.3),
            targets="",
            evaluator="# Learns from the validation photos which segments of each class to drop.\n"
            "fit_thresholds: true",
        )

    @property
    def is_panoptic(self) -> bool:
        return True

    def create_network(self) -> Network:
        return BoxDeepLabNetwork(self._config)

    def forward(
        self, images: tf.Tensor, *, training: bool = False, zoom: float = 1.0
    ) -> DenseOutputs:
        if training:  # The losses resize only the pixels that they look at.
            return self.network(self.normalize(images), training=True)
        return super().forward(images, zoom=zoom)

    def targets(self, labels: tf.Tensor, options: TargetOptions) -> BoxTargets:
        return box_targets(Instances(labels, self.info))

    def losses(self, targets: BoxTargets, outputs: DenseOutputs) -> dict[str, tf.Tensor]:
        options, terms = (
            self._config.trainer_options.loss_options,
            box_losses(targets, outputs, self.grid),
        )
        return {name: getattr(options, name).weight * terms[name] for name in self.loss_names}

    def postprocess(self, outputs: DenseOutputs, size: Size) -> LabelMaps:
        limits = self._config.evaluator_options
        voting = Voting(self.info, limits.stuff_area_limit, limits.thing_area_limit)
        options = self._config.model_options.box_deeplab
        return BoxGrouping(voting, options.seed_quality, options.max_objects)(outputs)

    def pixel_outputs(self, outputs: DenseOutputs, used: Size, size: Size) -> dict[str, tf.Tensor]:
        return super().pixel_outputs(DenseOutputs(outputs.semantic_logits), used, size)
