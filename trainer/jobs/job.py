"""What all modes have in common: the model, restoring it, and evaluating it.

Every worker runs a job in step. What touches the run's folder goes through `on_chief`.
"""

import abc
import contextlib
import dataclasses
import functools
import io
from collections.abc import Callable
from typing import Any

import orbit

from deeplab.config.check import EVAL_SPLIT
from deeplab.errors import WeightsError
from deeplab.inference.chain import InferenceSettings
from deeplab.inference.predictor import Predictor
from deeplab.models.build import build_model
from deeplab.weights.checkpoint import CheckpointFile
from deeplab.weights.load import load_weights
from trainer.distributed.stopping import StopRequest
from trainer.distributed.strategy import Devices
from trainer.evaluation.loop import Evaluator
from trainer.evaluation.scoring import Accumulator
from trainer.jobs import restore
from trainer.jobs.experiment import Experiment
from trainer.jobs.memory import EVALUATION, explaining_memory
from trainer.jobs.recorder import Recorder
from trainer.reporting import overview
from trainer.reporting.terminal import Terminal


class Job(abc.ABC):
    def __init__(self, experiment: Experiment, devices: Devices, terminal: Terminal) -> None:
        self._experiment, self._devices, self._terminal = experiment, devices, terminal
        self._config, self._folder = experiment.config, experiment.folder
        options = self._config.trainer_options
        self._last_step = options.solver_options.training_number_of_steps
        self._xla = options.use_xla if options.HasField("use_xla") else devices.kind != "CPU"
        self._on_chief, self._stop = devices.workers.on_chief, StopRequest()
        for note in experiment.notes:
            terminal.say(f"Note: {note}")
        for split, source in experiment.sources.items():
            terminal.say(f"Data: {len(source):,} images in {split}")

        with devices.strategy.scope():
            self.model = build_model(self._config, experiment.info)
            self.global_step = orbit.utils.create_global_step()
        self.recorder = Recorder(experiment, self.model, self.global_step, terminal)
        terminal.say(overview.describe_model(self.model))

    @abc.abstractmethod
    def run(self) -> None: ...

    @property
    def step(self) -> int:
        return int(self.global_step.numpy())

    @functools.cached_property
    def evaluator(self) -> Evaluator:
        """Made once the weights are in place."""
        options, split = self._config.evaluator_options, self._config.eval_dataset_options
        source = self._experiment.sources[EVAL_SPLIT]
        settings = InferenceSettings.of(self._config)
        if not (settings.usual_side or settings.keeps_scale):  # Its photos are like training's.
            settings = dataclasses.replace(settings, tiles="off")
        predictor = Predictor(
            self.model,
            settings,
            batch_size=min(split.batch_size, len(source)),
            strategy=self._devices.strategy,
            xla=self._xla,
            eager=not options.use_tf_function,
        )
        # Raw predictions stay where DeepLab2's scripts look for them, whatever the data.
        homes = (self._experiment.scores_path, self._folder.path)
        pictures, raw = (options.override_save_dir or f"{home}/vis" for home in homes)
        return Evaluator(
            predictor, source, self._config, pictures, raw, self._devices.workers, self._stop
        )

    def _restore(self, file: CheckpointFile) -> None:
        restore.restore_run(file, self.model, self.global_step, None, self._terminal.say)

    def _restore_found(self, find: Callable[[], CheckpointFile | None]) -> str | None:
        """Every worker restores the checkpoint that the chief finds, and reads it only once."""
        found: list[CheckpointFile] = []

        def on_chief() -> str | None:
            found.extend(filter(None, [find()]))
            return found[0].path if found else None

        if prefix := self._on_chief(on_chief):
            self._devices.workers.on_each(
                lambda: self._restore(found[0] if found else CheckpointFile(prefix))
            )
        return prefix

    def _is_scored(self, *, on_present_data: bool) -> bool:
        """Whether this step has been evaluated. To know on which data, that has to be read."""
        entries = self._on_chief(self.recorder.journal.evaluations_at, self.step)
        if not entries or not on_present_data:
            return bool(entries)
        validation = self.evaluator.read_validation_digest()
        is_logged = validation in {entry.validation for entry in entries}
        return is_logged and not self._on_chief(self.recorder.needs_a_best, validation)

    def _evaluate(self, *, keep_best: bool) -> None:
        scores = self._score(saves_files=True)
        validation = self._on_chief(scores.validation.hexdigest)
        if keep_best and (stale := self._on_chief(self.recorder.stale_best, validation)):
            self._on_chief(self.recorder.log_best_again, stale, self._score_checkpoint(stale))
        self._on_chief(self.recorder.log_evaluation, scores, keep_best)

    def _score(self, *, saves_files: bool) -> Accumulator:
        evaluator = self.evaluator
        evaluator.saves_files = saves_files
        bar = self._terminal.progress("Evaluating", evaluator.total_images, quiet_start=True)
        with bar as evaluator.advance, without_orbit_log(), explaining_memory(EVALUATION):
            strategy = self._devices.strategy
            orbit.Controller(
                strategy=strategy, global_step=self.global_step, evaluator=evaluator
            ).evaluate()
        return evaluator.accumulator

    def _score_checkpoint(self, prefix: str) -> Accumulator | None:
        """Leaves the network as it was. None if the checkpoint is of no use."""
        network = self.model.network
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


def without_orbit_log() -> contextlib.AbstractContextManager[Any]:
    """Orbit prints a dictionary after every loop; the `Terminal` says the same in fewer words."""
    return contextlib.redirect_stdout(io.StringIO())
