"""A folder of masks beside a folder of photos: class masks, instance masks, or both."""

import functools
import posixpath
from collections.abc import Collection, Sequence

import numpy as np

from deeplab.datasets.class_map import ClassMap
from deeplab.datasets.formats.base import Annotations, Candidate, with_stuff
from deeplab.datasets.formats.legend import find_legend
from deeplab.datasets.formats.pairs import LABEL_TAG, LabelImages, best_sibling
from deeplab.datasets.info import BACKGROUND, Category, DatasetInfo
from deeplab.datasets.layout import CLASSES, INSTANCES, VOC_LISTS, label_folders, sibling_folders
from deeplab.datasets.rle import count_pairs, distinct
from deeplab.datasets.segmentation import Segmentation
from deeplab.errors import DataError, some_of
from deeplab.io.files import read_text
from deeplab.io.folders import images_in
from deeplab.io.images import open_image
from deeplab.io.parallel import map_in_order

_VOID_VALUES = (255, 65535)
_MOST_UNNAMED_IN_A_MASK = 100
_MOST_CLASSES = 4096


def read_mask(path: str) -> tuple[np.ndarray, bool]:
    """int32 [H, W], and whether the values are colours, as R + 256 G + 65536 B."""
    image = open_image(path)
    if image.format in ("JPEG", "MPO"):
        raise DataError(f"{path} is a JPEG, which blurs a mask's values. Export masks as PNG.")
    if image.mode not in ("RGB", "RGBA", "CMYK"):  # A palette's indices are read as they are.
        return np.asarray(image.getchannel(0) if "A" in image.mode else image, np.int32), False
    colors = np.asarray(image.convert("RGBA")).view("<i4")[..., 0] & 0xFFFFFF
    return colors, True


class Masks(LabelImages):
    rank, options = 2, ("mask_kind",)

    @classmethod
    def claim(cls, candidate: Candidate) -> Annotations | None:
        path, names, image_dir, kind = (
            candidate.path,
            candidate.images,
            candidate.image_dir,
            candidate.mask_kind,
        )
        if not candidate.is_folder and f"/{VOC_LISTS}/" in f"/{path}":
            return cls._from_list(path, image_dir, kind)
        tagged = [name for name in names if LABEL_TAG.search(name)]
        beside = [name for name in names if not LABEL_TAG.search(name)]
        if tagged and len(beside) >= len(tagged) / 2:  # a.jpg and a_mask.png in one folder.
            return cls(path, tagged, image_dir, beside, kind)
        return cls(path, names, image_dir, [], kind) if names else None

    @classmethod
    def _from_list(cls, path: str, image_dir: str, kind: str) -> Annotations:
        root = path.rpartition(VOC_LISTS)[0].rstrip("/") or "."
        if len(folders := label_folders(root)) != 1:
            raise DataError(f"{path} lists masks, but {root} has no SegmentationClass/ for them.")
        folder = f"{root}/{folders[0]}"
        masks = {posixpath.splitext(name)[0]: name for name in images_in(folder)}
        wanted = [line.strip() for line in read_text(path).split("\n") if line.strip()]
        if not (names := [masks[name] for name in wanted if name in masks]):
            raise DataError(f"{path} lists none of the masks in {folder}. Export it again.")
        (found := cls(folder, names, image_dir, [], kind, whole=False)).origin = path
        if missing := [name for name in wanted if name not in masks]:
            found.notes.append(f"{some_of(missing, 3)} in {path} has no mask, and is left out.")
        return found

    def __init__(
        self,
        path: str,
        labels: Sequence[str],
        image_dir: str,
        beside: Sequence[str],
        kind: str,
        *,
        whole: bool = True,
    ) -> None:
        super().__init__(path, labels, image_dir, beside, whole=whole)
        self._legend, self._stated_kind = find_legend(path), kind
        self.declared = [Category(n, name, False) for n, name in sorted(self._legend.names.items())]
        siblings = {} if kind == "instance" else sibling_folders(path, INSTANCES)
        folder, partners = best_sibling(
            labels, {sibling: list(images_in(sibling)) for sibling in siblings}
        )
        self._instance_masks = [f"{folder}/{partners.get(n, n)}" for n in labels if partners]

    @property
    def title(self) -> str:  # type: ignore[override]
        return "class and instance masks" if self._instance_masks else f"{self.kind} masks"

    @functools.cached_property
    def kind(self) -> str:
        """What the values in this folder are: by the config, by names, or by how they run."""
        folders = " ".join(self.path.split("/")[-2:])
        own = posixpath.basename(self.path)
        if self._stated_kind or self._instance_masks:
            return self._stated_kind or "class"
        if INSTANCES.search(own):
            return "instance"
        if self.declared or CLASSES.search(folders):
            return "class"
        # Instances are numbered from 1 in each image. Classes would leave gaps, or not vary.
        counts = set()
        for values in map_in_order(self._values_of, self.labels[:500]):
            numbered = np.setdiff1d(values, [0, *_VOID_VALUES])
            if numbered.size and numbered[-1] != numbered.size:
                return "class"
            counts.add(numbered.size)
        if len(counts - {0}) == 2:
            raise DataError(
                f"The values in {self.path} could be classes or instances. Say which with "
                "--masks class or --masks instance (mask_kind in a config)."
            )
        return "instance" if len(counts - {0}) > 2 else "class"

    def own_table(self, stuff: Collection[str]) -> DatasetInfo:
        if not self._stated_kind and not self._instance_masks:
            self.notes.append(f"its values are read as {self.kind} numbers. --masks changes that.")
        found = list(map_in_order(self._survey, range(len(self.items))))
        most = max(len(pairs) for pairs in found)
        values, instances = np.concatenate(found).T
        if self.kind == "instance":
            categories = [Category(0, BACKGROUND, False), Category(1, "object", True)]
        else:
            categories = list(self.declared) or self._numbered_classes(values, found)
            bare, numbered = set(values.tolist()), set(values[instances > 0].tolist())
            is_possible = bool(self._instance_masks)  # A class never seen is taken for a thing.
            categories = [
                c._replace(is_thing=is_possible and c.id != 0 and c.id not in bare - numbered)
                for c in categories
            ]
        return DatasetInfo.of(with_stuff(categories, stuff) if stuff else categories, most)

    def segmentation(self, index: int, classes: ClassMap) -> Segmentation:
        pixels, pairs = self._segments(index)
        values, instances = pairs.T
        kept = ~np.isin(values, [void for void in _VOID_VALUES if void not in classes.numbers])
        if self.kind == "instance":
            numbers = self._object_or_background(values, classes)
        else:
            numbers = classes(values[kept], self.labels[index])
        is_thing = classes.info.is_thing[numbers]
        if is_thing.any() and self.kind == "class" and not self._instance_masks:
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
        path = self.labels[index]
        if self.kind == "instance":
            instances, _ = read_mask(path)
            values = (instances > 0).astype(np.int32)
        else:
            values = instances = self._read_classes(path)
        if self._instance_masks:
            instances, _ = read_mask(self._instance_masks[index])
            if instances.shape != values.shape:
                raise DataError(
                    f"{self._instance_masks[index]} is not of the size of {path}. Export both "
                    "at one size."
                )
        pairs = count_pairs(values, instances)
        return pairs.rows(values.shape), pairs.values

    def _read_classes(self, path: str) -> np.ndarray:
        mask, is_color = read_mask(path)
        if not is_color:
            return mask
        colors, table = distinct(mask).tolist(), self._legend.colors
        if not table and all(color == color % 256 * 0x010101 for color in colors):
            return mask % 256  # Grey, saved with three channels.
        if not table:
            raise DataError(
                f"{path} is in colour, and no colour table says what the colours mean. Put a "
                "labelmap.txt beside the masks, with a line name:R,G,B for each class."
            )
        table = {0xC0E0E0: 255} | table  # The outline of objects in Pascal VOC's palette.
        if unknown := [tuple(c.to_bytes(3, "little")) for c in colors if c not in table]:
            raise DataError(
                f"{path} holds the colour {some_of(unknown, 3)}, which is not in the colour "
                "table. Add it, or export the masks without smoothing."
            )
        return np.array([table[color] for color in colors], np.int32)[np.searchsorted(colors, mask)]

    def _values_of(self, path: str) -> np.ndarray:
        return distinct(self._read_classes(path))

    def _survey(self, index: int) -> np.ndarray:
        return self._segments(index)[1]

    def _numbered_classes(self, values: np.ndarray, found: Sequence[np.ndarray]) -> list[Category]:
        for path, pairs in zip(self.labels, found, strict=True):
            if (count := len(np.unique(pairs[:, 0]))) > _MOST_UNNAMED_IN_A_MASK:
                raise DataError(
                    f"{path} holds {count} values. If its edges were smoothed, export it again; "
                    "else name the classes in class_names.txt, or use --masks instance."
                )
        seen = set(values.tolist())
        is_binary = any(seen == {0, void} for void in _VOID_VALUES)
        ids = sorted(seen if is_binary else seen - set(_VOID_VALUES))
        if not 0 < len(ids) <= _MOST_CLASSES:
            raise DataError(f"{self.path} holds {len(ids)} classes, not 1 to {_MOST_CLASSES}.")
        self.notes.append("no class_names.txt lies beside it, so its classes go by number.")
        if seen - set(ids):
            self.notes.append(f"the value {some_of(seen - set(ids))} is void.")
        return [Category(value, f"class_{value}", False) for value in ids]
