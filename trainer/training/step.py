"""One training step: targets, network, losses and update."""

import math
from typing import NamedTuple

import keras
import tensorflow as tf

from deeplab.backbones.dino import given_tokens
from deeplab.layers.norm import BatchNorm
from deeplab.methods.base import Method
from deeplab.ops.randomness import derive, seeded
from deeplab.ops.recompute import recomputing
from deeplab.pipeline.options import create_target_options
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.types import AnyBatch, EncodedBatch
from trainer.training.average import WeightAverage
from trainer.training.optimizers import GroupOptimizer, is_kernel

TOTAL_LOSS = "total_loss"
WEIGHT_DECAY_LOSS = "weight_decay_loss"


class MicroBatchResult(NamedTuple):
    """Of one replica's part of one micro-batch. Added over all of those, they are means."""

    gradients: list[tf.Tensor]  # Times the loss scale.
    statistics: list[tf.Tensor]  # The batch norms' next moving means and variances.
    losses: tf.Tensor  # In the order of `loss_names`.
    overflows: tf.Tensor  # Counts, after a zero: replicas cannot sum an empty tensor.


class StepReport(NamedTuple):
    """The same on every replica."""

    losses: tf.Tensor  # Means over the global batch, in the order of `loss_names`.
    overflows: tf.Tensor  # How many images met each of the model's `overflows`.
    applied: tf.Tensor  # False if the step was skipped.
    rescaled: tf.Tensor  # Whether it was skipped only to find a loss scale that fits float16.


class LossScale:
    """Keeps float16 gradients in range: halved on overflow, doubled after a calm stretch."""

    _CALM_STEPS = 2000

    def __init__(self) -> None:
        self.scale = tf.Variable(2.0**15, trainable=False)
        self.calm_steps = tf.Variable(0, dtype=tf.int64, trainable=False)

    def adjust(self, finite: tf.Tensor) -> None:
        calm_steps = tf.where(finite, self.calm_steps + 1, 0)
        factor = tf.where(finite, tf.where(calm_steps == self._CALM_STEPS, 2.0, 1.0), 0.5)
        self.scale.assign(tf.maximum(self.scale * factor, 1.0))
        self.calm_steps.assign(calm_steps % self._CALM_STEPS)


class TrainingStep:
    """Build it under the strategy's scope, and call it on each replica.

    With `accumulation_steps`, `compute_gradients` for each micro-batch and `apply` their sum.
    """

    def __init__(self, model: Method, config: ExperimentOptions, global_step: tf.Variable) -> None:
        self._model, self._global_step = model, global_step
        self._options = options = config.trainer_options
        self._solver = solver = options.solver_options
        split = config.train_dataset_options
        self._target_options = create_target_options(split)
        self.pixels = split.batch_size * math.prod(split.crop_size)  # Of a whole batch.
        self.accumulation_steps, self.overflows = options.accumulation_steps, model.overflows
        decay = [WEIGHT_DECAY_LOSS] if solver.weight_decay else []
        self.loss_names = [*model.loss_names, *decay, TOTAL_LOSS]

        self.groups = model.parameter_groups(solver.backbone_learning_rate_multiplier)
        self.optimizers = [GroupOptimizer(g, solver) for g in self.groups if g.multiplier]
        self._variables = [v for optimizer in self.optimizers for v in optimizer.variables]
        self._statistics = self._freeze()
        self._loss_scale = LossScale() if options.precision == "float16" else None
        changing = set(map(id, [*self._variables, *self._statistics]))
        averaged = {k: v for k, v in model.network.variables_by_key().items() if id(v) in changing}
        self.average = WeightAverage(averaged, solver.ema_decay)

    def state(self) -> dict[str, keras.Variable | tf.Variable]:
        """What the optimizers and the loss scale keep in a checkpoint, by key."""
        state = {key: v for optimizer in self.optimizers for key, v in optimizer.state().items()}
        if self._loss_scale:
            state |= {f"loss_scale/{name}": v for name, v in vars(self._loss_scale).items()}
        return state

    def __call__(self, batch: AnyBatch) -> StepReport:
        return self.apply(self.compute_gradients(batch, 0))

    def compute_gradients(self, batch: AnyBatch, number: tf.Tensor | int) -> MicroBatchResult:
        """Changes nothing. `number` counts the passes of this step from 0."""
        replica = tf.distribute.get_replica_context()
        share = 1 / (replica.num_replicas_in_sync * self.accumulation_steps)
        part = number * replica.num_replicas_in_sync + replica.replica_id_in_sync_group
        seed = derive(tf.constant([self._options.seed, 1]), self._global_step.read_value())

        with seeded(seed, part * batch.image.shape[0]):
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch([variable.value for variable in self._variables])
                # The scope holds new statistics back until the step is known to be sound.
                with (
                    keras.StatelessScope(initialize_variables=False) as scope,
                    recomputing(self._options.recompute_gradients),
                ):
                    losses, overflows = self._losses(batch)
                objective = losses[TOTAL_LOSS] * (self._scale() * share)
            gradients = tape.gradient(objective, self._variables, unconnected_gradients="zero")
        statistics = [scope.get_current_value(variable) for variable in self._statistics]
        return MicroBatchResult(
            [tf.convert_to_tensor(gradient) for gradient in gradients],
            statistics if share == 1 else [values * share for values in statistics],
            tf.stack([losses[name] for name in self.loss_names]) * share,
            overflows,
        )

    def apply(self, own: MicroBatchResult) -> StepReport:
        """Sums over the replicas, and updates the weights if all is finite."""
        replica = tf.distribute.get_replica_context()
        total = replica.all_reduce("SUM", own) if replica.num_replicas_in_sync > 1 else own
        step, scale = self._global_step.read_value(), self._scale()
        norm = tf.linalg.global_norm(total.gradients) / scale
        sums = [tf.reduce_sum(values) for values in (total.losses, *total.statistics)]
        forward_is_finite = tf.math.is_finite(tf.add_n(sums))
        finite = forward_is_finite & tf.math.is_finite(norm)

        def commit() -> None:
            gradients = iter(self._unscale_and_clip(total.gradients, norm, scale))
            for optimizer in self.optimizers:
                optimizer.update([next(gradients) for _ in optimizer.variables], step)
            for variable, values in zip(self._statistics, total.statistics, strict=True):
                variable.assign(values)
            self.average.update(step)
            steps = self._solver.training_number_of_steps
            self._model.follow_schedule(tf.cast(step + 1, tf.float32) / steps)

        tf.cond(finite, commit, lambda: None)
        for optimizer in self.optimizers:
            optimizer.count_update(finite)
        if self._loss_scale:
            self._loss_scale.adjust(finite | ~forward_is_finite)
        rescaled = forward_is_finite & ~finite & (scale > 1)
        return StepReport(total.losses, total.overflows[1:], finite, rescaled)

    def _freeze(self) -> list[keras.Variable]:
        """Fixes what the config holds fixed, and returns the statistics that are left to learn."""
        backbone, wanted = self.groups[1], self._solver.frozen_batchnorm
        for variable in backbone.variables.values():
            variable.trainable = bool(backbone.multiplier)
        statistics = []
        for key, layer in self._model.network.walk():
            if isinstance(layer, BatchNorm) and layer.built:
                layer.frozen = wanted == "all" or (
                    f"{key}/gamma" in backbone.variables
                    and (wanted == "backbone" or not backbone.multiplier)
                )
                statistics += [] if layer.frozen else [layer.moving_mean, layer.moving_variance]
        return statistics

    def _scale(self) -> tf.Tensor | float:
        return self._loss_scale.scale.read_value() if self._loss_scale else 1.0

    def _losses(self, batch: AnyBatch) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        model = self._model
        images, targets = model.input_and_targets(batch, self._target_options)
        with given_tokens(batch.tokens if isinstance(batch, EncodedBatch) else None):
            outputs = model.forward(images, training=True)
        losses = {k: tf.reduce_mean(v) for k, v in model.losses(targets, outputs).items()}
        if self._solver.weight_decay:
            squares = [tf.nn.l2_loss(v) for v in self._variables if is_kernel(v)]
            losses[WEIGHT_DECAY_LOSS] = self._solver.weight_decay * tf.add_n(squares)
        flags = model.find_overflows(targets, outputs)
        counts = tf.stack([0.0, *(tf.reduce_sum(tf.cast(flag, tf.float32)) for flag in flags)])
        return {**losses, TOTAL_LOSS: tf.add_n(list(losses.values()))}, counts

    def _unscale_and_clip(
        self, gradients: list[tf.Tensor], norm: tf.Tensor, scale: tf.Tensor | float
    ) -> list[tf.Tensor]:
        if not (self._loss_scale or self._solver.use_gradient_clipping):
            return gradients
        factor = 1 / scale
        if self._solver.use_gradient_clipping:
            factor /= tf.maximum(norm / self._solver.clip_gradient_norm, 1.0)
        return [gradient * factor for gradient in gradients]
