"""DeepLab2's side of each row, through its public functions. It takes the arguments of `ours`."""

import json
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import orbit
import tensorflow as tf
from deeplab2 import config_pb2
from deeplab2.data.dataset import MAP_NAME_TO_DATASET_INFO
from deeplab2.evaluation.panoptic_quality import PanopticQuality
from deeplab2.model.loss.loss_builder import DeepLabFamilyLoss
from deeplab2.model.post_processor.post_processor_builder import get_post_processor
from deeplab2.trainer import runner_utils, train_lib
from deeplab2.trainer.evaluator import Evaluator
from deeplab2.trainer.trainer import Trainer
from google.protobuf import text_format

from benchmarks.speed import lowered
from benchmarks.speed.timing import measure


def facts(config: Any) -> Any:
    return MAP_NAME_TO_DATASET_INFO[config.train_dataset_options.dataset]


def build(config: Any) -> tuple[Any, Any]:
    """The model and its loss."""
    info, crop = facts(config), list(config.train_dataset_options.crop_size)
    model = train_lib.create_deeplab_model(config, info)
    train_lib.build_deeplab_model(model, crop)
    classes = (
        info.num_classes,
        info.ignore_label,
        info.ignore_depth,
        info.class_has_instances_list,
    )
    options = (config.trainer_options.loss_options, config.model_options)
    return model, DeepLabFamilyLoss(*options, *classes, model.auxiliary_output_number)


def read(config: Any, count: str) -> list[float]:
    options = config.train_dataset_options
    batches, per = iter(runner_utils.create_dataset(options, True)), int(count) * options.batch_size
    return measure(lambda: [next(batches) and None for _ in range(int(count))], per=per)


def weigh(config: Any) -> list[float]:
    batch = next(iter(runner_utils.create_dataset(config.train_dataset_options, True)))
    return [sum(values[0].numpy().nbytes for values in batch.values())]


def postprocess(config: Any, scene: str) -> list[float]:
    arrays, process = np.load(scene), get_post_processor(config, facts(config))
    names = ("semantic_logits", "center_heatmap", "offset_map")
    outputs = {name: tf.constant(np.atleast_3d(arrays[name])[None]) for name in names}
    program = tf.function(
        lambda maps: process({**maps, "semantic_probs": tf.nn.softmax(maps["semantic_logits"])})
    )
    return measure(lambda: program(outputs))


def pq(config: Any, scene: str) -> list[float]:
    info, arrays = facts(config), np.load(scene)
    metric = PanopticQuality(
        info.num_classes, info.ignore_label, info.panoptic_label_divisor, 256**3
    )
    labels = [tf.constant(arrays[name]) for name in ("truth", "prediction")]
    return measure(lambda: metric.update_state(*labels))


def evaluate(config: Any, checkpoint: str) -> list[float]:
    model, loss = build(config)
    runner_utils.maybe_load_checkpoint(checkpoint, model.checkpoint_items)
    with tempfile.TemporaryDirectory() as folder:
        evaluator = Evaluator(config, model, loss, orbit.utils.create_global_step(), folder)
        evaluator.evaluate(tf.constant(2))  # A whole pass would be a long warm-up.
        steps = tf.constant(config.evaluator_options.eval_steps)
        return measure(lambda: evaluator.evaluate(steps), warm_up=False)


def train(config: Any, folder: str) -> list[float]:
    train_lib.run_experiment("train", config, folder, None, 0)
    return []


def lower(config: Any, prefix: str) -> list[float]:
    model, loss = build(config)
    trainer = Trainer(config, model, loss, orbit.utils.create_global_step())

    def program(tensors: Mapping[str, tf.Tensor]) -> tf.Tensor:
        trainer._train_step(tensors)
        return trainer._train_loss_metric_dict["total_loss"].result()

    batch = next(iter(trainer.train_dataset))
    lowered.save(tf.function(program, jit_compile=True), batch, prefix)
    return []


if __name__ == "__main__":
    task, path, *arguments = sys.argv[1:]
    config = config_pb2.ExperimentOptions()
    text_format.Parse(Path(path).read_text(), config, allow_unknown_field=True)
    print(json.dumps(globals()[task](config, *arguments)))
