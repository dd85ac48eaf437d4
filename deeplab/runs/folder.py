"""The folder of one run. docs/runs.md describes what it holds."""

import json
import os
import posixpath
import time
from collections.abc import Callable, Collection
from typing import Self

from google.protobuf import text_format

from deeplab.config.load import parse_config
from deeplab.errors import ConfigError, DamagedError, WeightsError, redact, some_of
from deeplab.io import files
from deeplab.io.folders import subfolders
from deeplab.io.placeholders import fill
from deeplab.io.web import is_url
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.runs.journal import JOURNAL, Entry
from deeplab.weights.checkpoint import CheckpointFile, checkpoints_in
from deeplab.weights.report import LoadReport

FORMAT = 2
"""Raise it when older releases would misread a run, and keep a run of each in tests/runs/."""


class RunFolder:
    def __init__(self, path: str) -> None:
        self.path = path = path.rstrip("/")
        self.manifest_path = f"{path}/run.json"
        self.config_path = f"{path}/config.textproto"
        self.load_report_path = f"{path}/load_report.txt"
        self.report_path = f"{path}/report.html"
        self.best_path = f"{path}/best"
        self.best_scores_path = f"{path}/best/metrics.json"
        self.training_record_path = f"{path}/examples/training.json"
        self.validation_record_path = f"{path}/examples/validation.json"
        self.index_path = f"{path}/examples/index.json"

    @classmethod
    def open(cls, path: str) -> Self:
        """A run that exists."""
        run = cls(os.path.expanduser(path))
        if not files.exists(run.config_path):
            inside = (cls(f"{run.path}/{name}") for name in subfolders(run.path))
            runs = [other.path for other in inside if files.exists(other.config_path)]
            fix = f"Name one of {some_of(runs)}." if runs else "Or give a config and a checkpoint."
            raise ConfigError(
                f"{run.path} is not a run's folder: it holds no config.textproto. {fix}"
            )
        run.format()
        return run

    @classmethod
    def holding(cls, weights: str) -> Self | None:
        """The run whose folder, best/ or checkpoint `weights` names, if there is one."""
        path = os.path.expanduser(weights).rstrip("/")
        for _ in range(0 if is_url(fill(path)) or path.startswith("hf://") else 3):
            if path and files.exists((run := cls(path)).manifest_path):
                return run
            path = posixpath.dirname(path)
        return None

    def format(self) -> int | None:
        """None for a new folder, or one of DeepLab2's."""
        if not files.exists(self.manifest_path):
            return None
        manifest = files.read_json(self.manifest_path)
        version = manifest.get("format") if isinstance(manifest, dict) else None
        if version not in range(1, FORMAT + 1):
            raise ConfigError(
                f"{self.manifest_path} gives the run's format as {version}, and this release reads "
                f"up to {FORMAT}. Upgrade deeplab."
            )
        return version

    def require_writable(self) -> None:
        """Refuses a later release's run, and a folder in which a run would overwrite files."""
        paths = (self.config_path, self.report_path, self.load_report_path, self.best_scores_path)
        for path in (*paths, f"{self.path}/{JOURNAL}") if self.format() is None else ():
            if files.exists(path):
                raise ConfigError(
                    f"{path} is not a run's, and this job would write over it. Move it, or choose "
                    "another experiment_name or --model_dir."
                )

    def latest_checkpoint(self) -> str | None:
        return next(reversed(checkpoints_in(self.path)), None)

    def best_checkpoint(self) -> str | None:
        return next(reversed(checkpoints_in(self.best_path)), None)

    def best_scores(self) -> Entry | None:
        """None if the best checkpoint has not been scored since the training data changed."""
        path = self.best_scores_path
        try:
            return Entry.parse(files.read_bytes(path)) if files.exists(path) else None
        except (KeyError, json.JSONDecodeError):
            return None

    def checkpoint_to_use(self) -> str:
        """The best, unless there is none or training has since gone on with other data."""
        best, latest = self.best_checkpoint(), self.latest_checkpoint()
        if not (chosen := best if best and self.best_scores() else latest or best):
            raise WeightsError(f"{self.path} holds no checkpoint. Train until one is saved.")
        return chosen

    def latest_sound_checkpoint(self, say: Callable[[str], None]) -> CheckpointFile | None:
        """None only if there is no checkpoint at all."""
        faults = []
        for prefix in reversed(checkpoints_in(self.path)):
            try:
                (file := CheckpointFile(prefix)).verify()
            except DamagedError as error:
                faults.append(str(error).removesuffix(" Copy it again."))
                continue
            for fault in faults:
                say(f"{fault} Going back to {prefix}.")
            return file
        if faults:
            raise DamagedError(
                f"{faults[0]} The run has no sound checkpoint to go back to. Restore one from a "
                "copy, or choose another experiment_name to start again."
            )
        return None

    def wait_for_checkpoint(self, seen: Collection[str], timeout: float) -> str | None:
        """The latest checkpoint, once it is not among `seen`; None after `timeout`, unless -1."""
        since = time.monotonic()
        while not (latest := self.latest_checkpoint()) or latest in seen:
            if 0 <= timeout <= time.monotonic() - since:
                return None
            time.sleep(1)
        return latest

    def read_config(self) -> ExperimentOptions | None:
        if not files.exists(self.config_path):
            return None
        return parse_config(files.read_text(self.config_path), self.config_path)

    def describe(self, config: ExperimentOptions, report: LoadReport | None) -> None:
        """Records the format, the config, and where the first weights came from."""
        files.write_bytes(self.manifest_path, json.dumps({"format": FORMAT}).encode(), durable=True)
        if report:
            files.write_bytes(self.load_report_path, report.in_full().encode())
        text = text_format.MessageToString(config, as_utf8=True, use_short_repeated_primitives=True)
        files.write_bytes(self.config_path, redact(text).encode(), durable=True)
