"""Puts a job together, and runs its mode on an Orbit controller.

Every worker runs all of this in step. What touches the run's folder goes through `on_chief`.
"""

import contextlib
import functools
import io
from collections.abc import Callable
from typing import Any

import orbit
import tensorflow as tf

from deeplab.architectures.catalog import architecture_of
from deeplab.architectures.inputs import create_fit
from deeplab.config.check import EVAL_SPLIT, TRAIN_SPLIT
from deeplab.data.pipeline import data_errors
from deeplab.errors import ConfigError, DamagedError, WeightsError
from deeplab.inference.predictor import Predictor
from deeplab.io.index import Entries, FileIndex
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.weights.checkpoint import CheckpointFile
from deeplab.weights.load import load_weights
from trainer import overview, restore, runner_utils
from trainer.distributed.strategy import Devices, check_batch_size, choose_devices
from trainer.distributed.workers import Workers
from trainer.eval_loop import Evaluator
from trainer.experiment import Experiment, require_same_job
from trainer.launching import steps_per_launch
from trainer.memory import EVALUATION, TRAINING, explaining_memory
from trainer.recorder import Recorder
from trainer.saver import Saver
from trainer.scoring import Tally
from trainer.step import TrainingStep
from trainer.stopping import StopRequest
from trainer.terminal import Terminal
from trainer.train_loop import Trainer

_STEPS_BEFORE_PROFILE = 4  # These compile and fill buffers.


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
    workers = devices.workers
    with workers.watching(), data_errors():
        experiment = _prepare(workers, functools.partial(Experiment, config, mode, model_dir))
        Job(experiment, devices, Terminal(quiet=not workers.is_chief)).run(mode, profile_steps)


def _prepare(workers: Workers, prepare: Callable[[FileIndex | None], Experiment]) -> Experiment:
    """The chief goes first, so that only one worker has to index the data."""
    own: list[Experiment] = []

    def on_chief() -> Entries:
        own.append(prepare(None))
        return own[0].index.kept

    def on_each() -> dict[str, str]:
        own[:] = own or [prepare(FileIndex(entries, is_current=True))]
        return own[0].fingerprint()

    entries = workers.on_chief(on_chief)
    require_same_job(workers.on_each(on_each))
    return own[0]


class Job:
    def __init__(self, experiment: Experiment, devices: Devices, terminal: Terminal) -> None:
        self._experiment, self._devices, self._terminal = experiment, devices, terminal
        self._config, self._folder = experiment.config, experiment.folder
        self._options = options = self._config.trainer_options
        self._last_step = options.solver_options.training_number_of_steps
        self._evaluates = EVAL_SPLIT in experiment.sources
        self._xla = options.use_xla if options.HasField("use_xla") else devices.kind != "CPU"
        self._on_chief, self._stop = devices.workers.on_chief, StopRequest()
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
        self._recorder = Recorder(experiment, self.architecture, self.global_step, terminal)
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
        resumed = self._restore_found(lambda: recorder.claim(self._evaluates))
        if not resumed:
            recorder.load_report = restore.initialize(self.architecture, say)
            training.average.start_from_network()
        first_step, is_complete = self.step, self.step >= self._last_step
        if is_complete and profile_steps:
            raise ConfigError("--profile_steps has no step to record, as training is complete.")
        is_due = self._evaluates and self._is_due(self._config.evaluator_options.eval_interval)
        if is_due and not self._is_scored(on_present_data=is_complete):
            self._evaluate(keep_best=True)
        elif self._evaluates and not is_complete:
            with explaining_memory(EVALUATION):
                self.controller.evaluator.rehearse()
        if is_complete:
            say(f"Training is complete. Raise training_number_of_steps above {self.step} to go on.")
            if new := self._experiment.splits.new_photos:
                say(f"Until then, {new:,} new training photos have not been learnt from.")
            return

        say(f"Training into {self._folder.path}. The first step compiles, and takes longer.")
        begin = functools.partial(recorder.begin, resumed, first_step)
        self.controller.train_actions = (
            lambda _: self.step == first_step + 1 and self._on_chief(begin),
            self._log_and_save,
        )
        with (
            self._saver.saving_at_the_end(say),
            self._terminal.progress("Step", self._last_step) as self.controller.trainer.advance,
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
            with _without_orbit_log(), explaining_memory(TRAINING):
                self.controller.train(min(pause, goal))
            if self._evaluates and self._is_due(interval):
                self._saver.save(spare=True)  # An evaluation may take long, or fail.
                self._evaluate(keep_best=True)

    def _evaluate_once(self) -> None:
        if not self._restore_found(
            lambda: self._folder.latest_sound_checkpoint(self._terminal.say)
        ):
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
                self._restore_found(functools.partial(CheckpointFile, prefix))
            except DamagedError:
                say(f"{prefix} was deleted or is damaged. Waiting for the next.")
                continue
            self._follow_the_trainer()
            if self._is_scored(on_present_data=True):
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

    def _follow_the_trainer(self) -> None:
        """It may have started since, or started again, with photos that were to be scored."""
        experiment = self._experiment
        before = experiment.splits.chosen[EVAL_SPLIT].ids, experiment.scores_path
        self._devices.workers.on_each(experiment.choose_examples)
        if before != (experiment.splits.chosen[EVAL_SPLIT].ids, experiment.scores_path):
            vars(self).pop("controller", None)
            for note in experiment.splits.notes:
                self._terminal.say(f"Note: {note}")

    def _restore_found(self, find: Callable[[], CheckpointFile | None]) -> str | None:
        """Every worker restores the checkpoint that the chief finds, and reads it only once."""
        found: list[CheckpointFile] = []

        def on_chief() -> str | None:
            found.extend(filter(None, [find()]))
            return found[0].path if found else None

        if prefix := self._on_chief(on_chief):
            arguments = (self.architecture, self.global_step, self._training, self._terminal.say)
            self._devices.workers.on_each(
                lambda: restore.restore_run(
                    found[0] if found else CheckpointFile(prefix), *arguments
                )
            )
        return prefix

    def _is_scored(self, *, on_present_data: bool) -> bool:
        """Whether this step has been evaluated. To know on which data, that has to be read."""
        entries = self._on_chief(self._recorder.journal.evaluations_at, self.step)
        if not entries or not on_present_data:
            return bool(entries)
        validation = self.controller.evaluator.read_validation_digest()
        is_logged = validation in {entry.validation for entry in entries}
        return is_logged and not self._on_chief(self._recorder.needs_a_best, validation)

    @functools.cached_property
    def _saver(self) -> Saver:
        assert self._training
        parts = (self._recorder, self._devices.workers, self._stop)
        return Saver(
            self._training, self.global_step, *parts, self._options.save_checkpoints_seconds
        )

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
                steps_per_batch=steps_per_launch(step, self._devices.strategy),
                input_context=input_context,
            )

        return Trainer(
            step,
            self._devices.distribute(dataset),
            self._devices,
            self.global_step,
            xla=self._xla,
            between_steps=self._saver.between_steps,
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
        # Raw predictions stay where DeepLab2's scripts look for them, whatever the data.
        homes = (self._experiment.scores_path, self._folder.path)
        pictures, raw = (options.override_save_dir or f"{home}/vis" for home in homes)
        return Evaluator(predictor, source, pictures, raw, self._devices.workers, self._stop)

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
            self._saver.save()

    def _evaluate(self, *, keep_best: bool) -> None:
        recorder = self._recorder
        with self._training.average.swapped() if self._training else contextlib.nullcontext():
            tally = self._score(saves_files=True)
            validation = self._on_chief(tally.validation.hexdigest)
            if keep_best and (stale := self._on_chief(recorder.stale_best, validation)):
                self._on_chief(recorder.log_best_again, stale, self._score_checkpoint(stale))
            self._on_chief(recorder.log_evaluation, tally, keep_best)

    def _score(self, *, saves_files: bool) -> Tally:
        evaluator = self.controller.evaluator
        evaluator.saves_files = saves_files
        bar = self._terminal.progress("Evaluating", evaluator.total_images, quiet_start=True)
        with bar as evaluator.advance, _without_orbit_log(), explaining_memory(EVALUATION):
            self.controller.evaluate()
        return evaluator.tally

    def _score_checkpoint(self, prefix: str) -> Tally | None:
        """Leaves the network as it was. None if the checkpoint is of no use."""
        network = self.architecture.network
        weights = network.get_weights()
        try:
            self._devices.workers.on_each(
                lambda: load_weights(
                    CheckpointFile(prefix), network.checkpoint_items, complete=True
                )
            )
            return self._score(saves_files=False)
        except WeightsError as error:
            self._terminal.say(f"The best checkpoint is given up: {error}")
            return None
        finally:
            network.set_weights(weights)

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
