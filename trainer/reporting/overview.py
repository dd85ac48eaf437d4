"""A model and its optimizer groups in a few lines."""

import collections
import math
from collections.abc import Sequence

import tensorflow as tf

from deeplab.datasets.info import Category, DatasetInfo
from deeplab.errors import ConfigError
from deeplab.methods.base import Method, ParameterGroup
from deeplab.methods.catalog import method_of
from deeplab.models.build import build_model, classes_in
from deeplab.models.validate import check_config, stated_class_count
from deeplab.protos.config_pb2 import ExperimentOptions
from trainer.reporting.tables import plain_table
from trainer.reporting.terminal import Terminal


def describe_model(model: Method) -> str:
    encoder = model.network.encoder
    return (
        f"Model: {model.title} on {encoder.variant}, "
        f"output stride {encoder.strides['res5']}, "
        f"{model.info.num_classes} classes, {model.precision}"
    )


def describe_groups(config: ExperimentOptions, groups: Sequence[ParameterGroup]) -> str:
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
    model = build_model(config, classes_in(config) or _numbered_classes(config))
    network = model.network
    terminal.say(describe_model(model))

    modules = plain_table(["Module", "Parameters"])
    sizes: collections.Counter[str] = collections.Counter()
    for key, variable in network.variables_by_key().items():
        sizes[key.partition("/")[0]] += math.prod(variable.shape) * variable.trainable
    for name, size in sizes.items():
        modules.add_row(name, f"{size:,}")
    modules.add_row("Total", f"{sizes.total():,}", style="bold")
    terminal.show(modules)

    if (
        len(crop := config.train_dataset_options.crop_size) == 2
        and "res1" in network.encoder.strides
    ):
        trace = tf.function(network.encoder, autograph=False).get_concrete_function
        shapes = trace(tf.TensorSpec([1, *crop, model.encoder_channels])).output_shapes
        features = plain_table([f"Feature of a {crop[0]} x {crop[1]} crop", "Stride", "Shape"])
        for name, stride in network.encoder.strides.items():
            if not name.startswith("stage"):
                features.add_row(name, str(stride), " x ".join(map(str, shapes[name][1:])))
        terminal.show(features)
    groups = model.parameter_groups(
        config.trainer_options.solver_options.backbone_learning_rate_multiplier
    )
    terminal.say(describe_groups(config, groups))


def _numbered_classes(config: ExperimentOptions) -> DatasetInfo:
    if not (count := stated_class_count(config)):
        field = method_of(config).class_count_field
        raise ConfigError(
            f"model_options.{field}: is missing, and a summary reads no data to find it."
        )
    categories = tuple(Category(number, f"class {number}", False) for number in range(count))
    return DatasetInfo.of(categories)
