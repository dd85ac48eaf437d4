"""Our side of each row: python -m benchmarks.speed.ours TASK CONFIG [PATH]. Prints JSON."""

import contextlib
import io
import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import orbit
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from benchmarks.speed import lowered
from benchmarks.speed.timing import measure
from deeplab.datasets.builtin import builtin_dataset
from deeplab.datasets.segmentation import Segmentation
from deeplab.export import tflite
from deeplab.inference.predictor import Predictor
from deeplab.io.photos import read_photo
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
from trainer.training.launching import Launcher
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


def step(config: ExperimentOptions, batch_file: str) -> list[float]:
    model, counter = build(config), orbit.utils.create_global_step()
    batch = next(iter(create_dataset(config.train_dataset_options, True, grid=model.grid)))
    np.savez(batch_file, image=batch.image, label=batch.label)
    training, strategy = TrainingStep(model, config, counter), tf.distribute.get_strategy()
    launch = Launcher(training, strategy, counter, xla=False)
    return measure(lambda: launch(lambda: batch).applied.numpy(), per=len(batch.image))


def call(config: ExperimentOptions, run: str, photos: str) -> list[float]:
    predictor, images = Predictor.from_run(run), _some_photos(photos)
    return measure(lambda: [predictor(image).panoptic for image in images], per=len(images))


def call_tflite(config: ExperimentOptions, run: str, photos: str) -> list[float]:
    images = _some_photos(photos)
    content = tflite.convert(Predictor.from_run(run), images[0].shape[:2])
    predict = Interpreter(model_content=content, num_threads=os.cpu_count()).get_signature_runner()
    return measure(lambda: [predict(input_tensor=image) for image in images], per=len(images))


def _some_photos(folder: str) -> list[np.ndarray]:
    return [read_photo(str(path)) for path in sorted(Path(folder).iterdir())[:4]]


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
