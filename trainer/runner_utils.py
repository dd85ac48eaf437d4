"""The runner's helpers that DeepLab2's users import, under the names that they know."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import keras
import tensorflow as tf

from deeplab.architectures.inputs import create_augmentation, create_copy_paste
from deeplab.architectures.loading import load_for_config
from deeplab.config import check
from deeplab.config.review import Review
from deeplab.config.splits import open_source
from deeplab.data import pipeline
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.source import Source
from deeplab.protos.dataset_pb2 import DatasetOptions
from deeplab.protos.model_pb2 import ModelOptions
from deeplab.weights.encoder import is_pretrained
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
    seed: int = 0,
    first_step: int = 0,
    passes: int = 1,
    steps_per_batch: int = 1,
    input_context: tf.distribute.InputContext | None = None,
) -> tf.data.Dataset:
    """Endless augmented `Batch`es for training, or one pass of `EvalBatch`es.

    Batches hold photos and label maps only: `Architecture.targets` makes the rest on the device.
    With `only_semantic_annotations` every instance number is 0. `source` saves opening the split
    again. Each step's batch comes in `passes` parts. The other keywords are those of
    `deeplab.data.pipeline.training_batches`.
    """
    if source is None:
        review = Review(dataset_config)
        check.check_values(review)
        check.check_class_table(review)
        check.check_split(review, training=is_training)
        review.raise_errors()
        source = open_source(dataset_config, training=is_training)
    batch_size, keep_instances = dataset_config.batch_size, not only_semantic_annotations
    if not is_training:
        return pipeline.evaluation_batches(
            source, batch_size=batch_size, keep_instances=keep_instances
        )
    return pipeline.training_batches(
        source,
        create_augmentation(dataset_config),
        batch_size=batch_size // passes,
        seed=seed,
        first_step=first_step * passes,
        steps_per_batch=steps_per_batch,
        keep_instances=keep_instances,
        copy_paste=create_copy_paste(dataset_config),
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
    has_head_parts = encoder_name in ("max_deeplab_s", "max_deeplab_l")
    return in_encoder and (not has_head_parts or is_pretrained(path))
