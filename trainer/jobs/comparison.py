"""Runs side by side."""

import datetime
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

from rich.table import Table
from rich.text import Text

from deeplab.config import fields
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.runs.folder import RunFolder
from deeplab.runs.journal import Entry, Journal
from trainer.evaluation.digest import ValidationDigest
from trainer.reporting.tables import SCORE_TITLES, percent, plain_table


class RunSummary(NamedTuple):
    config: ExperimentOptions
    entries: Sequence[Entry]
    scored: Entry | None  # Of the checkpoint that `predict` would use.

    @classmethod
    def of(cls, run: RunFolder) -> Self:
        entries = Journal(run.path).entries()
        last = next((entry for entry in reversed(entries) if entry.split == "eval"), None)
        return cls(run.read_config() or ExperimentOptions(), entries, run.best_scores() or last)

    def figure(self, key: str) -> float | None:
        return self.scored.figures.get(key) if self.scored else None

    @property
    def steps(self) -> int:
        return max((entry.step for entry in self.entries), default=0)

    @property
    def training_time(self) -> datetime.timedelta:
        """Of the steps alone."""
        logged = [entry for entry in self.entries if entry.split == "train"]
        spans = itertools.pairwise([0, *(entry.step for entry in logged)])
        seconds = sum(
            (end - start) * self.config.train_dataset_options.batch_size / rate
            for (start, end), entry in zip(spans, logged, strict=True)
            if (rate := entry.figures.get("images_per_second"))
        )
        return datetime.timedelta(seconds=round(seconds))

    @property
    def data(self) -> int | None:
        """A digest of the photos and labels that were scored, whatever the settings."""
        logged = self.scored and self.scored.validation
        return ValidationDigest(self.config).of_examples(logged) if logged else None


def compare(runs: Sequence[RunFolder]) -> tuple[Table, list[str]]:
    """A column for each run, and notes on the scores that do not compare."""
    summaries = list(map(RunSummary.of, runs))
    table = plain_table(["", *(Text(run.path) for run in runs)])

    def add(title: str, cell: Callable[[RunSummary], object]) -> None:
        table.add_row(Text(title), *(Text(str(cell(summary))) for summary in summaries))

    for key, title in SCORE_TITLES.items():
        if any(summary.figure(key) is not None for summary in summaries):
            add(title, lambda summary, key=key: percent(summary.figure(key)))  # type: ignore[misc]
    add("Images scored", lambda summary: summary.figure("images") or "none")
    add("Step scored", lambda summary: summary.scored.step if summary.scored else "none")
    add("Steps trained", lambda summary: summary.steps)
    add("Training time", lambda summary: summary.training_time)
    table.add_row()
    settings = [_settings(summary.config) for summary in summaries]
    differing = (fields.differences(summaries[0].config, other.config) for other in summaries[1:])
    for path in sorted({path for path, *_ in itertools.chain(*differing)} - {"experiment_name"}):
        table.add_row(
            Text(path.replace("_options", "")), *(Text(s.get(path, "-")) for s in settings)
        )
    return table, _notes(runs, summaries)


def _settings(config: ExperimentOptions) -> dict[str, str]:
    return {
        path: ", ".join(map(fields.show, fields.values_of(owner, field.name)))
        for path, owner, field in fields.walk(config)
    }


def _notes(runs: Sequence[RunFolder], summaries: Sequence[RunSummary]) -> list[str]:
    scored = [(run.path, s.data) for run, s in zip(runs, summaries, strict=True) if s.scored]
    known = [(path, data) for path, data in scored if data is not None]
    fix = "Score them on the same with `deeplab eval --data`."
    notes = [
        f"{path} did not record what it was scored on. {fix}"
        for path, data in scored
        if data is None
    ]
    return notes + [
        f"{path} was scored on different data than {known[0][0]}. {fix}"
        for path, data in known
        if data != known[0][1]
    ]
