"""The one loader: matches a file against a model, refuses what is wrong, and reports the rest."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from deeplab.errors import WeightsError, some_of
from deeplab.weights.checkpoint import CONVENTIONS, CheckpointFile, Variable, variables_of
from deeplab.weights.encoder import Conventions, Encoder, is_pretrained
from deeplab.weights.report import LoadReport, Shape
from deeplab.weights.rules import Rule, translate
from deeplab.weights.sources import SafetensorsFile, open_weights

# Where an encoder hangs in a checkpoint: in a whole model, inside the Model Garden's wrapper,
# or at the root.
_ENCODER_ROOTS = ("backbone/_encoder/", "encoder/", "")
_TRAINING_STATE = (
    "optimizer/",
    "backbone_optimizer/",
    "loss_scale/",
    "global_step",
    "save_counter",
)


def load_weights(source: str, items: Mapping[str, Any], *, complete: bool = False) -> LoadReport:
    """Loads what fits into the named layers `items`, of which one is the "encoder".

    Raises `WeightsError`, with the model unchanged, if the pretrained part of the encoder would
    be left incomplete; with `complete`, if any variable would.
    """
    file = open_weights(source)
    variables = variables_of(items)
    encoder = items["encoder"]
    if not any(key.startswith("encoder/") for key in variables):
        raise ValueError("The encoder has no variables yet. Call the model once before loading.")
    if isinstance(file, CheckpointFile):
        report, conventions = _load_checkpoint(file, variables, encoder, complete)
    else:
        report, conventions = _load_foreign(file, source, variables, encoder, complete)
    if ruined := [key for key in report.loaded if not np.isfinite(variables[key].numpy()).all()]:
        raise WeightsError(
            f"{report.source} holds NaN or infinite values, in {some_of(ruined, 3)}. "
            "Use an earlier checkpoint."
        )
    if isinstance(encoder, Encoder):
        encoder.adopt(conventions)
    return report


def _load_checkpoint(
    file: CheckpointFile, variables: Mapping[str, Variable], encoder: Any, complete: bool
) -> tuple[LoadReport, Conventions]:
    inner = [key.removeprefix("encoder/") for key in variables if key.startswith("encoder/")]
    root = next((r for r in _ENCODER_ROOTS if any(file.find(r + key) for key in inner)), "encoder/")
    paths = {
        key: root + key.removeprefix("encoder/") if key.startswith("encoder/") else key
        for key in variables
    }
    stored = {key: found for key, path in paths.items() if (found := file.find(path))}
    report = _compare(
        file.path, {key: file.shapes[name] for key, name in stored.items()}, variables
    )
    conventions = file.find(root + CONVENTIONS)
    spare = sorted(file.shapes.keys() - {*stored.values(), conventions})
    report.unused = [
        name for name in spare if not name.startswith(_TRAINING_STATE) and "_SLOT/" not in name
    ]
    _require_enough(report, encoder, complete)
    file.restore({paths[key]: variables[key] for key in report.loaded})
    return report, Conventions.from_json(file.read(conventions)) if conventions else Conventions()


def _load_foreign(
    file: SafetensorsFile,
    source: str,
    variables: Mapping[str, Variable],
    encoder: Any,
    complete: bool,
) -> tuple[LoadReport, Conventions]:
    known = translate(file.shapes, encoder.name_rules() if isinstance(encoder, Encoder) else {})
    rules = {f"encoder/{rule.target}": rule for rule in known if rule.target}
    shapes = {key: _transposed(file.shapes[rule.source], rule) for key, rule in rules.items()}
    report = _compare(source, shapes, variables)
    report.skipped = [rule.source for rule in known if not rule.target]
    taken = {rule.source for key, rule in rules.items() if key in variables}
    report.unused = sorted(file.shapes.keys() - taken - set(report.skipped))
    if rules.keys() - variables.keys():  # A deeper network of the family fills every variable.
        raise _another_backbone(report, encoder)
    _require_enough(report, encoder, complete)
    for key in report.loaded:
        rule = rules[key]
        variables[key].assign(
            np.transpose(file.read(rule.source), rule.axes or range(len(shapes[key])))
        )
    return report, file.conventions


def _transposed(shape: Shape, rule: Rule) -> Shape:
    fits = rule.axes and len(rule.axes) == len(shape)
    return tuple(shape[axis] for axis in rule.axes or ()) if fits else shape


def _compare(
    source: str, shapes: Mapping[str, Shape], variables: Mapping[str, Variable]
) -> LoadReport:
    report = LoadReport(source)
    for key, variable in variables.items():
        if key not in shapes:
            report.missing.append(key)
        elif shapes[key] != tuple(variable.shape):
            report.mismatched[key] = (shapes[key], tuple(variable.shape))
        else:
            report.loaded.append(key)
    return report


def _require_enough(report: LoadReport, encoder: Any, complete: bool) -> None:
    if any(key.startswith("encoder/") and is_pretrained(key) for key in report.not_loaded):
        raise _another_backbone(report, encoder)
    if complete and report.not_loaded:
        raise WeightsError(
            f"{report.source} is not a trained model for this config: part of the network would "
            f"stay random. Use the config that it was trained with.\n{_unmet(report)}"
        )


def _another_backbone(report: LoadReport, encoder: Any) -> WeightsError:
    name = f" {encoder.variant!r}" if isinstance(encoder, Encoder) else ""
    return WeightsError(
        f"{report.source} holds weights for another backbone than the encoder{name}. "
        f"Change model_options.backbone, or the weights.\n{_unmet(report)}"
    )


def _unmet(report: LoadReport) -> str:
    """The report without its first line, as nothing was loaded after all."""
    return report.describe(limit=2).partition("\n")[2]
