"""Puts a job together, and runs its mode on an Orbit controller.

Every worker runs all of this in step. What touches the run's folder goes through `on_chief`.
"""

import contextlib
import functools
import io
from collections.abc import Iterator
from typing import Any

import orbit
import tensorflow as tf

from deeplab.architectures.catalog import architecture_of
from deeplab.architectures.inputs import create_fit
from deeplab.config.check import EVAL_SPLIT, TRAIN_SPLIT
from deeplab.data.pipeline import data_errors
from deeplab.errors import DamagedError, WeightsError
from deeplab.inference.predictor import Predictor
from deeplab.protos.config_pb2 import ExperimentOptions
from trainer import overview, restore, runner_utils
from trainer.eval_loop import Evaluator
from trainer.experiment import Experiment, require_same_job
from trainer.memory import EVALUATION, TRAINING, explaining_memory
from trainer.recorder import Recorder
from trainer.step import TrainingStep
from trainer.stopping import Stopped, StopRequest
from trainer.strategy import Devices, check_batch_size, choose_devices
from trainer.terminal import Terminal
from trainer.train_loop import Trainer

_STEPS_BEFORE_PROFILE = 3  # These compile and fill buffers.


def run_job(
    config: ExperimentOptions,
    mode: str = "train_and_eval",
    model_dir: str = "runs",
    *,
    num_gpus: int | None = None,
    master: str | None = None,
    profile_steps: int = 0,
) -> None:
    """What `deeplab train` does. Raises a `UserError` for any mistake of the user's."""
    devices = choose_devices(num_gpus, master, Terminal().say)
    Terminal().say(f"Device: {devices}")
    workers, experiments = devices.workers, []

    def prepare() -> Any:
        experiments.append(Experiment.prepare(config, mode, model_dir))
        return experiments[0].fingerprint()

    with workers.watching(), data_errors():
        require_same_job(workers.on_each(prepare))
        Job(experiments[0], devices, Terminal(quiet=not workers.is_chief)).run(mode, profile_steps)


class Job:
    def __init__(self, experiment: Experiment, devices: Devices, terminal: Terminal) -> None:
        self._experiment, self._devices, self._terminal = experiment, devices, terminal
        self._config, self._folder = experiment.config, experiment.folder
        self._options = options = self._config.trainer_options
        self._last_step = options.solver_options.training_number_of_steps
        self._evaluates = EVAL_SPLIT in experiment.sources
        self._xla = options.use_xla if options.HasField("use_xla") else devices.kind != "CPU"
        self._on_chief, self._stop = devices.workers.on_chief, StopRequest()
        self._saved_step = 0
        for note in experiment.notes:
            terminal.say(f"Note: {note}")
        for split, source in experiment.sources.items():
            terminal.say(f"Data: {len(source):,} images in {split}")

        if trains := TRAIN_SPLIT in experiment.sources:
            batch_size = self._config.train_dataset_options.batch_size
            check_batch_size(batch_size, devices.replicas, options.accumulation_steps)
        with devices.strategy.scope():
            self.architecture = architecture_of(self._config)(self._config, experiment.info)
            self.global_step = orbit.utils.create_global_step()
            self._training = TrainingStep(self.architecture, self.global_step) if trains else None
        self._recorder = Recorder(self._folder, self.architecture, self.global_step, terminal)
        terminal.say(overview.describe_model(self.architecture))
        if self._training:
            terminal.say(overview.describe_groups(self._config, self._training.groups))

    @property
    def step(self) -> int:
        return int(self.global_step.numpy())

    def run(self, mode: str, profile_steps: int = 0) -> None:
        with self._recorder:
            if self._training:
                self._train(self._training, profile_steps)
            elif mode == "continuous_eval":
                self._evaluate_continuously()
            else:
                self._evaluate_once()

    def _train(self, training: TrainingStep, profile_steps: int) -> None:
        say, recorder = self._terminal.say, self._recorder
        if resumed := self._on_chief(recorder.claim, self._evaluates):
            self._restore(resumed)
        else:
            recorder.load_report = restore.initialize(self.architecture, say)
            training.average.start_from_network()
        first_step = self._saved_step = self.step
        is_owed = self._evaluates and self._is_due(self._config.evaluator_options.eval_interval)
        if is_owed and not self._on_chief(recorder.journal.has_evaluated, first_step):
            self._evaluate(keep_best=True)
        elif self._evaluates and first_step < self._last_step:
            with explaining_memory(EVALUATION):
                self.controller.evaluator.rehearse()
        if first_step >= self._last_step:
            say(f"Training is complete. Raise training_number_of_steps above {self.step} to go on.")
            return

        say(f"Training into {self._folder.path}. The first step compiles, and takes longer.")
        begin = functools.partial(recorder.begin, resumed, first_step)
        self.controller.train_actions = (
            lambda _: self.step == first_step + 1 and self._on_chief(begin),
            self._log_and_save,
        )
        with (
            self._saving_on_signal(),
            self._terminal.progress("Step", self._last_step) as self.controller.trainer.advance,
        ):
            self._train_until(first_step + 1)
            if profile_steps:
                self._train_until(self.step + _STEPS_BEFORE_PROFILE)
                with self._profiling():
                    self._train_until(self.step + profile_steps)
            self._train_until(self._last_step)
        say(f"Finished at step {self.step}. The run is in {self._folder.path}")

    def _train_until(self, step: int) -> None:
        interval = self._config.evaluator_options.eval_interval
        while self.step < (goal := min(step, self._last_step)):
            with _without_orbit_log(), explaining_memory(TRAINING):
                self.controller.train(min(_next_multiple(self.step, interval), goal))
            if self._evaluates and self._is_due(interval):
                self._evaluate(keep_best=True)

    def _evaluate_once(self) -> None:
        if latest := self._on_chief(self._folder.latest_sound_checkpoint, self._terminal.say):
            self._restore(latest)
        else:
            report = restore.restore_initial_model(self.architecture, self._folder.path)
            self._terminal.say(report)
            self._recorder.load_report = report
        self._evaluate(keep_best=False)

    def _evaluate_continuously(self) -> None:
        say, timeout = self._terminal.say, self._config.evaluator_options.continuous_eval_timeout
        say(f"Watching {self._folder.path} for checkpoints.")
        seen: list[str] = []
        wait = functools.partial(self._folder.wait_for_checkpoint, seen, timeout)
        while prefix := self._on_chief(wait):
            seen.append(prefix)
            try:
                self._restore(prefix)
            except DamagedError:
                say(f"{prefix} was deleted or is damaged. Waiting for the next.")
                continue
            if self._on_chief(self._recorder.journal.has_evaluated, self.step):
                say(f"Step {self.step} has been evaluated before.")
            else:
                self._evaluate(keep_best=True)
            if self.step >= self._last_step:
                return
        if not self.step:
            raise WeightsError(
                f"No sound checkpoint appeared in {self._folder.path} in {timeout} seconds."
            )
        say(f"No new checkpoint for {timeout} seconds; stopping at step {self.step}.")

    def _restore(self, prefix: str) -> None:
        arguments = (self.architecture, self.global_step, self._training, self._terminal.say)
        self._devices.workers.on_each(lambda: restore.restore_run(prefix, *arguments))

    @functools.cached_property
    def controller(self) -> orbit.Controller:
        """Made once the weights are in place. Logging and saving are its actions."""
        return orbit.Controller(
            strategy=self._devices.strategy,
            global_step=self.global_step,
            trainer=self._create_trainer(self._training) if self._training else None,
            evaluator=self._create_evaluator() if self._evaluates else None,
            steps_per_loop=self._loop_length,
        )

    def _create_trainer(self, step: TrainingStep) -> Trainer:
        options = self._config.train_dataset_options

        def dataset(input_context: tf.distribute.InputContext) -> tf.data.Dataset:
            return runner_utils.create_dataset(
                options,
                is_training=True,
                only_semantic_annotations=not self.architecture.is_panoptic,
                source=self._experiment.sources[TRAIN_SPLIT],
                seed=self._options.seed,
                first_step=self.step,
                passes=step.passes,
                input_context=input_context,
            )

        return Trainer(
            step,
            self._devices.distribute(dataset),
            self._devices,
            self.global_step,
            xla=self._xla,
            stop=self._stop,
            batch_size=options.batch_size,
            max_nonfinite_steps=self._options.max_nonfinite_steps,
            say=self._terminal.say,
        )

    def _create_evaluator(self) -> Evaluator:
        options, split = self._config.evaluator_options, self._config.eval_dataset_options
        source = self._experiment.sources[EVAL_SPLIT]
        predictor = Predictor(
            self.architecture,
            create_fit(split),
            scales=options.eval_scales,
            flip=options.add_flipped_images,
            batch_size=min(split.batch_size, len(source)),
            strategy=self._devices.strategy,
            xla=self._xla,
            eager=not options.use_tf_function,
        )
        save_dir = f"{self._folder.path}/vis"
        return Evaluator(predictor, source, save_dir, self._devices.workers, self._stop)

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
            self._on_chief(self._recorder.log_training, self.controller.trainer.take_summary())
        if self._is_due(self._options.save_checkpoints_steps):
            self._save()

    def _save(self) -> None:
        if self._training and self.step != self._saved_step:
            with self._training.average.swapped():
                state = self._training.state() | self._training.average.state()
                self._on_chief(self._recorder.save, state)
            self._saved_step = self.step

    def _evaluate(self, *, keep_best: bool) -> None:
        evaluator = self.controller.evaluator
        with self._training.average.swapped() if self._training else contextlib.nullcontext():
            bar = self._terminal.progress("Evaluating", evaluator.total_images, quiet_start=True)
            with bar as evaluator.advance, _without_orbit_log(), explaining_memory(EVALUATION):
                self.controller.evaluate()
            self._on_chief(self._recorder.log_evaluation, evaluator.tally, keep_best)

    @contextlib.contextmanager
    def _saving_on_signal(self) -> Iterator[None]:
        with self._stop.listening():
            try:
                yield
            except Stopped:
                self._save()
                if self.step:
                    self._terminal.say(f"Saved at step {self.step}. The same command resumes.")
                raise

    def _profiling(self) -> contextlib.AbstractContextManager[Any]:
        if not self._devices.workers.is_chief:
            return contextlib.nullcontext()
        self._terminal.say(f"Recording a profile for TensorBoard in {self._folder.path}/train")
        return tf.profiler.experimental.Profile(f"{self._folder.path}/train")


def _next_multiple(step: int, interval: int) -> int:
    return (step // interval + 1) * interval


def _without_orbit_log() -> contextlib.AbstractContextManager[Any]:
    """Orbit prints a dictionary after every loop; the `Terminal` says the same in fewer words."""
    return contextlib.redirect_stdout(io.StringIO())
