"""One black and white image for each object, as Kaggle's competitions lay them out."""

import collections
import functools
import posixpath
import re
from collections.abc import Mapping, Sequence

import numpy as np

from deeplab.datasets.formats import shapes
from deeplab.datasets.formats.base import Annotations, Candidate, Item
from deeplab.datasets.formats.drawings import Drawing, Drawings, Region
from deeplab.datasets.formats.mask_files import foreground, read_mask
from deeplab.datasets.formats.pairs import photo_folders
from deeplab.datasets.layout import LABELS, PHOTOS
from deeplab.datasets.rle import distinct
from deeplab.errors import DataError, some_of
from deeplab.io.folders import fold, parent_of

_NUMBERED = re.compile(r"(.+?)(?:[_-](?:mask|object|obj|instance|inst))?[_-]?(?<!\d)\d+")
_MOST_CLASSES = 50


class ObjectMasks(Drawings):
    """ID/masks/*.png beside ID/images/; or masks/ID/*.png or masks/ID_1.png beside images/."""

    title, rank, options = "one mask for each object", 2, ("mask_kind",)

    @classmethod
    def claim(cls, candidate: Candidate) -> Annotations | None:
        if candidate.mask_kind == "class" or candidate.only or not candidate.images:
            return None
        path, names = candidate.path, candidate.images
        if groups := _within_folders(path, names):
            return cls(candidate, groups)
        for folder, photos in photo_folders(path, candidate.image_dir).items():
            if groups := _beside_photos(path, names, folder, photos, candidate.mask_kind):
                return cls(candidate, groups)
        return None

    def __init__(self, candidate: Candidate, masks: Mapping[str, Sequence[str]]) -> None:
        """`masks` are by photo."""
        super().__init__(candidate.path)
        words = {path: _word_in(path, photo) for photo, paths in masks.items() for path in paths}
        kinds = set(words.values())
        are_classes = 1 < len(kinds) <= min(_MOST_CLASSES, len(words) / 2) and "" not in kinds
        drawings = []
        for number, (photo, paths) in enumerate(masks.items(), start=1):
            regions = [
                Region(
                    posixpath.basename(path),
                    words[path] if are_classes else "object",
                    shapes.bitmap(functools.partial(_read_object, path)),
                )
                for path in paths
            ]
            drawings.append(Drawing(Item(str(number), posixpath.basename(photo), photo), regions))
        self.adopt(drawings, labelled=candidate.labelled)


def _read_object(path: str) -> np.ndarray:
    mask = read_mask(path)
    if len(values := distinct(mask.values)) > 2 and values[-1] < 128 and mask.palette is None:
        raise DataError(f"{path} holds {len(values)} values, but was taken for one object's mask.")
    return foreground(mask)


def _word_in(path: str, photo: str) -> str:
    """The class of car_1.png, or of ID/car/1.png."""
    *_, folder, name = fold(path).split("/")
    is_for_a_class = folder != _stem(photo) and not LABELS.search(folder)
    word = re.sub(r"[_ -]*\d*\.\w+$", "", name) if not is_for_a_class else folder
    return word if re.fullmatch(r"[^\W\d]+", word) else ""


def _stem(name: str) -> str:
    return fold(posixpath.splitext(posixpath.basename(name))[0])


def _within_folders(path: str, names: Sequence[str]) -> dict[str, list[str]]:
    photos: dict[str, list[str]] = collections.defaultdict(list)
    masks: dict[str, list[str]] = collections.defaultdict(list)
    for name in names:
        home, kind = posixpath.split(posixpath.dirname(name))
        if LABELS.search(kind) or PHOTOS.search(kind):
            (masks if LABELS.search(kind) else photos)[home].append(f"{path}/{name}")
    is_single = photos and all(len(own) == 1 for own in photos.values())
    if not is_single or max(map(len, masks.values()), default=0) < 2:
        return {}
    if lost := masks.keys() - photos.keys():
        raise DataError(f"{path}/{some_of(sorted(lost), 3)} has masks, but no photo. Restore it.")
    return {photo: masks[home] for home, (photo,) in photos.items() if masks[home]}


def _beside_photos(
    path: str, names: Sequence[str], folder: str, photos: Sequence[str], kind: str
) -> dict[str, list[str]]:
    by_stem = {_stem(photo): f"{folder}/{photo}" for photo in photos}
    namesakes = {fold(posixpath.splitext(photo)[0]) for photo in photos}
    masks, lost = collections.defaultdict(list), []
    if list(by_stem) == [_stem(f"{parent_of(folder)}.")] and len(names) > 1:  # One ID's own folder.
        return {f"{folder}/{photos[0]}": [f"{path}/{name}" for name in names]}
    for name in names:
        if fold(posixpath.splitext(name)[0]) in namesakes:
            return {}
        numbered = _NUMBERED.fullmatch(_stem(name))
        owners = fold(name).split("/")[:-1] or [numbered[1] if numbered else ""]
        if owner := next((owner for owner in owners if owner in by_stem), None):
            masks[by_stem[owner]].append(f"{path}/{name}")
        else:
            lost.append(name)
    counts = set(map(len, masks.values()))
    if len(lost) > len(names) / 2 or counts == {1}:
        return {}
    if lost:
        raise DataError(f"{path}/{some_of(lost, 3)} has no photo in {folder}. Restore it.")
    if len(counts) == 1 and not kind and "/" not in names[0]:
        raise DataError(
            f"Every photo has {max(counts)} masks in {path}. If each is one object, pass --masks "
            f"instance. If they are observers', name one's, as in '{path}/*{names[0][-6:]}'."
        )
    return masks
