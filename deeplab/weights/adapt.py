"""Starts a model from one that is nearly like it: with fewer input channels, or other classes."""

import json
from collections import abc
from typing import NamedTuple

import numpy as np

from deeplab.errors import some_of
from deeplab.weights.checkpoint import CLASSES, Variable
from deeplab.weights.mapping import Mapping
from deeplab.weights.tensor_file import TensorFile

_CLASS_LAYER = "semantic_last_layer/"


class Adaptation(NamedTuple):
    values: np.ndarray
    note: str


def stored_classes(file: TensorFile) -> list[str]:
    """The class names that a checkpoint of ours states."""
    return json.loads(bytes(file.read(CLASSES))) if CLASSES in file.shapes else []


def adapt(
    mapping: Mapping,
    variables: abc.Mapping[str, Variable],
    theirs: abc.Sequence[str],
    ours: abc.Sequence[str],
) -> dict[str, Adaptation]:
    """New values by key. `theirs` and `ours` are class names, or empty where not known."""
    adaptations, shapes = {}, mapping.shapes
    for key in shapes.keys() & variables.keys():
        old, new, rule = shapes[key], tuple(variables[key].shape), mapping.rules[key]
        is_stem = key.startswith("encoder/") and len(new) == 4 and (old[2:3], new[2]) == ((3,), 7)
        if is_stem and (*old[:2], old[3]) == (*new[:2], new[3]):
            values = np.zeros(new, np.float32)
            values[:, :, :3] = rule.convert(mapping.file.read(rule.source))
            note = f"{key} was widened from 3 input channels to 7. The new ones start at zero."
            adaptations[key] = Adaptation(values, note)
        are_other_classes = ours and old[-1:] == (len(theirs),) and list(theirs) != list(ours)
        if key.startswith(_CLASS_LAYER) and are_other_classes and old[:-1] == new[:-1]:
            stored = rule.convert(mapping.file.read(rule.source))
            adaptations[key] = _by_class_name(stored, variables[key].numpy(), theirs, ours)
    return adaptations


def _by_class_name(
    stored: np.ndarray, fresh: np.ndarray, theirs: abc.Sequence[str], ours: abc.Sequence[str]
) -> Adaptation:
    known = {name.casefold(): number for number, name in enumerate(theirs)}
    values, new = np.array(fresh), [name for name in ours if name.casefold() not in known]
    for number, name in enumerate(ours):
        if name not in new:
            values[..., number] = stored[..., known[name.casefold()]]
    note = f"The class layer keeps {len(ours) - len(new)} of {len(ours)} classes, matched by name."
    return Adaptation(values, f"{note} These start fresh: {some_of(new)}." if new else note)
