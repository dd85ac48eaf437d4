"""Puts a job together, and runs its mode on an Orbit controller."""

import contextlib
import functools
import io
from typing import Any

import orbit
import tensorflow as tf

from deeplab.architectures.catalog import architecture_of
from deeplab.architectures.inputs import create_fit
from deeplab.config.check import EVAL_SPLIT, TRAIN_SPLIT
from deeplab.data.pipeline import data_errors
from deeplab.errors import WeightsError
from deeplab.inference.predictor import Predictor
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.weights.checkpoint import checkpoint_of
from deeplab.weights.report import LoadReport
from trainer import overview, restore, runner_utils
from trainer.eval_loop import Evaluator
from trainer.experiment import Experiment
from trainer.journal import Journal
from trainer.pictures import side_by_side
from trainer.report.page import write_report
from trainer.step import TrainingStep
from trainer.strategy import Devices, choose_devices
from trainer.tables import percent
from trainer.terminal import Terminal
from trainer.train_loop import Trainer


def run_job(
    config: ExperimentOptions,
    mode: str = "train_and_eval",
    model_dir: str = "runs",
    *,
    num_gpus: int | None = None,
    master: str | None = None,
) -> None:
    """What `deeplab train` does. Raises a `UserError` for any mistake of the user's."""
    terminal = Terminal()
    devices = choose_devices(num_gpus, master)
    terminal.say(f"Device: {devices.description}")
    Job(Experiment.prepare(config, mode, model_dir), devices, terminal).run(mode)


class Job:
    """Nothing is written to the run's folder until a first step or evaluation has succeeded."""

    def __init__(self, experiment: Experiment, devices: Devices, terminal: Terminal) -> None:
        self._experiment, self._devices, self._terminal = experiment, devices, terminal
        self._config, self._folder = experiment.config, experiment.folder
        self._last_step = self._config.trainer_options.solver_options.training_number_of_steps
        self._journal = Journal(self._folder.path)
        self._has_started = False
        self._load_report: LoadReport | None = None
        for note in experiment.notes:
            terminal.say(f"Note: {note}")
        for split, source in experiment.sources.items():
            terminal.say(f"Data: {len(source):,} images in {split}")

        trains = TRAIN_SPLIT in experiment.sources
        if trains:
            devices.check_batch_size(self._config.train_dataset_options.batch_size)
        with devices.strategy.scope():
            self.architecture = architecture_of(self._config)(self._config, experiment.info)
            self.global_step = orbit.utils.create_global_step()
            self._training = TrainingStep(self.architecture, self.global_step) if trains else None
        terminal.say(overview.describe_model(self.architecture))
        if self._training:
            terminal.say(overview.describe_groups(self._config, self._training.groups))

    @property
    def step(self) -> int:
        return int(self.global_step.numpy())

    def run(self, mode: str) -> None:
        with contextlib.closing(self._journal), data_errors():
            if mode == "continuous_eval":
                self._evaluate_continuously()
            elif mode == "eval":
                self._evaluate_once()
            else:
                self._train()

    def _train(self) -> None:
        assert self._training
        say = self._terminal.say
        if latest := self._folder.latest_checkpoint():
            restore.restore_run(
                latest, self.architecture, self.global_step, self._training.state(), say
            )
        else:
            self._load_report = restore.initialize(self.architecture, say)
        evaluates = EVAL_SPLIT in self._experiment.sources
        if self.step >= self._last_step:
            say(f"Training is complete. Raise training_number_of_steps above {self.step} to go on.")
            done = any(
                e["split"] == "eval" and e["step"] == self.step for e in self._journal.entries()
            )
            if evaluates and not done:
                self._evaluate(keep_best=True)
            return
        say(f"Training into {self._folder.path}. The first step compiles, and takes longer.")
        interval = self._config.evaluator_options.eval_interval if evaluates else self._last_step
        controller = self._controller
        with self._terminal.progress("Step", self._last_step) as controller.trainer.advance:
            while self.step < self._last_step:
                with _without_orbit_log():
                    controller.train(min(_next_multiple(self.step, interval), self._last_step))
                if evaluates:
                    self._evaluate(keep_best=True)
        say(f"Finished at step {self.step}. The run is in {self._folder.path}")

    def _evaluate_once(self) -> None:
        if latest := self._folder.latest_checkpoint():
            restore.restore_run(latest, self.architecture, self.global_step, {}, self._terminal.say)
        else:
            self._load_report = restore.restore_initial_model(self.architecture, self._folder.path)
            self._terminal.say(self._load_report)
        self._evaluate(keep_best=False)

    def _evaluate_continuously(self) -> None:
        timeout = self._config.evaluator_options.continuous_eval_timeout
        self._terminal.say(f"Watching {self._folder.path} for checkpoints.")
        for prefix in self._folder.watch(None if timeout < 0 else timeout):
            restore.restore_run(prefix, self.architecture, self.global_step, {}, self._terminal.say)
            self._evaluate(keep_best=True)
            if self.step >= self._last_step:
                return
        if not self.step:
            raise WeightsError(
                f"No checkpoint appeared in {self._folder.path} in {timeout} seconds."
            )
        self._terminal.say(
            f"No new checkpoint for {timeout} seconds; stopping at step {self.step}."
        )

    @functools.cached_property
    def _controller(self) -> orbit.Controller:
        """Made once the weights are in place. Saving and logging are its actions."""
        evaluates = EVAL_SPLIT in self._experiment.sources
        return orbit.Controller(
            strategy=self._devices.strategy,
            global_step=self.global_step,
            trainer=self._create_trainer(self._training) if self._training else None,
            evaluator=self._create_evaluator() if evaluates else None,
            steps_per_loop=self._loop_length,
            train_actions=[self._start_run, self._log_training, self._save_checkpoint],
        )

    def _create_trainer(self, step: TrainingStep) -> Trainer:
        options = self._config.train_dataset_options

        def dataset(input_context: tf.distribute.InputContext) -> tf.data.Dataset:
            return runner_utils.create_dataset(
                options,
                is_training=True,
                only_semantic_annotations=not self.architecture.is_panoptic,
                source=self._experiment.sources[TRAIN_SPLIT],
                seed=self._config.trainer_options.seed,
                first_step=self.step,
                input_context=input_context,
            )

        return Trainer(
            step,
            orbit.utils.make_distributed_dataset(self._devices.strategy, dataset),
            self._devices,
            self.global_step,
            batch_size=options.batch_size,
            max_nonfinite_steps=self._config.trainer_options.max_nonfinite_steps,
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
            xla=self._devices.xla,
            eager=not options.use_tf_function,
        )
        return Evaluator(predictor, source, f"{self._folder.path}/vis", self._terminal)

    def _loop_length(self, step: int) -> int:
        """Ends inner loops on the steps that log or save, and after the very first."""
        options = self._config.trainer_options
        intervals = (
            options.steps_per_loop,
            options.save_summaries_steps,
            options.save_checkpoints_steps,
        )
        return (
            int(min(_next_multiple(step, n) for n in intervals) - step) if self._has_started else 1
        )

    def _is_due(self, interval: int) -> bool:
        return self.step % interval == 0 or self.step == self._last_step

    def _start_run(self, _: Any) -> None:
        if not self._has_started:
            self._folder.describe(self._config, self._load_report)
            self._journal.forget_after(self.step - 1)
            self._has_started = True

    def _log_training(self, _: Any) -> None:
        options = self._config.trainer_options
        if self._is_due(options.save_summaries_steps):
            if options.save_histograms:
                self._journal.record_histograms(
                    self.step, self.architecture.network.variables_by_key()
                )
            self._journal.record("train", self.step, self._controller.trainer.take_summary())

    def _save_checkpoint(self, _: Any) -> None:
        options = self._config.trainer_options
        if self._training and self._is_due(options.save_checkpoints_steps):
            checkpoint = self._checkpoint(**self._training.state())
            self._folder.save(checkpoint, self.step, keep=options.num_checkpoints_to_keep)

    def _checkpoint(self, **state: Any) -> tf.train.Checkpoint:
        items = self.architecture.network.checkpoint_items
        return checkpoint_of({**items, "global_step": self.global_step, **state})

    def _evaluate(self, *, keep_best: bool) -> None:
        evaluator = self._controller.evaluator
        with (
            self._terminal.progress(
                "Evaluating", evaluator.total_images, quiet_start=True
            ) as evaluator.advance,
            _without_orbit_log(),
        ):
            self._controller.evaluate(self._config.evaluator_options.eval_steps)
        scores = evaluator.scores
        if not self._folder.read_config():
            self._folder.describe(self._config, self._load_report)
        self._journal.record_pictures(self.step, [side_by_side(p) for p in evaluator.pictures])
        self._journal.record("eval", self.step, scores)
        titles = {"pq": "PQ", "miou": "mIoU", "ap": "mask AP"}
        shown = [
            f"{title} {percent(scores[k])}"
            for k, title in titles.items()
            if scores.get(k) is not None
        ]
        metric = "pq" if self.architecture.is_panoptic else "miou"
        if keep_best and self._folder.save_if_best(self._checkpoint(), self.step, scores, metric):
            shown.append("the best so far")
        entries = self._journal.entries()
        write_report(self._folder, self.architecture, entries, evaluator.table, evaluator.gallery)
        verdict = ", ".join(shown) or "no labels to score"
        self._terminal.say(f"Step {self.step}, {scores['images']} images: {verdict}")


def _next_multiple(step: int, interval: int) -> int:
    return (step // interval + 1) * interval


def _without_orbit_log() -> contextlib.AbstractContextManager[Any]:
    """Orbit prints a dictionary after every loop; the `Terminal` says the same in fewer words."""
    return contextlib.redirect_stdout(io.StringIO())
