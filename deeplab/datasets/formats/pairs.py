"""Pairs label images with their photos by name."""

import collections
import posixpath
import re
from collections.abc import Mapping, Sequence

from deeplab.datasets.formats.base import Annotations, Item
from deeplab.datasets.layout import LABELS, PHOTOS, sibling_folders
from deeplab.errors import DataError, some_of
from deeplab.io.folders import fold, images_in

_LABEL_TAGS = r"gtfine_\w+|masks?|labels?|seg|segmentation|gt|l|inst|instances?"
_TAGS = rf"{_LABEL_TAGS}|leftimg8bit|capture|image|img|rgb"
_TAG = re.compile(rf"[_.-]({_TAGS}|jpe?g|png)$|(?<![^/])(mask|label|image|img)[_-]")
LABEL_TAG = re.compile(rf"[_.-]({_LABEL_TAGS})\.\w+$", re.IGNORECASE)


def key_of(name: str) -> str:
    """What a photo and its labels have in common: a/b for a/b.JPG and for a/b_mask.png."""
    return _TAG.sub("", posixpath.splitext(fold(name))[0])


def match(labels: Sequence[str], others: Sequence[str]) -> dict[str, str]:
    """The partner of each label that has exactly one: by its whole name, else by its key."""
    tests = (
        lambda name: posixpath.splitext(fold(name))[0],
        key_of,
        lambda name: posixpath.basename(key_of(name)),
    )
    partners: dict[str, str] = {}
    for test in tests:
        waiting = [label for label in labels if label not in partners]
        taken = set(partners.values())
        candidates = collections.defaultdict(list)
        for other in (name for name in others if name not in taken) if waiting else []:
            candidates[test(other)].append(other)
        rivals = collections.Counter(map(test, waiting))
        for label in waiting:
            if rivals[key := test(label)] == len(candidates[key]) == 1:
                partners[label] = candidates[key][0]
    return partners


def best_sibling(
    labels: Sequence[str], folders: Mapping[str, Sequence[str]]
) -> tuple[str, dict[str, str]]:
    """Of several folders' files, those that partner the most labels."""
    matches = {folder: match(labels, names) for folder, names in folders.items()}
    return max(matches.items(), key=lambda pair: len(pair[1]), default=("", {}))


class LabelImages(Annotations):
    """A folder with one label image for each photo."""

    def __init__(
        self,
        path: str,
        labels: Sequence[str],
        image_dir: str,
        beside: Sequence[str] = (),
        *,
        whole: bool = True,
    ) -> None:
        """`labels` are relative to `path`, and so are the photos that lie `beside` them.

        Unless `labels` are the `whole` folder's, the photos that are left over are another split's.
        """
        super().__init__(path)
        self.labels = [f"{path}/{label}" for label in labels]
        if beside and not image_dir:
            folders = {path: beside}
        else:
            siblings = (
                f for f in sibling_folders(path, PHOTOS) if not LABELS.search(_own_part(f, path))
            )
            places = [image_dir.rstrip("/")] if image_dir else siblings
            folders = {f: beside if f == path else list(images_in(f)) for f in places}
        folder, photos = best_sibling(labels, folders)
        if not photos:
            where = f"in {some_of(folders)}" if folders else "in a folder beside it"
            raise DataError(
                f"{path} was taken for a folder of masks, but no photo named like {labels[0]} is "
                f"{where}. Name the masks' folder, and the photos' with --images or image_dir."
            )

        def item(number: int, label: str) -> Item:
            if label in photos:
                return Item(str(number), photos[label], f"{folder}/{photos[label]}")
            fault = f"{path}/{label} has no photo, or several, of its name in {folder}."
            return Item(str(number), label, "", f"{fault} Give it one, or remove the mask.")

        self.items = [item(number, label) for number, label in enumerate(labels, start=1)]
        if whole and (spare := sorted(set(folders[folder]) - set(photos.values()))):
            self.notes.append(f"{some_of(spare, 3)} in {folder} has no mask, and is left out.")


def _own_part(sibling: str, folder: str) -> str:
    """The name in which a sibling differs from its folder."""
    return " ".join(set(sibling.split("/")) - set(folder.split("/")))
