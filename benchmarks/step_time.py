"""Times a config's training step on generated labels, with and without XLA.

python benchmarks/step_time.py CONFIG [path.to.field=VALUE]...
"""

import statistics
import sys
import time

import orbit
import tensorflow as tf

from deeplab.architectures.catalog import architecture_of
from deeplab.config.load import load_config
from trainer.experiment import Experiment
from trainer.runner_utils import create_dataset
from trainer.step import TrainingStep

REPEATS = 5


def main(path: str, *overrides: str) -> None:
    experiment = Experiment.prepare(load_config(path, overrides), "train", "ram://unused")
    config = experiment.config
    architecture = architecture_of(config)(config, experiment.info)
    step = TrainingStep(architecture, orbit.utils.create_global_step())
    batch = next(iter(create_dataset(config.train_dataset_options, is_training=True)))
    for xla in (False, True):
        run = tf.function(step.__call__, jit_compile=xla, autograph=False)
        seconds = []
        for _ in range(1 + REPEATS):
            start = time.perf_counter()
            run(batch).losses.numpy()
            seconds.append(time.perf_counter() - start)
        first, median = seconds[0], statistics.median(seconds[1:])
        print(f"xla={xla}: first step {first:.1f} s, then {1000 * median:.0f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
