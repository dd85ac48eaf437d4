"""The runner's helpers that DeepLab2's users import, under the names that they know."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import keras
import tensorflow as tf

from deeplab.backbones.base import Backbone, BackboneSettings
from deeplab.backbones.catalog import BACKBONES
from deeplab.backbones.loading import load_for_config
from deeplab.config import check
from deeplab.config.validator import ConfigValidator
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.source import Source
from deeplab.datasets.splits import open_source
from deeplab.ops.resize import DEEPLAB_GRID, Grid
from deeplab.pipeline import batches
from deeplab.pipeline.options import create_augmentation, create_copy_paste, create_echo
from deeplab.protos.dataset_pb2 import DatasetOptions
from deeplab.protos.model_pb2 import ModelOptions
from deeplab.weights.report import LoadReport


def maybe_load_checkpoint(
    initial_checkpoint: str | None,
    load_dict: Mapping[str, Any],
    *,
    options: ModelOptions | None = None,
    classes: DatasetInfo | None = None,
) -> LoadReport | None:
    """Loads what fits from a checkpoint into built layers, and prints what did not.

    Args:
        initial_checkpoint: A prefix, a folder for its latest checkpoint, or any other source in
            docs/weights.md. Nothing happens if it is empty. The encoder may also lie under the
            Model Garden's `backbone/_encoder/`.
        load_dict: Layers by their name in the checkpoint, as in `network.checkpoint_items`.
        options: The config's, for its renames, conventions and `initial_checkpoint_dataset`.
        classes: The model's, to carry the class layer over by name.

    Raises:
        ValueError: `load_dict` has no "encoder", or the checkpoint does not fill all of the
            encoder's pretrained part.
    """
    if not initial_checkpoint:
        return None
    if "encoder" not in load_dict:
        raise ValueError(f'load_dict needs an "encoder", but has only {sorted(load_dict)}.')
    options = options or ModelOptions()
    report = load_for_config(
        str(initial_checkpoint),
        load_dict,
        options.backbone,
        classes=classes,
        source_dataset=options.initial_checkpoint_dataset,
    )
    print(report, flush=True)
    return report


def create_dataset(
    dataset_config: DatasetOptions,
    is_training: bool,
    only_semantic_annotations: bool = False,
    *,
    source: Source | None = None,
    grid: Grid = DEEPLAB_GRID,
    seed: int = 0,
    first_step: int = 0,
    accumulation_steps: int = 1,
    steps_per_batch: int = 1,
    encode: Callable[[tf.Tensor], tf.Tensor] | None = None,
    input_context: tf.distribute.InputContext | None = None,
) -> tf.data.Dataset:
    """Endless augmented `Batch`es for training, or one pass of `EvalBatch`es.

    Batches hold photos and label maps only: `Method.targets` makes the rest on the device.
    With `only_semantic_annotations` every instance number is 0. `source` saves opening the split
    again. Each step's batch comes in `accumulation_steps` parts. The other keywords are those of
    `deeplab.pipeline.batches.training_batches`.
    """
    if source is None:
        validator = ConfigValidator(dataset_config)
        check.check_values(validator)
        check.check_class_table(validator)
        check.check_split(validator, training=is_training)
        validator.raise_errors()
        source = open_source(dataset_config, training=is_training)
    batch_size, keep_instances = dataset_config.batch_size, not only_semantic_annotations
    if not is_training:
        return batches.evaluation_batches(
            source, batch_size=batch_size, keep_instances=keep_instances
        )
    return batches.training_batches(
        source,
        create_augmentation(dataset_config, grid),
        batch_size=batch_size // accumulation_steps,
        seed=seed,
        first_step=first_step * accumulation_steps,
        steps_per_batch=steps_per_batch,
        keep_instances=keep_instances,
        copy_paste=create_copy_paste(dataset_config),
        echo=create_echo(dataset_config),
        encode=encode,
        context=input_context,
    )


def create_loss_metric_dict(
    loss_names: Iterable[str], prefix: str = "train_"
) -> dict[str, keras.metrics.Mean]:
    """One float32 mean for each loss, keyed by the loss and named with `prefix`."""
    return {name: keras.metrics.Mean(prefix + name, dtype="float32") for name in loss_names}


def check_if_variable_in_backbone(
    variable: keras.Variable | tf.Variable,
    encoder_name: str,
    encoder_variable_names: Collection[str],
) -> bool:
    """Whether a variable goes to the backbone's optimizer instead of the head's.

    Args:
        variable: A variable of the model.
        encoder_name: The backbone's name. The encoders of "max_deeplab_s" and "max_deeplab_l"
            hold parts that belong with the head.
        encoder_variable_names: The `path` of each of the encoder's variables. A Keras 3 `name` is
            only "kernel", so if given those, this goes by the layers in the variable's own path.
    """
    path = getattr(variable, "path", variable.name)
    in_encoder = path in encoder_variable_names or (
        variable.name in encoder_variable_names
        and not {"encoder", encoder_name}.isdisjoint(path.split("/"))
    )
    return in_encoder and (
        encoder_name not in BACKBONES or _backbone(encoder_name).is_pretrained(path)
    )


@functools.cache
def _backbone(name: str) -> Backbone:
    return BACKBONES[name].build(name, BackboneSettings())
