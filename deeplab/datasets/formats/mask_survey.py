"""How a folder's masks are to be read, as all of them together show. Where they cannot, it asks."""

import collections
import itertools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy  # Which loads its parts only as they are used.

from deeplab.datasets.formats.legend import Legend
from deeplab.datasets.formats.mask_files import GREY, Mask
from deeplab.datasets.rle import distinct
from deeplab.errors import DataError

VOID_VALUES = (255, 65535)
VOC_OUTLINE = 0xC0E0E0

_WHITE = 200  # Smoothed black and white reaches at least this.
_JPEG_MARGIN = 32  # How far JPEG moves flat black or white.
_MANY, _VERY_MANY = 8, 50  # Values in one mask: rare among classes, and unheard of.
_LEVELS_APART = 16


class MaskFacts(NamedTuple):
    path: str
    values: list[int]
    colors: list[int]  # Of each value.
    solid: set[int]  # The colours that somewhere fill 3 x 3 pixels, and so are more than edges.
    has_palette: bool
    is_color: bool
    is_lossy: bool
    has_alpha_ids: bool

    @classmethod
    def of(cls, path: str, mask: Mask) -> Self:
        values, pixels = distinct(mask.values), mask.values
        solid = values
        if len(values) > 2:
            is_flat = (pixels[:, :-2] == pixels[:, 1:-1]) & (pixels[:, 2:] == pixels[:, 1:-1])
            is_flat = is_flat[:-2] & is_flat[1:-1] & is_flat[2:]
            middle = pixels[1:-1, 1:-1]
            is_flat &= (middle == pixels[:-2, 1:-1]) & (middle == pixels[2:, 1:-1])
            solid = distinct(middle[is_flat]) if is_flat.any() else values[:0]
        colors = mask.colors_of(values)
        flags = mask.palette is not None, mask.is_color, mask.is_lossy, mask.has_alpha_ids
        return cls(
            path,
            values.tolist(),
            colors.tolist(),
            {*colors[np.isin(values, solid)].tolist()},
            *flags,
        )


def choose_encoding(masks: Sequence[MaskFacts], legend: Legend) -> str:
    """One of the choices of `DatasetOptions.mask_encoding`."""
    colors = {color for mask in masks for color in mask.colors}
    values = {value for mask in masks for value in mask.values}
    if _are_smoothed(masks, colors):
        if len(legend.names) > 2:
            raise DataError(
                f"{masks[0].path} is smoothed black and white, but {len(legend.names)} classes are "
                "named beside it. Export the masks as PNG, without smoothing."
            )
        return "levels"
    if lossy := next((mask.path for mask in masks if mask.is_lossy), None):
        raise DataError(f"{lossy} is a JPEG, which blurs all but black and white. Export PNGs.")
    if legend.colors and colors <= {*legend.colors, VOC_OUTLINE} and max(values) < 2**24:
        is_deep = any(max(mask.values) > 255 and not mask.is_color for mask in masks)
        if not is_deep:
            return "colors"
    if any(mask.is_color for mask in masks) or _palettes_disagree(masks, colors, values):
        return "colors"
    levels = np.array(sorted(values)) / (257 if max(values) == 65535 else 1)
    is_spread = len(levels) == len(legend.names) > 1 and values - legend.names.keys()
    return (
        "levels"
        if is_spread and np.allclose(levels, np.linspace(0, 255, len(levels)), atol=2)
        else "values"
    )


def choose_kind(value_sets: Sequence[set[int]], samples: Sequence[np.ndarray], folder: str) -> str:
    """ "class" or "instance", from each mask's values and a few whole masks.

    Instances are numbered anew in each image, so the smaller sets lie within the larger, and each
    number is one blob. Classes can be like that too, if there are few.
    """
    sets = sorted((values - {0, *VOID_VALUES} for values in value_sets), key=len)
    most, counts, everywhere = len(sets[-1]), set(map(len, sets)) - {0}, set().union(*sets)
    if most <= 1 and len(everywhere) < _VERY_MANY:
        return "class"
    are_nested = all(smaller <= larger for smaller, larger in itertools.pairwise(sets))
    is_numbering = are_nested and (max(everywhere) == most or max(everywhere) > 65535)  # Colours.
    blobs = _share_of_single_blobs(samples)
    is_counting = is_numbering and most >= _MANY and len(counts) > 2
    if blobs >= 0.8 and (is_counting or most >= _VERY_MANY):
        return "instance"
    is_doubtful = (is_numbering and len(counts) > 1 and blobs >= 0.5) or (
        blobs > 0.95 and (most >= _MANY or len(everywhere) >= _VERY_MANY)
    )
    if is_doubtful:
        raise ambiguous(folder)
    return "class"


def ambiguous(folder: str, where: str = "") -> DataError:
    return DataError(
        f"The values in {folder}{where} could be classes or instances. Say which with --masks "
        "class or --masks instance (mask_kind in a config)."
    )


def void_values(seen: set[int]) -> set[int]:
    """White is void beside class numbers, and a class beside greys that are spread to be seen."""
    others = np.array(sorted({0, *seen} - set(VOID_VALUES)))
    are_greys = np.diff(others).min(initial=_LEVELS_APART) >= _LEVELS_APART
    return set() if are_greys else seen & set(VOID_VALUES)


def _are_smoothed(masks: Sequence[MaskFacts], colors: set[int]) -> bool:
    """Whether they are black and white, with other greys only along the edges."""
    if any(color % GREY for color in colors):
        return False
    levels = sorted(color // GREY for color in colors)
    solid = {color // GREY for mask in masks for color in mask.solid}
    top, between = levels[-1], levels[1:-1]
    is_lossy = any(mask.is_lossy for mask in masks)
    if is_lossy and not top:
        return True
    was_a_jpeg = len(between) > 10 and between[-3] > top - 8
    margin = _JPEG_MARGIN if is_lossy or was_a_jpeg else 0
    is_blurred = is_lossy or (len(between) >= 2 and between[0] < top / 2 < between[-1])
    return top >= _WHITE and is_blurred and not any(margin < n < top - margin for n in solid)


def _palettes_disagree(masks: Sequence[MaskFacts], colors: set[int], values: set[int]) -> bool:
    """Optimisers reorder each file's palette, and store some files without one."""
    meanings = collections.defaultdict(set)
    for mask in (mask for mask in masks if mask.has_palette):
        for index, color in zip(mask.values, mask.colors, strict=True):
            meanings[index].add(color)
    is_mixed = len({mask.has_palette for mask in masks}) > 1 and len(colors) < len(values)
    return is_mixed or any(len(own) > 1 for own in meanings.values())


def _share_of_single_blobs(samples: Sequence[np.ndarray]) -> float:
    found = []
    for pixels in samples:
        values = distinct(pixels)
        ranks = np.searchsorted(values, pixels) + 1
        for value, box in enumerate(scipy.ndimage.find_objects(ranks)[:1000], start=1):
            if values[value - 1] not in (0, *VOID_VALUES):
                found.append(scipy.ndimage.label(ranks[box] == value, np.ones((3, 3)))[1] == 1)
    return float(np.mean(found)) if found else 0.0


def require_crisp(masks: Sequence[MaskFacts]) -> None:
    """Among three classes or more, smoothing cannot be undone: a blend looks like a class."""
    solid = set().union(*(mask.solid for mask in masks))
    for mask in masks:
        if len(set(mask.colors) - solid) > max(_MANY, len(solid)):
            raise DataError(
                f"{mask.path} holds {len(mask.values)} values, most of them only along edges. "
                "Export the masks again, without smoothing."
            )
