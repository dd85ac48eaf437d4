"""Traces the training step, and hands it to the devices."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from deeplab.inference.chain import map_present
from deeplab.ops.replicas import BoundFunction, local_replicas, on_replicas
from deeplab.ops.xla import start_xla
from deeplab.types import Batch
from trainer.training.step import StepReport, TrainingStep

# A launch passes every variable of every replica through TensorFlow's runtime, which on eight
# devices takes longer than they can wait. So several steps share one.
_MOST_STEPS_PER_LAUNCH = 8
_MOST_PIXELS_PER_LAUNCH = 40_000_000  # For each device: about 280 MB of photos and labels.

NextBatch = Callable[[], Any]


def steps_per_launch(step: TrainingStep, strategy: tf.distribute.Strategy) -> int:
    if local_replicas(strategy) == 1 or step.accumulation_steps > 1:
        return 1
    affordable = _MOST_PIXELS_PER_LAUNCH * strategy.num_replicas_in_sync // step.pixels
    return max(min(affordable, _MOST_STEPS_PER_LAUNCH), 1)


class Launcher:
    """Takes steps, and counts them in `global_step`. Each batch holds `steps_per_launch` steps'."""

    def __init__(
        self,
        step: TrainingStep,
        strategy: tf.distribute.Strategy,
        global_step: tf.Variable,
        *,
        xla: bool,
    ) -> None:
        if xla:
            start_xla()
        self._step, self._strategy, self._global_step = step, strategy, global_step
        self._size, self._used, self._batch = steps_per_launch(step, strategy), 0, None
        self._one_of_batch, *parts = (
            on_replicas(function, strategy, xla=xla)
            for function in (self._step_at, step.__call__, step.compute_gradients, _add, step.apply)
        )
        self._whole, self._examine, self._add, self._apply = map(BoundFunction, parts)
        self._loop, self._count = (
            BoundFunction(tf.function(function, autograph=False))
            for function in (self._take_steps, self._count_step)
        )

    @property
    def room(self) -> int:
        """The most steps that the next launch can take."""
        return self._size - self._used

    def __call__(self, next_batch: NextBatch, count: int = 1) -> StepReport:
        """The report's fields may have a first axis of steps. It does not wait for the devices."""
        if self._size > 1:
            self._batch = self._batch if self._used else next_batch()
            start, self._used = self._used, (self._used + count) % self._size
            return self._loop(self._batch, tf.constant(start), tf.constant(start + count))
        if self._step.accumulation_steps == 1:
            reports = self._whole(next_batch())
        else:
            total = self._examine(next_batch(), tf.constant(0))
            for number in range(1, self._step.accumulation_steps):
                total = self._add(total, self._examine(next_batch(), tf.constant(number)))
            reports = self._apply(total)
        self._count()
        return self._strategy.experimental_local_results(reports)[0]

    def _take_steps(self, batch: Any, start: tf.Tensor, stop: tf.Tensor) -> StepReport:
        def take(number: tf.Tensor) -> StepReport:
            reports = self._one_of_batch(batch, number)
            self._count_step()
            return self._strategy.experimental_local_results(reports)[0]

        types = StepReport(tf.float32, tf.float32, tf.bool, tf.bool)
        take = tf.autograph.experimental.do_not_convert(take)
        return tf.map_fn(
            take, tf.range(start, stop), fn_output_signature=types, parallel_iterations=1
        )

    def _step_at(self, batch: Batch, number: tf.Tensor) -> StepReport:
        def pick(values: tf.Tensor) -> tf.Tensor:
            return tf.gather(tf.reshape(values, [self._size, -1, *values.shape[1:]]), number)

        return self._step(map_present(pick, batch))

    def _count_step(self) -> None:
        self._global_step.assign_add(1)


def _add(first: Any, second: Any) -> Any:
    return tf.nest.map_structure(tf.add, first, second)
