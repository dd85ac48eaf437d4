"""Finds the folders that an annotation file refers to, where exporters put them."""

import collections
import posixpath
from collections.abc import Iterator, Sequence

import tensorflow as tf

from deeplab.datasets.files import gfile
from deeplab.errors import DataError, some_of


def find_annotations(path: str, split: str) -> str:
    """`path` itself, or if it is a dataset's folder, the panoptic file of its `split`."""
    if not gfile.isdir(path):
        return path
    folders = (path.rstrip("/"), posixpath.join(path, "annotations"))
    found = [
        f"{f}/{name}" for f in folders for name in list_folder(f) if name.lower().endswith(".json")
    ]
    for word in ("panoptic", split):
        found = [file for file in found if word in posixpath.basename(file).lower()] or found
    if len(found) != 1:
        holds = f"several annotation files ({some_of(found, 3)})" if found else "no .json file"
        raise DataError(f"{path} holds {holds}. Name the COCO panoptic file itself.")
    return found[0]


def find_folder(
    annotation_file: str, names: Sequence[str], *, what: str, option: str, but_not: str = ""
) -> str:
    """The first usual place that holds any of the first few `names`."""
    tried = []
    for folder in _usual_folders(annotation_file):
        if folder != but_not and gfile.isdir(folder):
            if any(gfile.exists(posixpath.join(folder, name)) for name in names[:8]):
                return folder
            tried.append(folder)
    raise DataError(
        f"The {what} of {annotation_file}, such as {some_of(names[:1])}, are not in "
        f"{some_of(tried, 4)}. Say where they are with {option}."
    )


def require_files(folder: str, names: Sequence[str], annotation_file: str) -> None:
    """Lists each folder once, which is far quicker than asking after every file."""
    wanted = collections.defaultdict(list)
    for name in names:
        parent, base = posixpath.split(posixpath.join(folder, name))
        wanted[parent].append(base)
    missing = []
    for parent, bases in wanted.items():
        present = set(list_folder(parent))
        paths = (posixpath.join(parent, base) for base in bases if base not in present)
        missing += [path for path in paths if not gfile.exists(path)]  # Case may not matter.
    if missing:
        raise DataError(
            f"{annotation_file} names files that do not exist: {some_of(missing, 3)}. "
            "Restore them, or remove their entries."
        )


def list_folder(folder: str) -> list[str]:
    try:
        return sorted(name.rstrip("/") for name in gfile.listdir(folder))
    except tf.errors.OpError:
        return []


def _usual_folders(annotation_file: str) -> Iterator[str]:
    home, name = posixpath.split(annotation_file)
    home = home or "."
    stem = posixpath.splitext(name)[0]
    split = stem.removeprefix("panoptic_").removesuffix("_panoptic")
    above = posixpath.dirname(home) if "://" in home else posixpath.normpath(f"{home}/..")
    # Folders named after the split come first: file names may repeat between splits.
    named = (stem, split, f"images/{split}", f"{split}/images", f"panoptic/{split}")
    shared = ("images", "input_images", "JPEGImages", "panoptic", "masks", "")
    for children in (named, shared):
        for root in (home, above):
            yield from (posixpath.join(root, child).rstrip("/") for child in children)
