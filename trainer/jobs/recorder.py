"""Everything that the chief writes into a run's folder."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from deeplab.config.check import EVAL_SPLIT
from deeplab.io import files
from deeplab.methods.base import Method
from deeplab.postprocess.thresholds import Thresholds
from deeplab.runs import checkpoints, examples
from deeplab.runs.folder import RunFolder
from deeplab.runs.journal import Entry, Figures, Journal
from deeplab.runs.lock import RunLock, in_use
from deeplab.weights.checkpoint import (
    CLASSES,
    THINGS,
    THRESHOLDS,
    CheckpointFile,
    checkpoint_of,
    checkpoints_in,
)
from deeplab.weights.report import LoadReport
from trainer.evaluation.scoring import Accumulator
from trainer.jobs.experiment import Experiment
from trainer.reporting.page import write_report
from trainer.reporting.pictures import side_by_side
from trainer.reporting.tables import SCORE_TITLES, percent
from trainer.reporting.terminal import Terminal


class Recorder(contextlib.ExitStack):
    """Nothing is written until a first step or evaluation has succeeded."""

    def __init__(
        self,
        experiment: Experiment,
        model: Method,
        global_step: tf.Variable,
        terminal: Terminal,
    ) -> None:
        super().__init__()
        self._experiment, self._folder = experiment, experiment.folder
        self._model, self._global_step = model, global_step
        self._config, self._terminal = experiment.config, terminal
        self.load_report: LoadReport | None = None
        self.has_begun = False
        self._journals: dict[str, Journal] = {}
        self._lock: RunLock | None = None
        self._unlogged: Entry | None = None
        self._spare_step = 0

    @property
    def journal(self) -> Journal:
        """The run's own or, while other data is scored, that data's."""
        if (path := self._experiment.scores_path) not in self._journals:
            self._journals[path] = self.enter_context(contextlib.closing(Journal(path)))
        return self._journals[path]

    def claim(self, evaluates: bool) -> CheckpointFile | None:
        """Locks the folder if it exists, and returns the checkpoint to resume from."""
        if files.exists(self._folder.path):
            self._lock = self.enter_context(RunLock(self._folder.path))
            checkpoints.remove_leftovers(self._folder.path)
            if evaluates:  # Otherwise best/ may be in the hands of an evaluator.
                checkpoints.remove_leftovers(self._folder.best_path)
        return self._folder.latest_sound_checkpoint(self._terminal.say)

    def begin(self, resumed: str | None, step: int) -> None:
        """Makes the folder that of a run which has reached `step`, in checkpoint `resumed`."""
        folder, splits = self._folder, self._experiment.splits
        if not self._lock:
            self._lock = self.enter_context(RunLock(folder.path))
            if folder.latest_checkpoint():  # Of a trainer that came and went since `claim`.
                raise in_use(folder.path)
        prefixes = checkpoints_in(folder.path)
        for damaged in prefixes[prefixes.index(resumed) + 1 :] if resumed else []:
            checkpoints.set_aside(damaged)
        if splits.new_photos:
            files.remove(folder.best_scores_path)  # Later weights know more, whatever it says.
        # Before the config: a run of format 1 needs its old one until there is this record.
        splits.record.write(folder.training_record_path)
        if index := self._experiment.index.kept:
            files.write_bytes(folder.index_path, json.dumps(index).encode())
        folder.describe(self._config, self.load_report)
        self.journal.forget_after(step)
        self.has_begun = True

    def log_training(self, summary: Figures) -> None:
        self._unlogged = Entry(self._step, "train", summary)
        if self._config.trainer_options.save_histograms:
            variables = self._model.network.variables_by_key()
            self.journal.record_histograms(self._step, variables)
        self._log_pending()

    def save(self, training_state: Mapping[str, Any], *, spare: bool) -> None:
        self._log_pending()  # A resumed run will not come by this step again.
        if self._lock:
            self._lock.confirm()
        keep = self._config.trainer_options.num_checkpoints_to_keep + spare
        checkpoint, step = self._checkpoint(training_state), self._step
        checkpoints.save(self._folder.path, checkpoint, step, keep=keep, replaces=self._spare_step)
        self._spare_step = step * spare

    def stale_best(self, validation: str) -> str | None:
        """The best checkpoint, if its score is not of this `validation`."""
        best, scores = self._folder.best_checkpoint(), self._folder.best_scores()
        if not (best and self._is_own) or (step := checkpoints.step_of(best)) == self._step:
            return None
        return None if scores and (scores.step, scores.validation) == (step, validation) else best

    def needs_a_best(self, validation: str) -> bool:
        """Whether best/ is empty, or was chosen on other data than this `validation`."""
        scores, is_labelled = (
            self._folder.best_scores(),
            self._config.eval_dataset_options.decode_groundtruth_label,
        )
        return self._is_own and is_labelled and not (scores and scores.validation == validation)

    def log_best_again(self, prefix: str, accumulator: Accumulator | None) -> None:
        """Without an `accumulator` the checkpoint could not be read, and any other is better."""
        if not accumulator:
            return files.remove(self._folder.best_scores_path)
        entry = self._entry(checkpoints.step_of(prefix), accumulator)
        files.write_bytes(self._folder.best_scores_path, entry.dump(indent=2))
        return self._terminal.say(
            f"The best so far, of step {entry.step}, scored anew: {_brief(entry)}"
        )

    def log_evaluation(self, accumulator: Accumulator, keep_best: bool) -> None:
        """The journal's line comes last: a job that finds it missing evaluates again."""
        folder, home, table = self._folder, self._experiment.scores_path, accumulator.table()
        entry, is_own = self._entry(self._step, accumulator), self._is_own
        if table:
            self._terminal.show(table)
        if not folder.read_config():
            folder.describe(self._config, self.load_report)
        if is_own:
            before = self._experiment.splits.before
            if before.learnt and not files.exists(folder.training_record_path):
                before.write(folder.training_record_path)  # Format 1 has it only in its report.
            scored = self._experiment.splits.chosen[EVAL_SPLIT].ids
            examples.write_photos(folder.validation_record_path, scored)
        is_best = is_own and keep_best and self._keep_if_best(entry, accumulator.thresholds)
        entries = [*self.journal.entries(), entry]
        report_path = RunFolder(home).report_path
        write_report(
            report_path,
            folder,
            self._config.experiment_name,
            self._model,
            entries,
            table,
            accumulator.gallery,
        )
        pictures = [
            side_by_side(accumulator.pictures[index]) for index in sorted(accumulator.pictures)
        ]
        self.journal.record_pictures(entry.step, pictures)
        self.journal.record(entry)
        verdict = _brief(entry) + ", the best so far" * is_best
        self._terminal.say(f"Step {entry.step}, {accumulator.images} images: {verdict}")
        if not is_own:
            self._terminal.say(
                f"This is not the run's validation data. Its report is {report_path}"
            )

    @property
    def _step(self) -> int:
        return int(self._global_step.numpy())

    @property
    def _is_own(self) -> bool:
        return self._experiment.scores_path == self._folder.path

    def _log_pending(self) -> None:
        if self._unlogged:
            self.journal.record(self._unlogged)
            self._unlogged = None

    def _entry(self, step: int, accumulator: Accumulator) -> Entry:
        scores = accumulator.scores(detailed_ap=self._config.evaluator_options.detailed_ap_metrics)
        return Entry(step, "eval", scores, accumulator.validation.hexdigest())

    def _keep_if_best(self, entry: Entry, thresholds: Thresholds | None) -> bool:
        folder, scores = self._folder, entry.figures
        metric = next(key for key in ("dstq", "stq", "pq", "miou") if self._ranks_by(key, scores))
        best, own = folder.best_scores(), scores[metric]
        rival = best.figures.get(metric) if best and best.validation == entry.validation else None
        if own is None or (rival is not None and own <= rival and folder.best_checkpoint()):
            return False
        fitted = {THRESHOLDS: tf.Variable(thresholds.dump(self._model.info))} if thresholds else {}
        checkpoints.save(folder.best_path, self._checkpoint(fitted), entry.step, keep=1)
        files.write_bytes(folder.best_scores_path, entry.dump(indent=2))
        return True

    def _ranks_by(self, key: str, scores: Figures) -> bool:
        if key in ("dstq", "stq"):  # A model that was not trained to track is not chosen for it.
            return scores.get(key) is not None and self._model.tracker is not None
        return key == "miou" or self._model.is_panoptic

    def _checkpoint(self, state: Mapping[str, Any]) -> tf.train.Checkpoint:
        info, items = self._model.info, self._model.network.checkpoint_items
        table = {CLASSES: [row.name for row in info.categories], THINGS: info.thing_classes}
        texts = {key: tf.Variable(json.dumps(value)) for key, value in table.items()}
        return checkpoint_of({**items, **texts, "global_step": self._global_step, **state})


def _brief(entry: Entry) -> str:
    shown = (key for key in SCORE_TITLES if not key.startswith("pq_"))
    known = {key: value for key in shown if (value := entry.figures.get(key)) is not None}
    return (
        ", ".join(f"{SCORE_TITLES[k]} {percent(v)}" for k, v in known.items())
        or "no labels to score"
    )
