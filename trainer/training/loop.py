"""Orbit's inner training loop."""

import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import orbit
import tensorflow as tf

from deeplab.errors import TrainingError
from trainer.distributed.strategy import Devices
from trainer.reporting.terminal import Advance
from trainer.runner_utils import create_loss_metric_dict
from trainer.training.launching import Launcher
from trainer.training.step import TOTAL_LOSS, StepReport, TrainingStep
from trainer.training.throughput import InputWatch, Throughput

# Reading a step's results makes the host wait for the device, so it is not done after each.
_SECONDS_BETWEEN_READS = 0.5


class Trainer(orbit.StandardTrainer):
    """Launches steps from Python, so that progress and faults show however long a loop is."""

    def __init__(
        self,
        step: TrainingStep,
        dataset: Any,
        devices: Devices,
        global_step: tf.Variable,
        *,
        xla: bool,
        between_steps: Callable[[], None],
        batch_size: int,
        max_nonfinite_steps: int,
        say: Callable[[str], None],
        watches_input: bool = True,
    ) -> None:
        options = orbit.StandardTrainerOptions(use_tf_function=False, use_tf_while_loop=False)
        super().__init__(dataset, options)
        self.advance: Advance = lambda done, status="": None
        self._step, self._global_step = step, global_step
        self._workers, self._between_steps, self._say = devices.workers, between_steps, say
        self._launcher = Launcher(step, devices.strategy, global_step, xla=xla)
        self._waiting_steps = 0
        self._batch_size, self._max_nonfinite_steps = batch_size, max_nonfinite_steps
        self._input_watch = InputWatch(say if watches_input else lambda _: None)
        self._means = create_loss_metric_dict(step.loss_names, prefix="train_")
        self._unread: list[StepReport] = []
        self._last_read = self._waited_since_read = 0.0
        self._skipped_in_a_row, self._launches = 0, itertools.count()
        self._advice = dict(step.overflows)  # Each piece is given once.
        self._start_window()

    def train_loop_begin(self) -> None:
        self._last_read = time.monotonic()

    def train_step(self, iterator: Iterator[Any]) -> None:
        if not self._waiting_steps:
            self._between_steps()
        self._waiting_steps += 1
        self._batches = iterator
        if self._waiting_steps == self._launcher.room:
            self._launch()

    def _launch(self) -> None:
        count, self._waiting_steps = self._waiting_steps, 0
        with tf.profiler.experimental.Trace("train", step_num=next(self._launches), _r=1):
            self._unread.append(self._launcher(self._next_batch, count))
        overdue = time.monotonic() - self._last_read >= _SECONDS_BETWEEN_READS
        at_risk = self._skipped_in_a_row or len(self._unread) >= self._max_nonfinite_steps
        if overdue or at_risk or self._workers.count > 1:  # Workers must give up together.
            self._read_reports()

    def train_loop_end(self) -> dict[str, float]:
        if self._waiting_steps:
            self._launch()
        self._read_reports()
        return {}

    def take_summary(self) -> dict[str, float | None]:
        """Means over the steps since the last summary. Skipped steps are only counted."""
        applied = self._throughput.steps > self._skipped
        summary = {m.name: float(m.result()) if applied else None for m in self._means.values()}
        for optimizer in self._step.optimizers:
            prefix = "" if optimizer.group.title == "head" else f"{optimizer.group.title}_"
            summary[f"{prefix}learning_rate"] = float(
                optimizer.learning_rate(self._global_step - 1)
            )
        summary["images_per_second"] = (
            self._throughput.steps * self._batch_size / self._throughput.seconds
        )
        summary["input_wait_share"] = self._throughput.input_wait_share
        summary |= {"skipped_steps": self._skipped, **self._overflows}
        self._start_window()
        return summary

    def _next_batch(self) -> Any:
        start = time.monotonic()
        batch = next(self._batches)
        self._waited_since_read += time.monotonic() - start
        return batch

    def _start_window(self) -> None:
        self._throughput, self._skipped = Throughput(), 0
        self._overflows = dict.fromkeys(self._step.overflows, 0)
        for mean in self._means.values():
            mean.reset_state()

    def _read_reports(self) -> None:
        if not self._unread:
            return
        reports, self._unread = [r for launch in self._unread for r in _unstack(launch)], []
        seconds, self._last_read = time.monotonic() - self._last_read, time.monotonic()
        last_step = int(self._global_step.numpy())
        throughput, self._waited_since_read = (
            Throughput(len(reports), seconds, self._waited_since_read),
            0.0,
        )
        self._throughput.add(throughput)
        for step, report in enumerate(reports, start=last_step - len(reports) + 1):
            self._count_overflows(step, report)
            self._judge(step, report)
        status = f"{len(reports) * self._batch_size / seconds:.1f} images/s"
        if losses := [report.losses for report in reports if report.applied]:
            columns = dict(zip(self._step.loss_names, np.transpose(losses), strict=True))
            for name, values in columns.items():
                self._means[name].update_state(values)
            status = f"loss {columns[TOTAL_LOSS].mean():.3f}  {status}"
        self.advance(last_step, status)
        self._input_watch.add(throughput)

    def _count_overflows(self, step: int, report: StepReport) -> None:
        for name, count in zip(self._step.overflows, report.overflows, strict=True):
            self._overflows[name] += int(count)
            if count and name in self._advice:
                self._say(f"Step {step}: {self._advice.pop(name)} metrics.jsonl counts {name}.")

    def _judge(self, step: int, report: StepReport) -> None:
        self._skipped += int(not report.applied)
        if report.applied:
            self._skipped_in_a_row = 0
        if report.applied or report.rescaled:
            return
        terms = zip(self._step.loss_names[:-1], report.losses, strict=False)
        faults = [f"{name} is {value}" for name, value in terms if not np.isfinite(value)]
        cause = ", ".join(faults) or "a gradient or a batch-norm statistic is not finite"
        self._say(f"Step {step} was skipped, and changed no weight: {cause}.")
        self._skipped_in_a_row += 1
        if self._skipped_in_a_row >= self._max_nonfinite_steps:
            raise TrainingError(
                f"Stopped at step {step}, after {self._skipped_in_a_row} steps in a row that were "
                f"not finite: {cause}. Lower base_learning_rate, add warmup_steps, or set "
                "use_gradient_clipping. If it then fails at once, the weights are too large: "
                "delete the last checkpoint to go back further."
            )


def _unstack(launch: StepReport) -> list[StepReport]:
    fields = [np.asarray(values) for values in launch]
    return list(map(StepReport, *fields)) if launch.applied.shape.rank else [StepReport(*fields)]
