"""What all formats of drawn shapes share: the class table, and painting shapes into segments."""

import collections
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from deeplab.datasets.class_map import ClassMap
from deeplab.datasets.formats.base import Annotations, Item, with_stuff
from deeplab.datasets.formats.shapes import Shape, lies_outside, pixels_of, runs_of
from deeplab.datasets.info import BACKGROUND, Category, DatasetInfo, is_background
from deeplab.datasets.rle import distinct
from deeplab.datasets.segmentation import Segmentation
from deeplab.errors import DataError, error_context, some_of
from deeplab.io.images import MAX_PIXELS
from deeplab.types import Size

IGNORED = "__ignore__"
"""labelme's name for void."""

_TOLERATED_OUTSIDE = 0.02  # Of all shapes. More than that are no slips, but another image size.
_INSIDE = 0.9  # The share of a background shape that one object must cover for it to be a hole.


class Region(NamedTuple):
    """One shape on a photo."""

    id: object  # For messages.
    label: str | int  # A class name, or a category id.
    shape: Shape
    is_box: bool = False  # A mere bounding box, whose pixels are void.
    crowd: bool = False
    group: object = None  # Shapes of one class and group are one object.
    layer: int = 0  # Higher ones cover lower ones.


class Drawing(NamedTuple):
    """One photo, and all that was drawn on it."""

    item: Item
    regions: Sequence[Region]
    size: Size | None = None  # If the file states it.


class _Stroke(NamedTuple):
    order: tuple[int, ...]
    runs: np.ndarray
    segment: int
    is_hole: bool = False


class Drawings(Annotations):
    """A reader turns its files into `Drawing`s, and calls `adopt`."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.skipped: list[str] = []  # The kind of each shape that encloses no area.

    def adopt(
        self, drawings: Sequence[Drawing], categories: Sequence[Category] = (), *, labelled: bool
    ) -> None:
        """Names that `categories` lack become further things, in alphabetical order."""
        if not drawings:
            raise DataError(f"{self.path} has no annotated photo. Export it again.")
        if counts := collections.Counter(self.skipped):
            found = some_of(f"{count:,} x {kind}" for kind, count in counts.most_common())
            self.notes.append(f"shapes that enclose no area are left out: {found}.")
        labels = {region.label for drawing in drawings for region in drawing.regions}
        names = {label for label in labels if isinstance(label, str)}
        new = sorted(names - {category.name for category in categories} - {IGNORED})
        first = max((category.id for category in categories), default=0) + 1
        self.declared = [
            *categories,
            *(Category(n, name, True) for n, name in enumerate(new, first)),
        ]
        self._ids: dict[str | int, int] = {c.name: c.id for c in self.declared}
        self._ignored = {IGNORED, *(c.id for c in self.declared if c.name == IGNORED)}
        self.declared = [category for category in self.declared if category.name != IGNORED]
        self._drawings, self.items = drawings, [drawing.item for drawing in drawings]
        if labelled:
            self._require_masks()
            self._flag_shapes_outside()

    def own_table(self, stuff: Collection[str]) -> DatasetInfo:
        categories = list(self.declared)
        if not categories:
            raise DataError(f'{self.path} has no "categories". Add them there or in the config.')
        stuff = stuff or [c.name for c in categories if not c.is_thing] or [BACKGROUND]
        rests = [c.name for c in categories if is_background(c.name)]
        if BACKGROUND in stuff and not rests:
            categories.append(Category(max(c.id for c in categories) + 1, BACKGROUND, False))
            rests = [BACKGROUND]
        self.notes.append(
            f"whatever is not annotated is the stuff class {rests[0]!r}."
            if rests
            else f"whatever is not annotated is void. Add {BACKGROUND} to --stuff to learn it."
        )
        return DatasetInfo.of(with_stuff(categories, [*stuff, *rests]), self.most_instances())

    def listed(self, index: int) -> np.ndarray:
        labels = (r.label for r in self._drawings[index].regions if r.label not in self._ignored)
        return np.array([self._ids.get(label, label) for label in labels], np.int64)

    def segmentation(self, index: int, classes: ClassMap) -> Segmentation:
        """Paints boxes, stuff, crowds and things in turn, each from large to small."""
        (item, regions, _), size = self._drawings[index], self._size(index)
        numbers = iter(classes(self.listed(index), f"{self.path}: {item.name}").tolist())
        # A stuff class is one segment, however many shapes it was drawn with.
        keys: dict[tuple[int, bool, object], int] = {}
        if classes.background is not None:
            keys[classes.background, False, None] = 1
        columns = np.full(size[0] * size[1], len(keys), np.int32)
        strokes = []
        for position, region in enumerate(regions):
            number = None if region.label in self._ignored else next(numbers)
            if not region.shape:
                continue
            with error_context(f"{self.path}: annotation {region.id} of {item.name}"):
                runs = runs_of(region.shape, size)
            area = int(runs[1::2].sum())
            as_object = (1, region.layer, 2, -area)
            if region.is_box or number is None:
                strokes.append(_Stroke((0,) if region.is_box else as_object, runs, 0))
                continue
            is_thing = bool(classes.info.is_thing[number])
            owner = position if region.group is None else f"group {region.group}"
            key = (number, region.crowd, owner) if is_thing else (number, False, None)
            segment, rank = keys.setdefault(key, len(keys) + 1), is_thing * (2 - region.crowd)
            strokes.append(_Stroke((1, region.layer, rank, -area), runs, segment))
            if number == classes.background:
                strokes.append(_Stroke(as_object, runs, segment, is_hole=True))
        for stroke in sorted(strokes, key=lambda stroke: stroke.order):
            span, inside = pixels_of(stroke.runs)
            if not stroke.is_hole or _is_within_one_segment(columns[span][inside]):
                np.copyto(columns[span], stroke.segment, where=inside)

        table = np.array([key[:2] for key in keys], np.int64).reshape(-1, 2)
        ids = np.setdiff1d(distinct(columns), [0])  # Some may be wholly hidden.
        pixels = np.ascontiguousarray(columns.reshape(size[::-1]).T)
        return Segmentation(pixels, ids, table[ids - 1, 0], table[ids - 1, 1].astype(bool))

    def _size(self, index: int) -> Size:
        item, _, size = self._drawings[index]
        height, width = size if size and min(size) > 0 else self.photo_size(index)
        if height * width > MAX_PIXELS:
            raise DataError(
                f"{self.path}: {item.name} has more than {MAX_PIXELS:,} pixels. Shrink or tile it."
            )
        return height, width

    def _require_masks(self) -> None:
        regions = [region for drawing in self._drawings for region in drawing.regions]
        if not regions:
            raise DataError(
                f"{self.path}: it has no annotations. For a test set, set decode_groundtruth_label."
            )
        if all(region.is_box for region in regions):
            raise DataError(
                f"{self.path}: it holds only boxes, and no masks. Export polygons or brush masks."
            )
        if boxes := [region.id for region in regions if region.is_box]:
            self.notes.append(f"annotation {some_of(boxes, 3)} has no mask, so its box is void.")

    def _flag_shapes_outside(self) -> None:
        faults, count, total = {}, 0, 0
        for index, (item, regions, size) in enumerate(self._drawings):
            total += len(regions)
            sized = regions if size and min(size) > 0 else ()
            if size and (outside := [r.id for r in sized if lies_outside(r.shape, size)]):
                count += len(outside)
                faults[index] = (
                    f"annotation {some_of(outside, 3)} of {item.name} lies outside its {size[0]} x "
                    f"{size[1]} image. Remove it, or export photos and shapes at one size."
                )
        if count <= _TOLERATED_OUTSIDE * total:
            self.flaws = list(faults.values())
            return
        self.items = [
            item._replace(fault=item.fault or f"{self.path}: {faults[n]}") if n in faults else item
            for n, item in enumerate(self.items)
        ]


def _is_within_one_segment(beneath: np.ndarray) -> bool:
    return bool(beneath.size and np.bincount(beneath).max() >= _INSIDE * beneath.size)
