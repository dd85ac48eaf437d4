"""The folder of one run: its config and its checkpoints."""

import json
import posixpath
import time
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf
from google.protobuf import text_format

from deeplab.architectures.trained import BEST_FOLDER, RUN_CONFIG
from deeplab.config.load import parse_config
from deeplab.datasets.files import gfile, read_bytes, read_json, write_bytes
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.weights.checkpoint import checkpoints_in
from deeplab.weights.report import LoadReport


class RunFolder:
    def __init__(self, model_dir: str, experiment_name: str) -> None:
        self.path = posixpath.join(model_dir, experiment_name).rstrip("/")
        self.config_path = f"{self.path}/{RUN_CONFIG}"
        self.best_path = f"{self.path}/{BEST_FOLDER}"
        self.load_report_path = f"{self.path}/load_report.txt"
        self.report_path = f"{self.path}/report.html"

    def latest_checkpoint(self) -> str | None:
        return next(reversed(checkpoints_in(self.path)), None)

    def watch(self, timeout: float | None) -> Iterator[str]:
        """Each new latest checkpoint, until none has appeared for `timeout` seconds."""
        seen, since = None, time.monotonic()
        while True:
            if (latest := self.latest_checkpoint()) and latest != seen:
                yield latest
                seen, since = latest, time.monotonic()
            elif timeout is not None and time.monotonic() - since >= timeout:
                return
            else:
                time.sleep(1)

    def read_config(self) -> ExperimentOptions | None:
        if not gfile.exists(self.config_path):
            return None
        return parse_config(read_bytes(self.config_path).decode(), self.config_path)

    def describe(self, config: ExperimentOptions, report: LoadReport | None) -> None:
        """Records the config, and where the first weights came from."""
        if report:
            write_bytes(self.load_report_path, report.in_full().encode())
        text = text_format.MessageToString(config, as_utf8=True, use_short_repeated_primitives=True)
        write_bytes(self.config_path, text.encode())

    def save(self, checkpoint: tf.train.Checkpoint, step: int, *, keep: int) -> str:
        return _save(self.path, checkpoint, step, keep)

    def save_if_best(
        self, checkpoint: tf.train.Checkpoint, step: int, scores: Mapping[str, Any], metric: str
    ) -> bool:
        """Keeps the checkpoint in best/ if its `metric` is the highest so far."""
        record = f"{self.best_path}/metrics.json"
        best = read_json(record).get(metric) if gfile.exists(record) else None
        if scores[metric] is None or (best is not None and scores[metric] <= best):
            return False
        _save(self.best_path, checkpoint, step, keep=1)
        write_bytes(record, json.dumps({"step": step, **scores}, indent=2).encode())
        return True


def _save(folder: str, checkpoint: tf.train.Checkpoint, step: int, keep: int) -> str:
    """Goes by the files that are there, so a run that was moved or copied prunes only itself."""
    prefix = checkpoint.write(f"{folder}/ckpt-{step}")
    others = [path for path in checkpoints_in(folder) if path != prefix and "/ckpt-" in path]
    kept = [*others[max(len(others) + 1 - keep, 0) :], prefix]
    names = [posixpath.basename(path) for path in kept]
    state = tf.compat.v1.train.generate_checkpoint_state_proto("", names[-1], names)
    write_bytes(f"{folder}/checkpoint", text_format.MessageToString(state).encode())
    stale = tuple(f"{posixpath.basename(path)}." for path in others if path not in kept)
    # The index goes first: without it, what remains no longer passes for a checkpoint.
    for name in sorted(gfile.listdir(folder), key=lambda name: not name.endswith(".index")):
        if name.startswith(stale):
            gfile.remove(f"{folder}/{name}")
    return prefix
