"""A model and its optimizer groups in a few lines."""

import collections
import math
from collections.abc import Sequence

import tensorflow as tf

from deeplab.architectures.base import Architecture
from deeplab.architectures.catalog import architecture_of
from deeplab.architectures.validate import check_config, match_class_count, stated_class_count
from deeplab.config.splits import stated_classes
from deeplab.datasets.info import Category, DatasetInfo
from deeplab.errors import ConfigError
from deeplab.protos.config_pb2 import ExperimentOptions
from trainer.optimizers import Group, split_variables
from trainer.tables import plain_table
from trainer.terminal import Terminal


def describe_model(architecture: Architecture) -> str:
    encoder = architecture.network.encoder
    return (
        f"Model: {architecture.title} on {encoder.variant}, "
        f"output stride {encoder.strides['res5']}, "
        f"{architecture.info.num_classes} classes, {architecture.precision}"
    )


def describe_groups(config: ExperimentOptions, groups: Sequence[Group]) -> str:
    solver = config.trainer_options.solver_options
    lines = [
        f"Optimizer: {solver.optimizer}, {solver.training_number_of_steps:,} steps on a "
        f"{solver.learning_policy} schedule, {solver.warmup_steps:,} of them warm-up"
    ]
    for group in groups:
        rate = solver.base_learning_rate * group.multiplier
        lines.append(
            f"  {group.title:<9}{group.parameters:>13,} parameters in {len(group.variables):>4} "
            f"variables, {f'learning rate {rate:.3g}' if rate else 'frozen'}"
        )
    return "\n".join(lines)


def print_summary(config: ExperimentOptions) -> None:
    """Reads no data and no weights."""
    terminal = Terminal()
    for note in check_config(config):
        terminal.say(f"Note: {note}")
    architecture = architecture_of(config)(config, _classes_without_data(config))
    network = architecture.network
    terminal.say(describe_model(architecture))

    modules = plain_table(["Module", "Parameters"])
    sizes: collections.Counter[str] = collections.Counter()
    for key, variable in network.variables_by_key().items():
        sizes[key.partition("/")[0]] += math.prod(variable.shape) * variable.trainable
    for name, size in sizes.items():
        modules.add_row(name, f"{size:,}")
    modules.add_row("Total", f"{sizes.total():,}", style="bold")
    terminal.show(modules)

    if len(crop := config.train_dataset_options.crop_size) == 2:
        trace = tf.function(network.encoder, autograph=False).get_concrete_function
        shapes = trace(tf.TensorSpec([1, *crop, architecture.encoder_channels])).output_shapes
        features = plain_table([f"Feature of a {crop[0]} x {crop[1]} crop", "Stride", "Shape"])
        for name, stride in network.encoder.strides.items():
            if not name.startswith("stage"):
                features.add_row(name, str(stride), " x ".join(map(str, shapes[name][1:])))
        terminal.show(features)
    groups = split_variables(network, config.trainer_options.solver_options)
    terminal.say(describe_groups(config, groups))


def _classes_without_data(config: ExperimentOptions) -> DatasetInfo:
    splits = (config.train_dataset_options, config.eval_dataset_options)
    if info := next(filter(None, map(stated_classes, splits)), None):
        match_class_count(config, info)
        return info
    if not (count := stated_class_count(config)):
        field = architecture_of(config).class_count_field
        raise ConfigError(
            f"model_options.{field}: is missing, and a summary reads no data to find it."
        )
    categories = tuple(Category(number, f"class {number}", False) for number in range(count))
    return DatasetInfo.of(categories)
