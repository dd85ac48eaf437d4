"""CVAT's own XML, "for images" and "for video"."""

import collections
import functools
import math
import posixpath
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import ElementTree

from deeplab.datasets.formats import coco_json, shapes
from deeplab.datasets.formats.base import Annotations, Candidate, Item, parsing
from deeplab.datasets.formats.drawings import Drawing, Drawings, Region
from deeplab.datasets.info import Category, is_background
from deeplab.datasets.layout import is_of_split, prefer_split
from deeplab.errors import DataError
from deeplab.io.files import read_bytes
from deeplab.io.folders import images_in, parent_of
from deeplab.io.images import MAX_PIXELS

_WITHOUT_AREA = ("polyline", "points", "cuboid", "skeleton", "tag")


class Cvat(Drawings):
    title = "CVAT XML"

    @classmethod
    def claim(cls, candidate: Candidate) -> Annotations | None:
        root = _parse(candidate.path)
        return cls(candidate, root) if root is not None and root.tag == "annotations" else None

    @classmethod
    def has_validation(cls, path: str) -> bool:
        root = _parse(path)
        subsets = _subsets(root) if root is not None else []
        return len(subsets) > 1 and any(is_of_split(subset, "val") for subset in subsets)

    def __init__(self, candidate: Candidate, root: Element) -> None:
        super().__init__(candidate.path)
        with parsing(self.path, self.title):
            is_video = root.find("image") is None
            drawings = list((self._frames if is_video else self._images)(root, candidate))
            used = {region.label for drawing in drawings for region in drawing.regions}
            names = [
                name
                for label in root.iterfind("meta//labels/label")
                if (name := label.findtext("name") or "") in used
                or not (label.findtext("type") in _WITHOUT_AREA or is_background(name))
            ]
        categories = [Category(n, name, True) for n, name in enumerate(dict.fromkeys(names), 1)]
        self.adopt(drawings, categories, labelled=candidate.labelled)

    def _images(self, root: Element, candidate: Candidate) -> Iterator[Drawing]:
        """A project's export divides its photos among subsets, and has a folder for each."""
        images = root.findall("image")
        if len(subsets := _subsets(root)) > 1:
            chosen = prefer_split(subsets, candidate.split)
            images = [image for image in images if image.get("subset", "") in chosen]
            self.origin = f"{self.path} ({', '.join(chosen)})"
        names = {
            str(number): posixpath.join(
                image.get("subset", ""), coco_json.posix(image.attrib["name"])
            )
            for number, image in enumerate(images, start=1)
        }
        items = coco_json.find_photos(self.path, names, candidate.image_dir)
        for item, image in zip(items, images, strict=True):
            regions = [
                region
                for number, shape in enumerate(image, start=1)
                for region in self._regions(number, shape, shape)
            ]
            yield Drawing(item, regions, (int(image.get("height", 0)), int(image.get("width", 0))))

    def _frames(self, root: Element, candidate: Candidate) -> Iterator[Drawing]:
        """The export lists a track's shape on every frame, the interpolated ones too."""
        regions: dict[int, list[Region]] = collections.defaultdict(list)
        if len({track.get("task_id") for track in root.iterfind("track")}) > 1:
            raise DataError("it holds several videos. Export it as CVAT for images.")
        for track in root.iterfind("track"):
            for shape in (shape for shape in track if shape.get("outside") != "1"):
                regions[int(shape.attrib["frame"])] += self._regions(track.get("id"), track, shape)
        folder = candidate.image_dir or parent_of(self.path)
        found = (re.search(r"frame_(\d+)\.\w+$", name) for name in images_in(folder))
        photos = {int(match[1]): match.string for match in found if match}
        if missing := sorted(regions.keys() - photos.keys()):
            raise DataError(
                f"frame_{missing[0]:06d} is not in {folder}. Export with the images, or say where "
                "the frames are with --images."
            )
        height, width = (root.findtext(f"meta//original_size/{n}") for n in ("height", "width"))
        for frame, name in sorted(photos.items()):
            item = Item(str(frame), name, f"{folder}/{name}")
            yield Drawing(item, regions[frame], (int(height or 0), int(width or 0)))

    def _regions(self, number: object, owner: Element, element: Element) -> Iterator[Region]:
        if shape := _shape(element):
            group = None if owner.get("group_id", "0") == "0" else owner.get("group_id")
            is_box, layer = element.tag == "box", int(element.get("z_order", 0))
            yield Region(
                number, owner.attrib["label"] or "object", shape, is_box, group=group, layer=layer
            )
        elif element.tag != "tag":
            self.skipped.append(element.tag)


def _parse(path: str) -> Element | None:
    if not path.lower().endswith(".xml"):
        return None
    with parsing(path, "valid XML", ParseError, LookupError):
        return ElementTree.fromstring(read_bytes(path).lstrip())


def _subsets(root: Element) -> list[str]:
    return sorted({image.get("subset", "") for image in root.iterfind("image")})


def _shape(element: Element) -> shapes.Shape:
    def numbers(*names: str) -> list[float]:
        return [float(element.attrib[name]) for name in names]

    angle = math.radians(float(element.get("rotation", 0)))
    match element.tag:
        case "polygon":
            points = (point.split(",") for point in element.attrib["points"].split(";"))
            return shapes.polygon((float(x), float(y)) for x, y in points)
        case "ellipse":
            x, y, x_radius, y_radius = numbers("cx", "cy", "rx", "ry")
            return shapes.ellipse(x, y, x_radius, y_radius, angle)
        case "box":  # It turns around its centre.
            left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
            half = complex(right - left, bottom - top) / 2
            corner = complex(left, top) + half - half * np.exp(1j * angle)
            return shapes.rectangle(corner.real, corner.imag, right - left, bottom - top, angle)
        case "mask":
            left, top, width, height = map(int, numbers("left", "top", "width", "height"))
            runs = np.array(element.attrib["rle"].split(","), np.int64)
            fits = 0 <= runs.min() <= runs.max() <= runs.sum() == height * width <= MAX_PIXELS
            if not fits or width <= 0:
                raise DataError("a mask's runs do not add up to its box. Export it again.")
            return shapes.bitmap(functools.partial(_rows, runs, width), (left, top))
    return []


def _rows(runs: np.ndarray, width: int) -> np.ndarray:
    """Unlike COCO's, these runs go along the rows."""
    return shapes.flat_mask(runs).reshape(-1, width)
