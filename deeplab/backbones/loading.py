"""Loads weights as a config's backbone options say, and names the backbone that misfits are for."""

import re
from collections.abc import Mapping
from typing import Any

from deeplab.backbones.identify import identify_backbone
from deeplab.config.validator import ConfigValidator
from deeplab.datasets.builtin import builtin_dataset
from deeplab.datasets.info import DatasetInfo
from deeplab.errors import WeightsError
from deeplab.protos.model_pb2 import ModelOptions
from deeplab.weights.load import OtherBackboneError, load_weights
from deeplab.weights.pretrained_config import PADDINGS
from deeplab.weights.report import LoadReport
from deeplab.weights.sources import published_names

# The dataset that a word in a published checkpoint's name stands for. The first that fits counts.
_PUBLISHED_ON = {
    "semkitti": "semkitti_dvps",
    "kitti": "kitti_step",
    "cityscapes": "cityscapes_panoptic",
    "coco": "coco_panoptic",
    "ade20k": "ade20k_panoptic",
}


def load_for_config(
    source: str,
    items: Mapping[str, Any],
    options: ModelOptions.BackboneOptions | None = None,
    *,
    complete: bool = False,
    classes: DatasetInfo | None = None,
    source_dataset: str = "",
) -> LoadReport:
    """`load_weights`, with the renames and conventions of `options`.

    `source_dataset` names the built-in table of a checkpoint that does not state its classes.
    """
    if source in published_names() and not source_dataset:
        source_dataset = next((name for word, name in _PUBLISHED_ON.items() if word in source), "")
    options = options or ModelOptions.BackboneOptions()
    renames = [(rename.pattern, rename.replacement) for rename in options.weight_renames]
    conventions = {
        field.name: value if field.has_presence else tuple(value)
        for field, value in options.weight_conventions.ListFields()
    }
    try:
        return load_weights(
            source,
            items,
            complete=complete,
            renames=renames,
            conventions=conventions,
            classes=classes,
            source_classes=builtin_dataset(source_dataset) if source_dataset else None,
        )
    except OtherBackboneError as error:
        name = identify_backbone(error.file, renames)
        fix = f'They fit name: "{name}" at its default size.' if name else "Change one of the two."
        headline, newline, details = str(error).partition("\n")
        raise WeightsError(f"{headline} {fix}{newline}{details}") from None


def check_loading(backbone: ConfigValidator) -> None:
    for rename in backbone.each("weight_renames"):
        rename.present("pattern")
        try:
            re.sub(rename.options.pattern, rename.options.replacement, "")
        except (re.error, IndexError) as error:
            rename.refuse("pattern", f"is not a regular expression with its replacement: {error}.")
    conventions = backbone["weight_conventions"]
    for name in ("mean", "std"):
        count = len(getattr(conventions.options, name))
        conventions.require(count in (0, 3), name, "must be three numbers: red, green and blue.")
    if conventions.options.HasField("padding"):
        conventions.choice("padding", PADDINGS)
