"""Starts a model from one that is nearly like it: with fewer input channels, or other classes."""

import json
from collections import abc
from typing import NamedTuple

import numpy as np

from deeplab.datasets.info import DatasetInfo
from deeplab.errors import some_of
from deeplab.layers.base import Role
from deeplab.weights.checkpoint import CLASSES, THINGS, Variable
from deeplab.weights.mapping import Mapping
from deeplab.weights.tensor_file import TensorFile

_NO_SEGMENT = ""


class Adaptation(NamedTuple):
    values: np.ndarray
    note: str


class Classes(NamedTuple):
    """A model's class names, in the order of each kind of class layer. Empty where not known."""

    of_pixels: abc.Sequence[str] = ()
    of_masks: abc.Sequence[str] = ()  # Things, stuff, and "no segment".
    of_queries: abc.Sequence[str] = ()  # The table less void, and "no segment".

    @classmethod
    def of(cls, info: DatasetInfo | None) -> "Classes":
        if info is None:
            return cls()
        names = [category.name for category in info.categories]
        orders = (info.thing_classes + info.stuff_classes, info.scored_classes)
        return cls(names, *([*(names[n] for n in order), _NO_SEGMENT] for order in orders))

    @classmethod
    def stored(cls, file: TensorFile, ours: DatasetInfo | None) -> "Classes":
        """What a file states. Where it names no things, they are taken for `ours`."""
        if ours is None or not (CLASSES in file.shapes or file.card.has_class_names):
            return cls()
        void = [c.name for n, c in enumerate(ours.categories) if n == ours.ignore_label]
        names = list(file.card.class_names)
        if CLASSES in file.shapes:
            names = json.loads(bytes(file.read(CLASSES)))
        else:
            names[ours.ignore_label : ours.ignore_label] = void
        things = {category.name for category in ours.categories if category.is_thing}
        if THINGS in file.shapes:
            things = {names[number] for number in json.loads(bytes(file.read(THINGS)))}
        scored = [name for name in names if name not in void]
        ordered = sorted(scored, key=lambda name: name not in things)
        return cls(names, [*ordered, _NO_SEGMENT], [*scored, _NO_SEGMENT])

    def are_reordered(self, other: "Classes") -> bool:
        """Whether each class of one has exactly one namesake in the other."""
        own, others = ([name.casefold() for name in c.of_pixels] for c in (self, other))
        return sorted(own) == sorted(others) and len(set(own)) == len(own)


def adapt(
    mapping: Mapping,
    variables: abc.Mapping[str, Variable],
    roles: abc.Mapping[str, Role],
    theirs: Classes,
    ours: Classes,
) -> dict[str, Adaptation]:
    """New values for the class layers, by key."""
    adaptations, shapes = {}, mapping.shapes
    for key in shapes.keys() & variables.keys():
        old, new, rule = shapes[key], tuple(variables[key].shape), mapping.rules[key]
        for role, there, here in zip(
            (Role.PIXEL_CLASSES, Role.MASK_CLASSES, Role.QUERY_CLASSES), theirs, ours, strict=True
        ):
            fits = old == (*new[:-1], len(there)) and new[-1:] == (len(here),)
            if roles.get(key) == role and fits and there != here:
                stored = rule.convert(mapping.file.read(rule.source))
                values = _by_class_name(stored, variables[key].numpy(), there, here)
                adaptations[key] = Adaptation(values, _describe(theirs.of_pixels, ours.of_pixels))
    return adaptations


def widen_stem(mapping: Mapping, variables: abc.Mapping[str, Variable]) -> dict[str, Adaptation]:
    adaptations, shapes = {}, mapping.shapes
    for key in shapes.keys() & variables.keys():
        old, new, rule = shapes[key], tuple(variables[key].shape), mapping.rules[key]
        is_stem = key.startswith("encoder/") and len(new) == 4 and old[2:3] == (3,) < new[2:3]
        if is_stem and (*old[:2], old[3]) == (*new[:2], new[3]):
            values = np.zeros(new, np.float32)
            values[:, :, :3] = rule.convert(mapping.file.read(rule.source))
            note = f"{key} was widened from 3 input channels to {new[2]}. The rest start at zero."
            adaptations[key] = Adaptation(values, note)
    return adaptations


def _by_class_name(
    stored: np.ndarray, fresh: np.ndarray, theirs: abc.Sequence[str], ours: abc.Sequence[str]
) -> np.ndarray:
    known, values = {name.casefold(): n for n, name in enumerate(theirs)}, np.array(fresh)
    for number, name in enumerate(ours):
        if name.casefold() in known:
            values[..., number] = stored[..., known[name.casefold()]]
    return values


def _describe(theirs: abc.Sequence[str], ours: abc.Sequence[str]) -> str:
    known = {name.casefold() for name in theirs}
    new = [name for name in ours if name.casefold() not in known]
    note = f"The class layer keeps {len(ours) - len(new)} of {len(ours)} classes, matched by name."
    return f"{note} These start fresh: {some_of(new)}." if new else note
