"""The loader with what the levels above it lack: the config's options, and every backbone."""

import re
from collections.abc import Mapping
from typing import Any

from deeplab.backbones.identify import identify_backbone
from deeplab.config.review import Review
from deeplab.errors import WeightsError
from deeplab.protos.model_pb2 import ModelOptions
from deeplab.weights.conventions import PADDINGS
from deeplab.weights.load import OtherBackboneError, load_weights
from deeplab.weights.report import LoadReport


def load_for_config(
    source: str,
    items: Mapping[str, Any],
    options: ModelOptions.BackboneOptions | None = None,
    *,
    complete: bool = False,
) -> LoadReport:
    """`load_weights`, with the renames and conventions of `options`."""
    options = options or ModelOptions.BackboneOptions()
    renames = [(rename.pattern, rename.replacement) for rename in options.weight_renames]
    conventions = {
        field.name: value if field.has_presence else tuple(value)
        for field, value in options.weight_conventions.ListFields()
    }
    try:
        return load_weights(
            source, items, complete=complete, renames=renames, conventions=conventions
        )
    except OtherBackboneError as error:
        name = identify_backbone(error.file, renames)
        fix = f'They fit name: "{name}" at its default size.' if name else "Change one of the two."
        headline, newline, details = str(error).partition("\n")
        raise WeightsError(f"{headline} {fix}{newline}{details}") from None


def check_loading(backbone: Review) -> None:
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
