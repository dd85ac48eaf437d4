"""Kills a run at random moments, and compares its end with that of an unbroken run.

python benchmarks/kills.py CONFIG FOLDER [KILLS]

Every third kill waits for a save to begin.
"""

import json
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from deeplab.models.config import load_config
from deeplab.weights.checkpoint import CheckpointFile


def start(config: str, folder: Path) -> subprocess.Popen[str]:
    flags = [f"--config_file={config}", f"--model_dir={folder}"]
    command = [sys.executable, "-u", "trainer/train.py", *flags]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def kill_once(config: str, run: Path, delay: float, *, in_save: bool) -> bool:
    """Returns whether a save was cut off."""
    with start(config, run.parent) as process:
        assert process.stdout
        next(line for line in process.stdout if line.startswith("Step "))
        time.sleep(delay)
        while in_save and process.poll() is None and not (run / ".partial").exists():
            time.sleep(0.001)
        if process.poll() is not None:
            raise SystemExit("The run ended before all kills were made. Give it more steps.")
        process.kill()
    return (run / ".partial").exists()


def main(config: str, folder: str, kills: str = "20") -> None:
    options = load_config(config)
    last_step = options.trainer_options.solver_options.training_number_of_steps
    runs = [Path(folder, name, options.experiment_name) for name in ("killed", "unbroken")]
    dice = random.Random(0)
    cut = [kill_once(config, runs[0], dice.random(), in_save=n % 3 == 0) for n in range(int(kills))]
    ends = []
    for run in runs:
        start(config, run.parent).communicate()
        file = CheckpointFile(f"{run}/ckpt-{last_step}")
        entries = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
        lines = [(entry["split"], entry["step"], entry.get("pq")) for entry in entries]
        ends.append(({key: file.read(key) for key in file.shapes}, lines))
    np.testing.assert_equal(ends[0], ends[1])
    print(f"{kills} kills, {sum(cut)} of them during a save. Identical to the unbroken run in")
    print(f"{len(ends[0][0])} tensors, and in the steps and PQ of {len(ends[0][1])} log lines.")


if __name__ == "__main__":
    main(*sys.argv[1:])
