"""A mask for each photo: class masks, instance masks, or both."""

import functools
import posixpath
from collections.abc import Collection, Sequence

import numpy as np

from deeplab.datasets.class_map import ClassMap
from deeplab.datasets.formats import mask_survey
from deeplab.datasets.formats.base import Annotations, Candidate, Item, with_stuff
from deeplab.datasets.formats.legend import Legend, find_legend
from deeplab.datasets.formats.mask_files import GREY, Mask, read_mask
from deeplab.datasets.formats.mask_survey import VOC_OUTLINE, VOID_VALUES, MaskFacts
from deeplab.datasets.formats.pairs import LabelImages, best_sibling, divide
from deeplab.datasets.info import BACKGROUND, Category, DatasetInfo, is_background
from deeplab.datasets.layout import CLASSES, INSTANCES, VOC_LISTS, label_folders, sibling_folders
from deeplab.datasets.rle import count_pairs, distinct
from deeplab.datasets.segmentation import Segmentation
from deeplab.datasets.source import spread
from deeplab.errors import DataError, some_of
from deeplab.io import tiff
from deeplab.io.files import read_text
from deeplab.io.folders import images_in
from deeplab.io.parallel import map_in_order

_MOST_UNNAMED_IN_A_MASK, _MOST_UNNAMED_COLORS, _MOST_CLASSES = 100, 40, 4096
_MOST_SURVEYED, _WHOLE_SAMPLES = 1000, 24


class Masks(LabelImages):
    rank, options = 3, ("mask_kind", "mask_encoding")

    @classmethod
    def claim(cls, candidate: Candidate) -> Annotations | None:
        if not candidate.is_folder and f"/{VOC_LISTS}/" in f"/{candidate.path}":
            return cls._from_list(candidate)
        labels, beside = divide(candidate)
        return cls(candidate, candidate.path, labels, beside) if labels else None

    @classmethod
    def _from_list(cls, candidate: Candidate) -> Annotations:
        path = candidate.path
        root = path.rpartition(VOC_LISTS)[0].rstrip("/") or "."
        if len(folders := label_folders(root)) != 1:
            raise DataError(f"{path} lists masks, but {root} has no SegmentationClass/ for them.")
        folder = f"{root}/{folders[0]}"
        masks = {posixpath.splitext(name)[0]: name for name in images_in(folder)}
        wanted = [line.strip() for line in read_text(path).split("\n") if line.strip()]
        if not (names := [masks[name] for name in wanted if name in masks]):
            raise DataError(f"{path} lists none of the masks in {folder}. Export it again.")
        (found := cls(candidate, folder, names, [])).origin = path
        if missing := [name for name in wanted if name not in masks]:
            found.notes.append(f"{some_of(missing, 3)} in {path} has no mask, and is left out.")
        return found

    def __init__(
        self, candidate: Candidate, path: str, labels: Sequence[str], beside: Sequence[str]
    ) -> None:
        whole = path == candidate.path and not candidate.only
        super().__init__(path, labels, candidate.image_dir, beside, whole=whole)
        self._stated_kind, self._stated_encoding = candidate.mask_kind, candidate.mask_encoding
        self._legend = find_legend(path)
        siblings = {} if self._stated_kind == "instance" else sibling_folders(path, INSTANCES)
        folder, partners = best_sibling(labels, {s: list(images_in(s)) for s in siblings})
        twins = [f"{folder}/{partners.get(n, n)}" if partners else "" for n in labels]
        self._has_twins = bool(partners)
        pages = [
            (page, label, twin)
            for item, label, twin in zip(self.items, self.labels, twins, strict=True)
            for page in _pages_of(item, label)
        ]
        self.items = [item._replace(image_id=str(n)) for n, (item, *_) in enumerate(pages, start=1)]
        self.labels, self._twins = [page[1] for page in pages], [page[2] for page in pages]
        self.declared = [Category(n, name, False) for n, name in sorted(self._legend.names.items())]

    @property
    def title(self) -> str:  # type: ignore[override]
        return "class and instance masks" if self._has_twins else f"{self.kind} masks"

    @property
    def decisions(self) -> dict[str, str]:
        is_of_classes = self.kind == "class"
        return {"mask_kind": self.kind} | (
            {"mask_encoding": self.encoding} if is_of_classes else {}
        )

    @functools.cached_property
    def encoding(self) -> str:
        return self._stated_encoding or mask_survey.choose_encoding(self._facts, self._legend)

    @functools.cached_property
    def kind(self) -> str:
        """What the values in this folder are: by the config, by names, or by how they run."""
        if self._stated_kind or self._has_twins:
            return self._stated_kind or "class"
        if INSTANCES.search(posixpath.basename(self.path)):
            return "instance"
        if self.declared or CLASSES.search(" ".join(self.path.split("/")[-2:])):
            return "class"
        if self.encoding == "levels":
            return "class"
        if any(mask.has_alpha_ids for mask in self._facts):
            raise mask_survey.ambiguous(self.path, ", which their alpha channel holds,")
        by_color = self.encoding == "colors"
        sets = [set(mask.colors if by_color else mask.values) for mask in self._facts]
        samples = [self._read(index).values for index in spread(len(self.items), _WHOLE_SAMPLES)]
        return mask_survey.choose_kind(sets, samples, self.path)

    def own_table(self, stuff: Collection[str]) -> DatasetInfo:
        if not self._stated_kind and not self._has_twins:
            self.notes.append(f"its values are read as {self.kind} numbers. --masks changes that.")
        found = list(map_in_order(lambda n: self._segments(n)[1], range(len(self.items))))
        most = max(len(pairs) for pairs in found)
        values, instances = np.concatenate(found).T
        if self.kind == "instance":
            categories = [Category(0, BACKGROUND, False), Category(1, "object", True)]
        else:
            categories = list(self.declared) or self._unnamed_classes(set(values.tolist()), found)
            if self.declared and set(values.tolist()) == {0, 255} and 255 not in self._legend.names:
                raise DataError(
                    f"{self.path} holds only 0 and 255, but {len(categories)} classes are named "
                    "beside it. Name just two, the background first."
                )
            bare = set(values.tolist()) - set(values[instances > 0].tolist())
            if instances.all():  # Stuff is numbered too, as in KITTI, but only once in a mask.
                bare = set(values.tolist()) - {
                    value for pairs in found for value in pairs[1:, 0][np.diff(pairs[:, 0]) == 0]
                }
            rests = {c.id for c in categories if is_background(c.name)} or {self._black}
            categories = [  # A class that is never seen is taken for a thing.
                c._replace(is_thing=self._has_twins and c.id not in bare | rests)
                for c in categories
            ]
        return DatasetInfo.of(with_stuff(categories, stuff) if stuff else categories, most)

    def segmentation(self, index: int, classes: ClassMap) -> Segmentation:
        pixels, pairs = self._segments(index)
        values, instances = pairs.T
        kept = ~np.isin(values, [void for void in VOID_VALUES if void not in classes.numbers])
        if self.kind == "instance":
            numbers = self._object_or_background(values, classes)
        else:
            numbers = classes(values[kept], self.labels[index])
        is_thing = classes.info.is_thing[numbers]
        if is_thing.any() and self.kind == "class" and not self._has_twins:
            name = classes.info.categories[numbers[is_thing][0]].name
            raise DataError(
                f"{self.labels[index]} holds classes alone, so {name!r} cannot be a thing. Make "
                "it stuff, or add a folder of instance masks."
            )
        # One segment for each stuff class, even if the instance masks number its parts.
        keys = np.stack([numbers, np.where(is_thing, instances[kept], 0)], axis=1)
        segments, rows = np.unique(keys, axis=0, return_inverse=True)
        ids = np.zeros(len(pairs), np.int32)
        ids[kept] = rows.ravel() + 1
        crowd = classes.info.is_thing[segments[:, 0]] & (segments[:, 1] == 0)
        return Segmentation(ids[pixels], np.arange(len(segments)) + 1, segments[:, 0], crowd)

    @property
    def _black(self) -> int:
        return self._legend.colors.get(0, 0)

    @functools.cached_property
    def _facts(self) -> list[MaskFacts]:
        def facts(index: int) -> list[MaskFacts]:
            try:
                return [MaskFacts.of(self.labels[index], self._read(index))]
            except DataError as error:  # It is reported with its example, unless all are faulty.
                faults.append(error)
                return []

        faults: list[DataError] = []
        found = [
            one
            for some in map_in_order(facts, spread(len(self.items), _MOST_SURVEYED))
            for one in some
        ]
        if not found:
            raise faults[0]
        return found

    def _read(self, index: int) -> Mask:
        return read_mask(self.labels[index], self.items[index].page)

    def _object_or_background(self, values: np.ndarray, classes: ClassMap) -> np.ndarray:
        things, stuff = classes.info.thing_classes, classes.info.stuff_classes
        if (len(things), len(stuff)) != (1, 1):
            raise DataError(
                f"{self.path} holds instance masks, which need one thing class and one stuff "
                "class. Correct the categories, or add a folder of class masks."
            )
        return np.where(values > 0, things[0], stuff[0])

    def _segments(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's row in a table of (class value, instance value)."""
        path, mask = self.labels[index], self._read(index)
        if self.kind == "instance":
            instances = _instances(mask, path)
            values = (instances > 0).astype(np.int32)
        else:
            found = distinct(mask.values)
            meanings = _decode_classes(mask, found, self.encoding, self._legend, path)
            is_same = np.array_equal(meanings, found)
            values = mask.values if is_same else meanings[np.searchsorted(found, mask.values)]
            instances = values
        if twin := self._twins[index]:
            instances = _instances(read_mask(twin, self.items[index].page), twin)
            if instances.shape != values.shape:
                raise DataError(f"{twin} is not of the size of {path}. Export both at one size.")
        pairs = count_pairs(values, instances)
        return pairs.rows(values.shape), pairs.values

    def _unnamed_classes(self, seen: set[int], found: Sequence[np.ndarray]) -> list[Category]:
        by_color = self.encoding == "colors"
        if by_color and len(seen) > _MOST_UNNAMED_COLORS:
            raise DataError(
                f"{self.path} holds {len(seen):,} colours, which no colour table names. "
                "If each is an object, use --masks instance; else export it without smoothing."
            )
        for path, pairs in zip(self.labels, found, strict=True):
            if (count := len(np.unique(pairs[:, 0]))) > _MOST_UNNAMED_IN_A_MASK:
                raise DataError(
                    f"{path} holds {count} values. If its edges were smoothed, export it again; "
                    "else name the classes in class_names.txt, or use --masks instance."
                )
        mask_survey.require_crisp(self._facts if self.encoding != "levels" else [])
        void = seen & {255} if by_color else mask_survey.void_values(seen)
        ids = sorted({0, 255} if self.encoding == "levels" else seen - void)
        if not 0 < len(ids) <= _MOST_CLASSES:
            raise DataError(f"{self.path} holds {len(ids)} classes, not 1 to {_MOST_CLASSES}.")
        table, what = ("labelmap.txt", "colour") if by_color else ("class_names.txt", "number")
        self.notes.append(f"no {table} lies beside it, so its classes go by {what}.")
        if void:
            self.notes.append(f"the value {some_of(void)} is void.")
        return [
            Category(n, f"#{n & 0xFFFFFF:06x}" if by_color else f"class_{n}", False) for n in ids
        ]


def _pages_of(item: Item, label: str) -> list[Item]:
    if item.fault or (count := tiff.count_pages(label)) == 1:
        return [item]
    if (own := tiff.count_pages(item.photo)) != count:
        fault = f"{label} has {count} pages, but {item.photo} has {own}. Export both alike."
        return [item._replace(fault=fault, page=0)]
    return [item._replace(name=tiff.page_name(item.name, n), page=n) for n in range(count)]


def _instances(mask: Mask, path: str) -> np.ndarray:
    """0 is the background, which in a palette is black wherever it stands."""
    if mask.is_lossy:
        raise DataError(f"{path} is a JPEG, which blurs a mask's values. Export masks as PNG.")
    if mask.palette is None or not mask.palette[0]:
        return mask.values
    found = distinct(mask.values)
    blacks = found[mask.colors_of(found) == 0]
    return (
        np.where(mask.values == blacks[0], 0, mask.values + 1) if len(blacks) == 1 else mask.values
    )


def _decode_classes(
    mask: Mask, values: np.ndarray, encoding: str, legend: Legend, path: str
) -> np.ndarray:
    """The category id that each of a mask's `values` stands for."""
    if mask.has_alpha_ids and mask.is_color:
        raise DataError(f"{path} holds numbers in its alpha channel too. Use --masks instance.")
    colors = mask.colors_of(values)
    if encoding == "levels" and not (colors % GREY).any():
        ids = sorted(legend.names, key=lambda n: (not is_background(legend.names[n]), n)) or [
            0,
            255,
        ]
        return np.array(ids, np.int32)[np.rint(colors // GREY / 255 * (len(ids) - 1)).astype(int)]
    if mask.is_lossy:
        raise DataError(f"{path} is a JPEG, which blurs all but black and white. Export PNGs.")
    if encoding == "values" and not mask.is_color:
        return values
    if encoding != "colors" or (legend.names and not legend.colors):
        raise DataError(
            f"{path} is in colour, and no colour table says what the colours mean. Put a "
            "labelmap.txt beside the masks, with a line name:R,G,B for each class."
        )
    table = {VOC_OUTLINE: 255} | (
        legend.colors or {c: _color_id(c) for c in colors.tolist() if c != VOC_OUTLINE}
    )
    if unknown := [tuple(c.to_bytes(3, "little")) for c in colors.tolist() if c not in table]:
        raise DataError(
            f"{path} holds the colour {some_of(unknown, 3)}, which is not in the colour "
            "table. Add it, or export the masks without smoothing."
        )
    return np.array([table[color] for color in colors.tolist()], np.int32)


def _color_id(color: int) -> int:
    """0x1RRGGBB, which no void value can be. Black is 0."""
    return color and 1 << 24 | int.from_bytes(color.to_bytes(3, "little"))
