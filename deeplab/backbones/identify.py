"""Finds the backbone that a weights file was made for."""

from deeplab.backbones.base import BackboneSettings
from deeplab.backbones.catalog import BACKBONES
from deeplab.errors import WeightsError
from deeplab.layers.conv import Conv
from deeplab.layers.linear import Linear
from deeplab.weights.mapping import Renames, map_tensors
from deeplab.weights.tensor_file import TensorFile


def identify_backbone(file: TensorFile, renames: Renames = ()) -> str | None:
    """The largest backbone, at its default settings, all of whose kernels the file has.

    Layers know their widths before they have variables, so no network needs to be built.
    """
    fits, strangers = {}, set()
    for name, family in BACKBONES.items():
        if family.build in strangers:
            continue
        backbone = family.build(name, BackboneSettings())
        widths = {
            f"encoder/{key}/kernel": part.channels
            for key, part in backbone.walk()
            if isinstance(part, Conv | Linear) and part.channels and backbone.is_pretrained(key)
        }
        mapping = map_tensors(file, backbone, widths, renames)
        shapes = mapping.shapes
        if not shapes:  # Siblings share at least their first tensors.
            strangers.add(family.build)
        elif not mapping.objection and all(
            shapes.get(k, ())[-1:] == (n,) for k, n in widths.items()
        ):
            fits[name] = len(widths), len(shapes)  # Siblings may differ in other tensors alone.
    return max(fits, key=fits.__getitem__, default=None)


def require_backbone(file: TensorFile, source: str) -> str:
    if not (name := identify_backbone(file)):
        raise WeightsError(f"{source} holds none of the backbones in docs/models.md.")
    return name
