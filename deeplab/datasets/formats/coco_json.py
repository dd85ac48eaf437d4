"""What COCO's files have in common, with each other and with others that name their photos."""

import collections
import posixpath
from collections.abc import Mapping, Sequence
from typing import Any

from deeplab.datasets.formats.base import Item, flag_shared_photos
from deeplab.datasets.info import Category
from deeplab.datasets.layout import find_folder
from deeplab.errors import DataError
from deeplab.io.folders import Finder


def parse_categories(rows: Sequence[Mapping[str, Any]]) -> tuple[Category, ...]:
    """By id. A category is a thing unless it says otherwise."""
    categories = sorted(
        Category(int(row["id"]), str(row["name"]), row.get("isthing") not in (0, "0"))
        for row in rows
    )
    require_distinct([category.id for category in categories], "category id")
    return tuple(categories)


def parse_photo_names(images: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """By image id."""
    require_distinct([str(image["id"]) for image in images], "image id")
    return {str(image["id"]): posix(image["file_name"]) for image in images}


def find_photos(
    path: str, names: Mapping[str, str | None], image_dir: str, but_not: str = ""
) -> list[Item]:
    """An item for each image id. One without a name is annotated, but not listed."""
    known = [name for name in names.values() if name]
    option = "--images, or image_dir in the config"
    folder = image_dir or find_folder(path, known, what="photos", option=option, but_not=but_not)
    finder = Finder()

    def item(key: str, name: str | None) -> Item:
        if not name:
            return Item(key, key, "", f'{path}: image id {key} is annotated but not in "images".')
        if photo := finder.loosely(folder, name):
            return Item(key, name, photo)
        return Item(key, name, "", missing_file(posixpath.join(folder, name), path))

    return flag_shared_photos([item(key, name) for key, name in names.items()], path)


def missing_file(path: str, annotation_file: str) -> str:
    return f"{path} does not exist. Restore it, or remove its entry from {annotation_file}."


def posix(path: str) -> str:
    return path.replace("\\", "/")


def require_distinct(values: Sequence[object], what: str) -> None:
    if len(set(values)) < len(values):
        ((value, _),) = collections.Counter(values).most_common(1)
        raise DataError(f"{what} {value} occurs more than once.")
