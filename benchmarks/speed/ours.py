"""Our side of each row: python -m benchmarks.speed.ours TASK CONFIG [PATH]. Prints JSON."""

import contextlib
import io
import json
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import orbit
import tensorflow as tf

from benchmarks.speed import lowered
from benchmarks.speed.timing import measure
from deeplab.datasets.builtin import builtin_dataset
from deeplab.datasets.segmentation import Segmentation
from deeplab.methods.base import Method
from deeplab.methods.catalog import method_of
from deeplab.metrics.overlap import Overlap
from deeplab.metrics.panoptic_quality import PanopticQuality
from deeplab.models.config import load_config
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.types import Batch, DenseOutputs
from trainer.distributed.strategy import choose_devices
from trainer.jobs import restore
from trainer.jobs.evaluating import SingleEvaluation
from trainer.jobs.experiment import Experiment
from trainer.jobs.run import run_job
from trainer.reporting.terminal import Terminal
from trainer.runner_utils import create_dataset
from trainer.training.step import TrainingStep


def build(config: ExperimentOptions) -> Method:
    return method_of(config)(config, builtin_dataset(config.train_dataset_options.dataset))


def read(config: ExperimentOptions, count: str) -> list[float]:
    options = config.train_dataset_options
    batches, per = iter(create_dataset(options, True)), int(count) * options.batch_size
    return measure(lambda: [next(batches) and None for _ in range(int(count))], per=per)


def weigh(config: ExperimentOptions) -> list[float]:
    batch = next(iter(create_dataset(config.train_dataset_options, True)))
    return [sum(values[0].numpy().nbytes for values in batch)]


def postprocess(config: ExperimentOptions, scene: str) -> list[float]:
    arrays = np.load(scene)
    outputs = DenseOutputs(*(tf.constant(arrays[name]) for name in DenseOutputs._fields[:3]))
    program = tf.function(build(config).postprocess, jit_compile=True, autograph=False)
    return measure(lambda: program(outputs, tuple(outputs.semantic_logits.shape[:2])))


def pq(config: ExperimentOptions, scene: str) -> list[float]:
    info, arrays = builtin_dataset(config.eval_dataset_options.dataset), np.load(scene)
    metric, labels = PanopticQuality(info), (arrays["truth"], arrays["prediction"])
    return measure(
        lambda: metric.update(Overlap.between(*(Segmentation.from_label(m, info) for m in labels)))
    )


def evaluate(config: ExperimentOptions, checkpoint: str) -> list[float]:
    config.model_options.initial_checkpoint = checkpoint
    experiment = Experiment(config, "eval", "ram://unused")
    job = SingleEvaluation(experiment, choose_devices(), Terminal(quiet=True))
    restore.restore_initial_model(job.model, config, "")
    evaluator = job.evaluator
    controller = orbit.Controller(global_step=job.global_step, evaluator=evaluator)

    def once() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            controller.evaluate()
        evaluator.accumulator.scores(detailed_ap=False)

    return measure(once)


def train(config: ExperimentOptions, folder: str) -> list[float]:
    run_job(config, "train", folder)
    return []


def lower(config: ExperimentOptions, prefix: str) -> list[float]:
    config.trainer_options.precision = "bfloat16"
    step = TrainingStep(build(config), config, orbit.utils.create_global_step())
    batch = next(iter(create_dataset(config.train_dataset_options, True)))

    def program(tensors: Mapping[str, tf.Tensor]) -> Any:
        return step(Batch(**tensors)).losses[-1]

    compiled = tf.function(program, jit_compile=True, autograph=False)
    lowered.save(compiled, batch._asdict(), prefix)
    return []


if __name__ == "__main__":
    task, path, *arguments = sys.argv[1:]
    print(json.dumps(globals()[task](load_config(path), *arguments)))
