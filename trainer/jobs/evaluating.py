"""The modes that only evaluate."""

import functools

from deeplab.config.check import EVAL_SPLIT
from deeplab.errors import DamagedError, WeightsError
from deeplab.weights.checkpoint import CheckpointFile
from trainer.jobs import restore
from trainer.jobs.job import Job


class SingleEvaluation(Job):
    """Of the latest checkpoint or, without one, of `initial_checkpoint`."""

    def run(self) -> None:
        if not self._restore_found(
            lambda: self._folder.latest_sound_checkpoint(self._terminal.say)
        ):
            report = restore.restore_initial_model(self.model, self._config, self._folder.path)
            self._terminal.say(report)
            self.recorder.load_report = report
        self._evaluate(keep_best=False)


class ContinuousEvaluation(Job):
    """Of each checkpoint that a trainer saves."""

    def run(self) -> None:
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
            vars(self).pop("evaluator", None)
            for note in experiment.splits.notes:
                self._terminal.say(f"Note: {note}")
