"""The time that the host takes to launch one training step on many replicas.

python -m benchmarks.host_time [REPLICAS]

Logical CPUs stand in for GPUs, in a job of Panoptic-DeepLab on ResNet-50 with tiny crops. On each
replica, the step is one call that is handed every variable and a key for every collective, as a
compiled step is, and that computes nothing. So what is timed is the host's part: fetching batches,
Python, and TensorFlow's runtime up to the launch.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any
from unittest import mock

import tensorflow as tf

from deeplab.layers.norm import BatchNorm
from deeplab.models.config import load_config
from deeplab.types import Batch
from trainer import runner_utils
from trainer.jobs.run import run_job
from trainer.runner_utils import create_dataset
from trainer.training.loop import Trainer
from trainer.training.step import StepReport, TrainingStep

_RECIPE = "configs/coco/panoptic_deeplab/resnet50_os32.textproto"
_OVERRIDES = (
    "model_options.initial_checkpoint=",
    "model_options.panoptic_deeplab.semantic_head.output_channels=",
    "trainer_options.solver_options={training_number_of_steps: 500}",
    "train_dataset_options={generated_scenes {size: 33} crop_size: [33, 33] batch_size: 8}",
)


def idle_step(step: TrainingStep, batch: Batch) -> StepReport:
    network, graph = step._model.network, tf.compat.v1.get_default_graph()
    handles = [variable.value.handle for variable in (*network.weights, *step.state().values())]
    norms = sum(isinstance(layer, BatchNorm) for _, layer in network.walk())
    keys = [  # Each batch norm has two collectives, and the gradients one.
        graph.capture_call_time_value(lambda: tf.constant(1), tf.TensorSpec([], tf.int32))
        for _ in range(2 * norms + 1)
    ]

    @tf.function(autograph=False, experimental_attributes={"_noinline": True})
    def launch(batch: Batch, handles: Any, keys: Any) -> StepReport:
        return StepReport(
            tf.ones(len(step.loss_names)), tf.zeros(0), tf.constant(True), tf.constant(False)
        )

    return launch(batch, handles, keys)


def main(replicas: str = "8") -> None:
    (cpu,) = tf.config.list_physical_devices("CPU")
    logical = [tf.config.LogicalDeviceConfiguration()] * int(replicas)
    tf.config.set_logical_device_configuration(cpu, logical)
    milliseconds, train_step = [], Trainer.train_step

    def timed(trainer: Trainer, batches: Iterator[Any]) -> None:
        start = time.perf_counter()
        train_step(trainer, batches)
        milliseconds.append(1000 * (time.perf_counter() - start))

    def replayed(*arguments: Any, **options: Any) -> tf.data.Dataset:
        """Making batches is the work of other cores."""
        return create_dataset(*arguments, **options).take(1).cache().repeat()

    with (
        mock.patch.object(runner_utils, "create_dataset", replayed),
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(TrainingStep, "__call__", idle_step),
        mock.patch.object(Trainer, "train_step", timed),
    ):
        run_job(load_config(_RECIPE, _OVERRIDES), "train", folder)
    print(f"{statistics.mean(milliseconds[100:]):.1f} ms a step")


if __name__ == "__main__":
    main(*sys.argv[1:])
