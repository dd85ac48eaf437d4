"""The folder of one run: its config and its checkpoints."""

import json
import posixpath
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

import tensorflow as tf
from google.protobuf import text_format

from deeplab.architectures.trained import BEST_FOLDER, RUN_CONFIG, RUN_FORMAT, RUN_MANIFEST
from deeplab.config.load import parse_config
from deeplab.datasets.files import gfile, read_bytes, read_json, write_bytes
from deeplab.errors import DamagedError
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.weights.checkpoint import CheckpointFile, checkpoints_in
from deeplab.weights.report import LoadReport
from trainer import checkpoints


class RunFolder:
    def __init__(self, model_dir: str, experiment_name: str) -> None:
        self.path = posixpath.join(model_dir, experiment_name).rstrip("/")
        self.config_path = f"{self.path}/{RUN_CONFIG}"
        self.best_path = f"{self.path}/{BEST_FOLDER}"
        self.load_report_path = f"{self.path}/load_report.txt"
        self.report_path = f"{self.path}/report.html"

    def latest_checkpoint(self) -> str | None:
        return next(reversed(checkpoints_in(self.path)), None)

    def latest_sound_checkpoint(self, say: Callable[[str], None]) -> str | None:
        """None only if there is no checkpoint at all."""
        faults = []
        for prefix in reversed(checkpoints_in(self.path)):
            try:
                CheckpointFile(prefix).verify()
            except DamagedError as error:
                faults.append(str(error).removesuffix(" Copy it again."))
                continue
            for fault in faults:
                say(f"{fault} Going back to {prefix}.")
            return prefix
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
        if not gfile.exists(self.config_path):
            return None
        return parse_config(read_bytes(self.config_path).decode(), self.config_path)

    def describe(self, config: ExperimentOptions, report: LoadReport | None) -> None:
        """Records the format, the config, and where the first weights came from."""
        write_bytes(f"{self.path}/{RUN_MANIFEST}", json.dumps({"format": RUN_FORMAT}).encode())
        if report:
            write_bytes(self.load_report_path, report.in_full().encode())
        text = text_format.MessageToString(config, as_utf8=True, use_short_repeated_primitives=True)
        write_bytes(self.config_path, text.encode())

    def save_if_best(
        self, checkpoint: tf.train.Checkpoint, step: int, scores: Mapping[str, Any], metric: str
    ) -> bool:
        """Keeps the checkpoint in best/ if its `metric` is the highest so far."""
        record = f"{self.best_path}/metrics.json"
        best = read_json(record).get(metric) if gfile.exists(record) else None
        if scores[metric] is None or (best is not None and scores[metric] <= best):
            return False
        checkpoints.save(self.best_path, checkpoint, step, keep=1)
        write_bytes(record, json.dumps({"step": step, **scores}, indent=2).encode())
        return True
