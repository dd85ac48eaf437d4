"""The one loader: matches a file against a model, refuses what is wrong, and reports the rest."""

import dataclasses
import re
from collections import abc
from typing import Any

import numpy as np

from deeplab.datasets.info import DatasetInfo
from deeplab.errors import WeightsError, some_of
from deeplab.layers.base import Role
from deeplab.weights.adapt import Adaptation, Classes, adapt, widen_stem
from deeplab.weights.checkpoint import THRESHOLDS, CheckpointFile, Variable, roles_of, variables_of
from deeplab.weights.encoder import Encoder
from deeplab.weights.mapping import Mapping, Renames, map_tensors
from deeplab.weights.report import LoadReport
from deeplab.weights.sources import open_weights
from deeplab.weights.tensor_file import TensorFile

_TRUNK_BLOCK = re.compile(r"encoder/(_stage\d/_block\d+|stages/\d/layer_with_weights-\d+)/")


class OtherBackboneError(WeightsError):
    """Keeps the file, so that a caller who knows every backbone can say which one it is of."""

    def __init__(self, message: str, file: TensorFile) -> None:
        super().__init__(message)
        self.file = file


def load_weights(
    source: str | TensorFile,
    items: abc.Mapping[str, Any],
    *,
    complete: bool = False,
    renames: Renames = (),
    conventions: abc.Mapping[str, Any] | None = None,
    classes: DatasetInfo | None = None,
    source_classes: DatasetInfo | None = None,
) -> LoadReport:
    """Loads what fits into the named layers `items`, of which one is the "encoder".

    Raises `WeightsError`, with the model unchanged, if the pretrained part of the encoder would
    be left incomplete; with `complete`, if any variable would. `conventions` replaces fields of
    those that the file brings. Without `complete`, a first convolution is widened if need be. The
    class layers go by the names in `classes`, where the file or `source_classes` has its own.
    """
    file = open_weights(source) if isinstance(source, str) else source
    variables, encoder = variables_of(items), items["encoder"]
    if not any(key.startswith("encoder/") for key in variables):
        raise ValueError("The encoder has no variables yet. Call the model once before loading.")
    mapping = map_tensors(file, encoder, variables.keys(), renames)
    ours, stated = Classes.of(classes), Classes.stored(file, classes)
    theirs = Classes.of(source_classes) if source_classes else stated
    roles = roles_of(items)
    adapted = {} if complete else widen_stem(mapping, variables)
    if not complete or theirs.are_reordered(ours):
        adapted |= adapt(mapping, variables, roles, theirs, ours)
    name = source if str(source).startswith("hf://") else file.path
    report = _compare(name, mapping, variables, adapted)
    report.class_layers = [key for key, role in roles.items() if role != Role.INSTANCES]
    _require_enough(report, mapping, encoder, complete)
    # Public tables are spelt in many ways, so only the names that a checkpoint states must match.
    if complete and stated.of_pixels not in ((), ours.of_pixels) and not stated.are_reordered(ours):
        raise WeightsError(
            f"{name} knows the classes {some_of(stated.of_pixels, 8)}, but the config has "
            f"{some_of(ours.of_pixels, 8)}. Use the config that it was trained with."
        )

    unchanged = [key for key in report.loaded if key not in adapted]
    for key, adaptation in adapted.items():
        variables[key].assign(adaptation.values)
    if isinstance(file, CheckpointFile) and mapping.paths:
        file.restore({mapping.paths[key]: variables[key] for key in unchanged})
    else:
        for key in unchanged:
            rule = mapping.rules[key]
            variables[key].assign(rule.convert(file.read(rule.source)).astype(np.float32))
    if ruined := [key for key in report.loaded if not np.isfinite(variables[key].numpy()).all()]:
        raise WeightsError(
            f"{report.source} holds NaN or infinite values, in {some_of(ruined, 3)}. "
            "Use an earlier checkpoint."
        )
    if isinstance(encoder, Encoder):
        report.conventions = dataclasses.replace(mapping.conventions, **conventions or {})
        encoder.adopt(report.conventions)
        own = (key for key in report.missing if key.startswith("encoder/"))
        report.fresh = [key for key in own if not encoder.is_pretrained(key)]
    if isinstance(file, CheckpointFile) and (fitted := file.find(THRESHOLDS)):
        report.thresholds = bytes(file.read(fitted))
    return report


def _compare(
    source: object,
    mapping: Mapping,
    variables: abc.Mapping[str, Variable],
    adapted: abc.Mapping[str, Adaptation],
) -> LoadReport:
    report, shapes = LoadReport(str(source), skipped=mapping.skipped), mapping.shapes
    report.adapted = {key: adaptation.note for key, adaptation in adapted.items()}
    for key, variable in variables.items():
        if key not in shapes:
            report.missing.append(key)
        elif shapes[key] != tuple(variable.shape) and key not in adapted:
            report.mismatched[key] = (shapes[key], tuple(variable.shape))
        else:
            report.loaded.append(key)
    taken = {rule.source for key, rule in mapping.rules.items() if key in variables}
    report.unused = sorted(mapping.file.shapes.keys() - taken - set(report.skipped))
    return report


def _require_enough(report: LoadReport, mapping: Mapping, encoder: Any, complete: bool) -> None:
    is_pretrained = encoder.is_pretrained if isinstance(encoder, Encoder) else lambda key: True
    gaps = [key for key in report.not_loaded if key.startswith("encoder/") and is_pretrained(key)]
    # A deeper network of the same family fills every variable, and has blocks to spare.
    spare = [name for name in report.unused if _is_spare_block(name, mapping)]
    details = report.describe(limit=2).splitlines()[1:]  # Nothing is loaded after all.
    if gaps or spare or mapping.objection:
        name = f" {encoder.variant!r}" if isinstance(encoder, Encoder) else ""
        headline = f"{report.source} holds weights for another backbone than the encoder{name}."
        lines = [f"{headline} {mapping.objection}".rstrip(), *details[:8]]
        raise OtherBackboneError("\n".join(lines), mapping.file)
    if complete and report.not_loaded:
        headline = (
            f"{report.source} is not a trained model for this config: part of the network would "
            "stay random. Use the config that it was trained with."
        )
        raise WeightsError("\n".join([headline, *details[:8]]))


def _is_spare_block(name: str, mapping: Mapping) -> bool:
    if mapping.scheme:
        return any(rule.source == name for rule in mapping.rules.values())
    return bool(_TRUNK_BLOCK.search(name))
