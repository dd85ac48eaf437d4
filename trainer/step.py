"""One training step: targets, network, losses and update, as a single program."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from deeplab.architectures.base import Architecture
from deeplab.architectures.inputs import create_target_options
from deeplab.ops.randomness import derive, seeded
from deeplab.ops.recompute import recomputing
from deeplab.types import Batch
from trainer.optimizers import GroupOptimizer, is_kernel, split_variables

TOTAL_LOSS = "total_loss"
WEIGHT_DECAY_LOSS = "weight_decay_loss"


class StepReport(NamedTuple):
    """The same on every replica."""

    losses: tf.Tensor  # Means over the global batch, in the order of `loss_names`.
    shortfalls: tf.Tensor  # How many images met each of the architecture's `shortfalls`.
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
    """Build it under the strategy's scope, and call it on each replica."""

    def __init__(self, architecture: Architecture, global_step: tf.Variable) -> None:
        self._architecture, self._global_step = architecture, global_step
        config = architecture.config
        self._recompute = config.trainer_options.recompute_gradients
        self.shortfalls = architecture.shortfalls
        self._seed = config.trainer_options.seed
        self._solver = config.trainer_options.solver_options
        self._target_options = create_target_options(config.train_dataset_options)

        self.groups = split_variables(architecture.network, self._solver)
        self.optimizers = []
        for group in self.groups:
            if group.multiplier:
                self.optimizers.append(GroupOptimizer(group, self._solver))
            else:
                for variable in group.variables.values():
                    variable.trainable = False
        self._variables = [v for optimizer in self.optimizers for v in optimizer.variables]
        self._loss_scale = LossScale() if config.trainer_options.precision == "float16" else None

        decay = [WEIGHT_DECAY_LOSS] if self._solver.weight_decay else []
        self.loss_names = [*architecture.loss_names, *decay, TOTAL_LOSS]

    def state(self) -> dict[str, keras.Variable | tf.Variable]:
        """What a checkpoint holds besides the network and the step, by key."""
        state = {key: v for optimizer in self.optimizers for key, v in optimizer.state().items()}
        if self._loss_scale:
            state |= {f"loss_scale/{name}": v for name, v in vars(self._loss_scale).items()}
        return state

    def __call__(self, batch: Batch) -> StepReport:
        replica = tf.distribute.get_replica_context()
        step = self._global_step.read_value()
        seed = derive(derive(tf.constant([self._seed, 1]), step), replica.replica_id_in_sync_group)
        scale = self._loss_scale.scale.read_value() if self._loss_scale else 1.0

        with seeded(seed), tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch([variable.value for variable in self._variables])
            # The scope holds new batch-norm statistics back until the step is known to be sound.
            with (
                keras.StatelessScope(initialize_variables=False) as scope,
                recomputing(self._recompute),
            ):
                losses, shortfalls = self._losses(batch)
            objective = losses[TOTAL_LOSS] * (scale / replica.num_replicas_in_sync)
        gradients = tape.gradient(objective, self._variables, unconnected_gradients="zero")
        gradients = [tf.convert_to_tensor(gradient) for gradient in gradients]
        statistics = [
            (variable, value)
            for variable in self._architecture.network.non_trainable_weights
            if (value := scope.get_current_value(variable)) is not None
        ]

        figures = tf.stack([*(losses[name] for name in self.loss_names), _probe(statistics)])
        if replica.num_replicas_in_sync > 1:
            *gradients, figures, shortfalls = replica.all_reduce(
                "SUM", [*gradients, figures, shortfalls]
            )
            figures /= replica.num_replicas_in_sync
        norm = tf.linalg.global_norm(gradients) / scale
        forward_is_finite = tf.reduce_all(tf.math.is_finite(figures))
        finite = forward_is_finite & tf.math.is_finite(norm)

        def commit() -> None:
            self._update(self._unscale_and_clip(gradients, norm, scale), step)
            for variable, value in statistics:
                variable.assign(value)

        tf.cond(finite, commit, lambda: None)
        for optimizer in self.optimizers:
            optimizer.count_update(finite)
        if self._loss_scale:
            self._loss_scale.adjust(finite | ~forward_is_finite)
        return StepReport(
            figures[:-1], shortfalls[1:], finite, forward_is_finite & ~finite & (scale > 1)
        )

    def _losses(self, batch: Batch) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        architecture = self._architecture
        targets = architecture.targets(batch.label, self._target_options)
        outputs = architecture.forward(batch.image, training=True)
        losses = {k: tf.reduce_mean(v) for k, v in architecture.losses(targets, outputs).items()}
        if self._solver.weight_decay:
            squares = [tf.nn.l2_loss(v) for v in self._variables if is_kernel(v)]
            losses[WEIGHT_DECAY_LOSS] = self._solver.weight_decay * tf.add_n(squares)
        flags = architecture.find_shortfalls(targets, outputs)
        # The leading zero spares the replicas an exchange of nothing.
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

    def _update(self, gradients: list[tf.Tensor], step: tf.Tensor) -> None:
        remaining = iter(gradients)
        for optimizer in self.optimizers:
            optimizer.update([next(remaining) for _ in optimizer.variables], step)


def _probe(statistics: Sequence[tuple[keras.Variable, tf.Tensor]]) -> tf.Tensor:
    """A number that is finite only if all the new statistics are."""
    return tf.add_n([0.0, *(tf.reduce_sum(value) for _, value in statistics)])
