"""Runs one side's work in a process of its own."""

import dataclasses
import itertools
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import IO

ROOT = Path(__file__).resolve().parents[2]


@dataclasses.dataclass(frozen=True)
class Side:
    python: str
    module: str

    def run(self, *arguments: object) -> list[float]:
        with tempfile.TemporaryFile("w+") as log:
            process = self._start(arguments, subprocess.PIPE, log)
            printed, _ = process.communicate()
            _require_success(process.returncode, log)
        return json.loads(printed.splitlines()[-1])

    def train(self, config: Path) -> tuple[float, list[float], int]:
        """Of a job that logs each step: seconds to the first, those of the rest, and peak bytes."""
        with tempfile.TemporaryDirectory() as folder, open(f"{folder}/log", "w+") as log:
            journal, start = Path(folder, config.stem, "metrics.jsonl"), time.monotonic()
            times: list[float] = []
            process = self._start(("train", config, folder), log, log)
            while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
                ours = journal.read_text().count("\n") if journal.exists() else 0
                if (ours or Path(log.name).read_text().count("steps/sec")) > len(times):
                    times.append(time.monotonic() - start)
                time.sleep(0.01)
            process.returncode = ended[1]
            _require_success(ended[1], log)
        # The second step still fills buffers.
        steps = [after - before for before, after in itertools.pairwise(times[1:])]
        return times[0], steps, 1024 * ended[2].ru_maxrss

    def _start(
        self, arguments: tuple[object, ...], out: IO[str] | int, err: IO[str]
    ) -> subprocess.Popen[str]:
        command = [self.python, "-u", "-m", f"benchmarks.speed.{self.module}", *map(str, arguments)]
        return subprocess.Popen(command, cwd=ROOT, stdout=out, stderr=err, text=True)


def _require_success(status: int, log: IO[str]) -> None:
    if status:
        log.seek(0)
        raise SystemExit(log.read()[-3000:])
