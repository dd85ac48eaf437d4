"""The modes that train, on an Orbit controller whose actions log and save."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import orbit
import tensorflow as tf

from deeplab.config.check import EVAL_SPLIT, TRAIN_SPLIT
from deeplab.errors import ConfigError
from deeplab.weights.checkpoint import CheckpointFile
from trainer import runner_utils
from trainer.distributed.strategy import Devices, check_batch_size
from trainer.jobs import restore
from trainer.jobs.experiment import Experiment
from trainer.jobs.job import Job, without_orbit_log
from trainer.jobs.memory import EVALUATION, TRAINING, explaining_memory
from trainer.jobs.saver import Saver
from trainer.reporting import overview
from trainer.reporting.terminal import Terminal
from trainer.training.launching import steps_per_launch
from trainer.training.loop import Trainer
from trainer.training.step import TrainingStep

_STEPS_BEFORE_PROFILE = 4  # These compile and fill buffers.
_ENCODING_COST = 5  # Of a batch through the smallest transformer, in steps of the default head.


class TrainingJob(Job):
    def __init__(
        self, experiment: Experiment, devices: Devices, terminal: Terminal, profile_steps: int = 0
    ) -> None:
        self._options = options = experiment.config.trainer_options
        batch_size = experiment.config.train_dataset_options.batch_size
        check_batch_size(batch_size, devices.replicas, options.accumulation_steps)
        super().__init__(experiment, devices, terminal)
        self._evaluates, self._profile_steps = EVAL_SPLIT in experiment.sources, profile_steps
        with devices.strategy.scope():
            self._training = TrainingStep(self.model, self._config, self.global_step)
        terminal.say(overview.describe_groups(self._config, self._training.groups))

    def run(self) -> None:
        say, recorder, profile_steps = self._terminal.say, self.recorder, self._profile_steps
        resumed = self._restore_found(lambda: recorder.claim(self._evaluates))
        if not resumed:
            recorder.load_report = restore.initialize(self.model, self._config, say)
            self._training.average.start_from_network()
        first_step, is_complete = self.step, self.step >= self._last_step
        if is_complete and profile_steps:
            raise ConfigError("--profile_steps has no step to record, as training is complete.")
        is_due = self._evaluates and self._is_due(self._config.evaluator_options.eval_interval)
        if is_due and not self._is_scored(on_present_data=is_complete):
            self._evaluate(keep_best=True)
        elif self._evaluates and not is_complete:
            with explaining_memory(EVALUATION):
                self.evaluator.dry_run()
        if is_complete:
            say(f"Training is complete. Raise training_number_of_steps above {self.step} to go on.")
            if new := self._experiment.splits.new_photos:
                say(f"Until then, {new:,} new training photos have not been learnt from.")
            return

        say(f"Training into {self._folder.path}. The first step compiles, and takes longer.")
        if self._encode:
            echo = self._config.train_dataset_options.echo
            say(
                f"The first {echo.steps:,} of every {echo.steps * echo.times:,} steps run the "
                "backbone. The others use what it gave, and are several times faster."
            )
        begin = functools.partial(recorder.begin, resumed, first_step)
        self._controller.train_actions = (
            lambda _: self.step == first_step + 1 and self._on_chief(begin),
            self._log_and_save,
        )
        with (
            self._saver.saving_at_the_end(say),
            self._terminal.progress(
                "Step", self._last_step, work=self._work
            ) as self._controller.trainer.advance,
        ):
            if profile_steps:
                spare_steps = max(self._last_step - first_step - profile_steps, 0)
                self._train_until(first_step + min(_STEPS_BEFORE_PROFILE, spare_steps), first_step)
                with self._profiling():
                    self._train_until(self.step + profile_steps, first_step)
            self._train_until(self._last_step, first_step)
        say(f"Finished at step {self.step}. The run is in {self._folder.path}")

    def _train_until(self, step: int, first_step: int) -> None:
        interval = self._config.evaluator_options.eval_interval
        while self.step < (goal := min(step, self._last_step)):
            pause = _next_multiple(self.step, 1 if self.step == first_step else interval)
            with without_orbit_log(), explaining_memory(TRAINING):
                self._controller.train(min(pause, goal))
            if self._evaluates and self._is_due(interval):
                self._saver.save(spare=True)  # An evaluation may take long, or fail.
                self._evaluate(keep_best=True)

    def _restore(self, file: CheckpointFile) -> None:
        restore.restore_run(file, self.model, self.global_step, self._training, self._terminal.say)

    def _evaluate(self, *, keep_best: bool) -> None:
        with self._training.average.swapped():
            super()._evaluate(keep_best=keep_best)

    @functools.cached_property
    def _saver(self) -> Saver:
        parts = (self.recorder, self._devices.workers, self._stop)
        return Saver(
            self._training, self.global_step, *parts, self._options.save_checkpoints_seconds
        )

    @functools.cached_property
    def _controller(self) -> orbit.Controller:
        """Made once the weights are in place."""
        return orbit.Controller(
            strategy=self._devices.strategy,
            global_step=self.global_step,
            trainer=self._create_trainer(self._training),
            steps_per_loop=self._loop_length,
        )

    def _dataset(self, input_context: tf.distribute.InputContext) -> tf.data.Dataset:
        return runner_utils.create_dataset(
            self._config.train_dataset_options,
            is_training=True,
            only_semantic_annotations=not self.model.is_panoptic,
            source=self._experiment.sources[TRAIN_SPLIT],
            grid=self.model.grid,
            seed=self._options.seed,
            first_step=self.step,
            accumulation_steps=self._training.accumulation_steps,
            steps_per_batch=steps_per_launch(self._training, self._devices.strategy),
            encode=self._encode,
            input_context=input_context,
        )

    @functools.cached_property
    def _encode(self) -> Callable[[tf.Tensor], tf.Tensor] | None:
        """What the input pipeline can take over from the network, to keep with an echoed crop."""
        config, encoder = self._config, self.model.network.encoder
        is_fixed = (
            not self._options.solver_options.backbone_learning_rate_multiplier
            and config.model_options.backbone.drop_path_keep_prob == 1
        )
        is_echoed = config.train_dataset_options.echo.times > 1
        is_plain = self._devices.kind == "CPU" and not any(self.model.inputs(config))
        return encoder.encode if is_fixed and is_echoed and is_plain else None

    def _work(self, step: int) -> float:
        """Up to a step, for the countdown."""
        if not self._encode:
            return step
        echo = self._config.train_dataset_options.echo
        rounds, rest = divmod(step, echo.steps * echo.times)
        return step + _ENCODING_COST * (rounds * echo.steps + min(rest, echo.steps))

    def _create_trainer(self, step: TrainingStep) -> Trainer:
        return Trainer(
            step,
            self._devices.distribute(self._dataset),
            self._devices,
            self.global_step,
            xla=self._xla,
            between_steps=self._saver.between_steps,
            batch_size=self._config.train_dataset_options.batch_size,
            watches_input=not self._encode,
            max_nonfinite_steps=self._options.max_nonfinite_steps,
            say=self._terminal.say,
        )

    def _loop_length(self, step: int) -> int:
        """Ends inner loops on the steps that log or save."""
        options = self._options
        every = (
            options.steps_per_loop,
            options.save_summaries_steps,
            options.save_checkpoints_steps,
        )
        return int(min(_next_multiple(step, interval) for interval in every) - step)

    def _is_due(self, interval: int) -> bool:
        return self.step > 0 and (self.step % interval == 0 or self.step >= self._last_step)

    def _log_and_save(self, _: Any) -> None:
        if self._is_due(self._options.save_summaries_steps):
            self._on_chief(self.recorder.log_training, self._controller.trainer.take_summary())
        if self._is_due(self._options.save_checkpoints_steps):
            self._saver.save()

    def _profiling(self) -> contextlib.AbstractContextManager[Any]:
        if not self._devices.workers.is_chief:
            return contextlib.nullcontext()
        self._terminal.say(f"Recording a profile for TensorBoard in {self._folder.path}/train")
        return tf.profiler.experimental.Profile(f"{self._folder.path}/train")


def _next_multiple(step: int, interval: int) -> int:
    return (step // interval + 1) * interval
