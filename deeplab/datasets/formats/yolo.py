"""YOLO segmentation: a text file for each photo, with a line `class x y x y ...` to an object."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from deeplab.datasets.formats import shapes
from deeplab.datasets.formats.base import Annotations, Candidate, Item, parsing
from deeplab.datasets.formats.drawings import Drawing, Drawings, Region
from deeplab.datasets.formats.pairs import find_partners
from deeplab.datasets.info import Category
from deeplab.datasets.layout import VOC_LISTS, folders_around, is_yolo_label, yolo_yaml_in
from deeplab.errors import DataError, some_of
from deeplab.io.files import is_folder, read_text
from deeplab.io.folders import Finder, images_in, parent_of

_KEYS = {"val": ("val", "valid", "validation")}
_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "labels.txt")
_SLACK = 0.5  # Tools let a corner lie a little outside the photo.


class Yolo(Drawings):
    """As in Ultralytics, a photo without a label file shows only background."""

    title = "YOLO segmentation"

    @classmethod
    def claim(cls, candidate: Candidate) -> Annotations | None:
        path = candidate.path
        if _is_yaml(path):
            settings = _read_yaml(path)
            photos = _photos_of(path, settings, candidate.split, candidate.image_dir)
            labels = _labels_of(photos)
            found = cls(candidate, labels, _categories(path, settings))
            found.origin = f"{path} ({_entries(settings, candidate.split)[0]})"
            return found
        texts = [n for n in candidate.labels(".txt") if VOC_LISTS not in f"{path}/{n}"]
        texts = [n for n in texts if posixpath.basename(n).lower() not in _NAME_FILES]
        if not any(is_yolo_label(f"{path}/{name}") for name in texts[:50]):
            return None
        folder, partners, spare = find_partners(path, texts, candidate.image_dir, candidate.images)
        if lost := [n for n in texts if n not in partners and is_yolo_label(f"{path}/{n}")]:
            raise DataError(f"{path}/{some_of(lost, 3)} has no photo in {folder}. Restore it.")
        by_photo = {photo: f"{path}/{label}" for label, photo in partners.items()}
        names = sorted([*by_photo, *([] if candidate.only else spare)])
        labels = [(f"{folder}/{name}", name, by_photo.get(name)) for name in names]
        return cls(candidate, labels, _categories_around(path))

    @classmethod
    def has_validation(cls, path: str) -> bool:
        if not _is_yaml(path) or not _entries(settings := _read_yaml(path), "val"):
            return False
        try:
            own, training = (_photos_of(path, settings, split, "") for split in ("val", "train"))
        except DataError:  # Roboflow lists a split even if it is empty.
            return False
        return own != training

    def __init__(
        self,
        candidate: Candidate,
        labels: Sequence[tuple[str, str, str | None]],
        categories: Sequence[Category],
    ) -> None:
        """`labels` holds each photo's path, its name, and its label file if it has one."""
        super().__init__(candidate.path)
        drawings = [
            Drawing(Item(str(number), name, photo), list(_regions(label)) if label else [])
            for number, (photo, name, label) in enumerate(labels, start=1)
        ]
        if bare := [name for _, name, label in labels if not label]:
            self.notes.append(f"{some_of(bare, 3)} has no label file, so it shows only background.")
        if not categories:
            used = {int(region.label) for drawing in drawings for region in drawing.regions}
            categories = [Category(number, f"class_{number}", True) for number in sorted(used)]
            self.notes.append("no data.yaml or classes.txt is near, so its classes go by number.")
        self.adopt(drawings, categories, labelled=candidate.labelled)


def _regions(path: str) -> Iterator[Region]:
    for number, text in enumerate(read_text(path).split("\n"), start=1):
        # A spreadsheet puts commas between the numbers or, where it has no points, within them.
        has_decimal_commas = "." not in text and re.search(r"\d[\s;]+-?\d", text)
        words = text.replace(",", "." if has_decimal_commas else " ").replace(";", " ").split()
        if not words:
            continue
        with parsing(f"{path}, line {number}", "`class x y x y ...`"):
            label, *values = map(float, words)
            if (
                not (label.is_integer() and 0 <= label < 2**31)
                or len(values) < 4
                or len(values) % 2
            ):
                raise DataError(
                    "it is neither `class x y x y ...` nor a box. Correct or remove it."
                )
            if not all(-_SLACK <= value <= 1 + _SLACK for value in values):
                raise DataError("it lies outside the image. Give coordinates from 0 to 1.")
        if is_box := len(values) == 4:
            x, y, width, height = values
            outline = shapes.rectangle(x - width / 2, y - height / 2, width, height)
        else:
            outline = shapes.polygon(zip(values[::2], values[1::2], strict=True))
        where = f"{posixpath.basename(path)}:{number}"
        yield Region(where, int(label), shapes.relative(outline), is_box)


def _is_yaml(path: str) -> bool:
    return path.lower().endswith((".yaml", ".yml"))


def _read_yaml(path: str) -> Mapping[str, Any]:
    """Every value stays text, so a class called `no` keeps its name, and nothing is ever run."""
    with parsing(path, "YOLO's data.yaml", yaml.YAMLError):
        settings = dict(yaml.load(read_text(path), yaml.BaseLoader))
        if "kpt_shape" in settings:
            raise DataError("it is of a pose dataset. Export polygons.")
        return settings


def _categories(path: str, settings: Mapping[str, Any]) -> list[Category]:
    with parsing(path, "YOLO's data.yaml"):
        names = settings.get("names") or []
        rows = list(names.items() if isinstance(names, dict) else enumerate(names))
        if isinstance(names, str) or not all(isinstance(name, str) for _, name in rows):
            raise DataError("`names` must be a list of names, or a map from numbers to names.")
        return sorted(Category(int(number), name, True) for number, name in rows)


def _categories_around(folder: str) -> list[Category]:
    finder = Finder()
    for place in folders_around(folder):
        if path := yolo_yaml_in(place):
            return _categories(path, _read_yaml(path))
        for path in filter(None, (finder.exactly(place, name) for name in _NAME_FILES)):
            names = filter(None, map(str.strip, read_text(path).split("\n")))
            return [Category(number, name, True) for number, name in enumerate(names)]
    return []


def _entries(settings: Mapping[str, Any], split: str) -> list[str]:
    by_key = {str(key).lower(): value for key, value in settings.items()}
    value: object = next(filter(None, map(by_key.get, _KEYS.get(split, ("train",)))), [])
    entries = value if isinstance(value, list) else [value]
    return [entry.replace("\\", "/") for entry in entries if isinstance(entry, str)]


def _photos_of(
    path: str, settings: Mapping[str, Any], split: str, image_dir: str
) -> dict[str, str]:
    """Each photo's name, by its path. The file's own paths are often those of another machine."""
    home, finder, photos = parent_of(path), Finder(), dict[str, str]()
    root = settings.get("path")
    root = root.replace("\\", "/") if isinstance(root, str) else ""

    def locate(entry: str, base: str = home) -> str | None:
        inside = re.sub(r"^(\.\.?/)+", "", entry)  # Roboflow's "../train" lies beside the file.
        return (
            finder.exactly(base, inside)
            or finder.exactly(base, entry)
            or finder.loosely(base, posixpath.join(root, entry))
        )

    if image_dir:
        raise DataError(f"{path} says where the photos are. Correct it there, and drop --images.")
    if not (entries := _entries(settings, split)):
        raise DataError(
            f"{path} has no `{_KEYS.get(split, ('train',))[0]}:`. Add its photos' folder."
        )
    for entry in entries:
        if not (found := locate(entry)):
            raise DataError(f"{path} names {entry}, which is not there. Correct it.")
        if is_folder(found := posixpath.normpath(found) if "://" not in found else found):
            photos |= {f"{found}/{name}": name for name in images_in(found)}
            continue
        for line in filter(None, map(str.strip, read_text(found).replace("\\", "/").split("\n"))):
            if not (photo := locate(line, parent_of(found)) or locate(line)):
                raise DataError(f"{found} lists {line}, which is not there. Restore or remove it.")
            photos[photo] = posixpath.basename(photo)
    if not photos:
        raise DataError(f"{path}: {some_of(entries)} holds no photos. Export it with them.")
    return photos


def _labels_of(photos: Mapping[str, str]) -> list[tuple[str, str, str | None]]:
    """A label has its photo's path with labels/ for the last images/, or else lies beside it."""
    finder, labels = Finder(), []
    for photo, name in photos.items():
        text = f"{posixpath.splitext(photo)[0]}.txt"
        found = None
        if match := re.fullmatch(r"(?:(.*)/)?images/(.*)", text, re.IGNORECASE):
            found = finder.exactly(match[1] or ".", f"labels/{match[2]}")
        labels.append((photo, name, found or finder.exactly(*posixpath.split(text))))
    return labels
