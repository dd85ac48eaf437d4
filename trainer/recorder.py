"""Everything that the chief writes into a run's folder."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from deeplab.architectures.base import Architecture
from deeplab.datasets.files import gfile
from deeplab.weights.checkpoint import CLASSES, checkpoint_of, checkpoints_in
from deeplab.weights.report import LoadReport
from trainer import checkpoints
from trainer.journal import Journal
from trainer.lock import in_use, sole_trainer
from trainer.pictures import side_by_side
from trainer.report.page import write_report
from trainer.run_folder import RunFolder
from trainer.scoring import Tally
from trainer.tables import SCORE_TITLES, percent
from trainer.terminal import Terminal


class Recorder(contextlib.ExitStack):
    """Nothing is written until a first step or evaluation has succeeded."""

    def __init__(
        self,
        folder: RunFolder,
        architecture: Architecture,
        global_step: tf.Variable,
        terminal: Terminal,
    ) -> None:
        super().__init__()
        self._folder, self._architecture, self._global_step = folder, architecture, global_step
        self._config, self._terminal = architecture.config, terminal
        self.journal = self.enter_context(contextlib.closing(Journal(folder.path)))
        self.load_report: LoadReport | None = None
        self._is_locked = False

    def claim(self, evaluates: bool) -> str | None:
        """Locks the folder if it exists, and returns the checkpoint to resume from."""
        if gfile.exists(self._folder.path):
            self._lock()
            checkpoints.remove_leftovers(self._folder.path)
            if evaluates:  # Otherwise best/ may be in the hands of an evaluator.
                checkpoints.remove_leftovers(self._folder.best_path)
        return self._folder.latest_sound_checkpoint(self._terminal.say)

    def begin(self, resumed: str | None, step: int) -> None:
        """Makes the folder that of a run which has reached `step`, in checkpoint `resumed`."""
        folder = self._folder
        if not self._is_locked:
            self._lock()
            if folder.latest_checkpoint():  # Of a trainer that came and went since `claim`.
                raise in_use(folder.path)
        prefixes = checkpoints_in(folder.path)
        for damaged in prefixes[prefixes.index(resumed) + 1 :] if resumed else []:
            checkpoints.set_aside(damaged)
        folder.describe(self._config, self.load_report)
        self.journal.forget_after(step)

    def log_training(self, summary: Mapping[str, float | None]) -> None:
        if self._config.trainer_options.save_histograms:
            variables = self._architecture.network.variables_by_key()
            self.journal.record_histograms(self._step, variables)
        self.journal.record("train", self._step, summary)

    def save(self, training_state: Mapping[str, Any]) -> None:
        keep = self._config.trainer_options.num_checkpoints_to_keep
        checkpoints.save(self._folder.path, self._checkpoint(training_state), self._step, keep=keep)

    def log_evaluation(self, tally: Tally, keep_best: bool) -> None:
        """The journal's line comes last: a job that finds it missing evaluates again."""
        folder, step, table = self._folder, self._step, tally.table()
        scores = tally.scores(detailed_ap=self._config.evaluator_options.detailed_ap_metrics)
        if table:
            self._terminal.show(table)
        if not folder.read_config():
            folder.describe(self._config, self.load_report)
        shown = [
            f"{title} {percent(scores[key])}"
            for key, title in SCORE_TITLES.items()
            if scores.get(key) is not None and not key.startswith("pq_")
        ]
        metric = next(key for key in ("dstq", "stq", "pq", "miou") if self._ranks_by(key, scores))
        if keep_best and folder.save_if_best(self._checkpoint({}), step, scores, metric):
            shown.append("the best so far")
        entries = [*self.journal.entries(), {"step": step, "split": "eval", **scores}]
        write_report(folder, self._architecture, entries, table, tally.gallery)
        pictures = [side_by_side(tally.pictures[index]) for index in sorted(tally.pictures)]
        self.journal.record_pictures(step, pictures)
        self.journal.record("eval", step, scores)
        verdict = ", ".join(shown) or "no labels to score"
        self._terminal.say(f"Step {step}, {tally.images} images: {verdict}")

    @property
    def _step(self) -> int:
        return int(self._global_step.numpy())

    def _ranks_by(self, key: str, scores: Mapping[str, float | None]) -> bool:
        if key in ("dstq", "stq"):  # A model that was not trained to track is not chosen for it.
            return scores.get(key) is not None and self._architecture.tracker is not None
        return key == "miou" or self._architecture.is_panoptic

    def _lock(self) -> None:
        self.enter_context(sole_trainer(self._folder.path))
        self._is_locked = True

    def _checkpoint(self, state: Mapping[str, Any]) -> tf.train.Checkpoint:
        items = self._architecture.network.checkpoint_items
        names = tf.Variable(json.dumps([row.name for row in self._architecture.info.categories]))
        return checkpoint_of({**items, CLASSES: names, "global_step": self._global_step, **state})
