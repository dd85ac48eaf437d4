"""Times the parts of a job on this computer, and writes nothing."""

import contextlib
import copy
import io
import tempfile
import time
from collections.abc import Callable

import tensorflow as tf

from deeplab.methods.starter import Pace
from deeplab.pipeline.batches import data_errors
from deeplab.protos.config_pb2 import ExperimentOptions
from trainer.distributed.strategy import Devices
from trainer.jobs import restore
from trainer.jobs.experiment import Experiment
from trainer.jobs.training import TrainingJob
from trainer.reporting.terminal import Terminal
from trainer.training.launching import Launcher, steps_per_launch

_IMPORT_SECONDS = 5.0
_TRIAL_SECONDS = 4.0  # For each part.


def measure_pace(config: ExperimentOptions) -> Pace:
    start, config = time.monotonic(), copy.deepcopy(config)
    if config.train_dataset_options.HasField("echo"):  # So that every crop is a new one.
        config.train_dataset_options.echo.steps = 1000
    several = len(tf.config.list_physical_devices("GPU")) > 1
    devices = Devices(tf.distribute.MirroredStrategy() if several else tf.distribute.get_strategy())
    with (
        tempfile.TemporaryDirectory() as scratch,
        data_errors(),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        experiment = Experiment(config, "train_and_eval", scratch)
        return _Rehearsal(experiment, devices, Terminal(quiet=True)).pace(start)


class _Rehearsal(TrainingJob):
    def pace(self, start: float) -> Pace:
        restore.initialize(self.model, self._config, self._terminal.say)
        self.evaluator.dry_run()
        strategy, steps = (
            self._devices.strategy,
            steps_per_launch(self._training, self._devices.strategy),
        )
        batches = iter(self._devices.distribute(self._dataset))
        batch, started = next(batches), time.monotonic()
        batch_seconds = _seconds_for(batches.__next__) / steps
        del batches  # It would work ahead, beside what is timed next.
        launcher, resumed = (
            Launcher(self._training, strategy, self.global_step, xla=self._xla),
            time.monotonic(),
        )

        def launch() -> None:
            launcher(lambda: batch, steps).applied.numpy()

        launch()
        return Pace(
            start=_IMPORT_SECONDS + started - start + time.monotonic() - resumed,
            batch=batch_seconds,
            step=_seconds_for(launch) / steps,
            photo=_seconds_for(self.evaluator.dry_run) / self._devices.replicas,
            overlaps=self._devices.kind != "CPU",
        )


def _seconds_for(work: Callable[[], object]) -> float:
    start, count = time.monotonic(), 0
    while count < 3 or time.monotonic() - start < _TRIAL_SECONDS:
        work()
        count += 1
    return (time.monotonic() - start) / count
