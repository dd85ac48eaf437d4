"""The VGG Image Annotator 1 and 2: exported annotations, and whole projects."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from deeplab.datasets.formats import coco_json, shapes
from deeplab.datasets.formats.base import Annotations, Candidate, parsing
from deeplab.datasets.formats.drawings import Drawing, Drawings, Region
from deeplab.errors import DataError, some_of, suggest
from deeplab.io.photos import upright_size

Json = Mapping[str, Any]


class Via(Drawings):
    title, options = "VIA JSON", ("class_attribute",)

    @classmethod
    def claim(cls, candidate: Candidate) -> Annotations | None:
        if not isinstance(content := candidate.json, dict):
            return None
        if {"project", "file", "metadata"} <= content.keys():
            raise DataError(f"{candidate.path} is a project of VIA 3. Only VIA 1 and 2 are read.")
        entries = content.get("_via_img_metadata", content)
        match list(entries.values()) if isinstance(entries, dict) else None:
            case [{"regions": _}, *_] as photos:
                return cls(candidate, photos)
        return None

    def __init__(self, candidate: Candidate, entries: Sequence[Json]) -> None:
        super().__init__(candidate.path)
        with parsing(self.path, self.title):
            if bare := [entry["filename"] for entry in entries if not _rows(entry)]:
                self.notes.append(f"{some_of(bare, 3)} has no regions, and is left out.")
            entries = [entry for entry in entries if _rows(entry)]
            attribute = _class_attribute(entries, candidate.class_attribute)
            settings = candidate.json.get("_via_attributes", {}).get("region", {})
            self._descriptions = settings.get(attribute, {}).get("options") or {}
            regions = [self._regions(entry, attribute) for entry in entries]
            names = {str(n): coco_json.posix(e["filename"]) for n, e in enumerate(entries, start=1)}
        items = coco_json.find_photos(self.path, names, candidate.image_dir) if names else []
        drawings = list(map(Drawing, items, regions))
        for index, drawing in enumerate(drawings):  # To find the shapes that lie outside.
            with contextlib.suppress(DataError):  # Reading the example reports it.
                size = None if drawing.item.fault else upright_size(drawing.item.photo)
                drawings[index] = drawing._replace(size=size)
        self.adopt(drawings, labelled=candidate.labelled)

    def _regions(self, entry: Json, attribute: str) -> list[Region]:
        regions = []
        for number, row in enumerate(_rows(entry), start=1):
            if not (shape := _shape(row["shape_attributes"])):
                self.skipped.append(str(row["shape_attributes"]["name"]))
                continue
            values = _values(row).get(attribute, []) if attribute else ["object"]
            if len(values) != 1:
                raise DataError(
                    f"region {number} of {entry['filename']} has {len(values)} values for "
                    f"{attribute!r}. Give it one."
                )
            # A list's options are often numbers, with the name as their description.
            name = self._descriptions.get(values[0]) if values[0].isdecimal() else None
            regions.append(Region(number, str(name or values[0]), shape))
        return regions


def _rows(entry: Json) -> list[Json]:
    regions = entry["regions"] or []
    return list(filter(None, regions.values() if isinstance(regions, dict) else regions))


def _values(row: Json) -> dict[str, list[str]]:
    """By attribute, where there are any. Check boxes can give several."""
    found = {}
    for attribute, value in (row.get("region_attributes") or {}).items():
        chosen = (
            [key for key, is_on in value.items() if is_on] if isinstance(value, dict) else [value]
        )
        if texts := [text for v in chosen if v is not None and (text := str(v).strip())]:
            found[attribute] = texts
    return found


def _class_attribute(entries: Sequence[Json], stated: str) -> str:
    used = sorted({name for entry in entries for row in _rows(entry) for name in _values(row)})
    if stated and stated not in used:
        raise DataError(f"its regions have no attribute {stated!r}. {suggest(stated, used)}")
    if not stated and len(used) > 1:
        raise DataError(
            f"its regions have several attributes ({some_of(used)}). Say which is the class with "
            "--class_attribute (class_attribute in a config)."
        )
    return stated or "".join(used)


def _shape(at: Json) -> shapes.Shape:
    match at["name"]:
        case "polygon" | "polyline":  # A polyline is what is left of a polygon that was not closed.
            return shapes.polygon(zip(at["all_points_x"], at["all_points_y"], strict=True))
        case "rect":
            return shapes.rectangle(at["x"], at["y"], at["width"], at["height"])
        case "circle":
            return shapes.ellipse(at["cx"], at["cy"], at["r"], at["r"])
        case "ellipse":
            return shapes.ellipse(at["cx"], at["cy"], at["rx"], at["ry"], at.get("theta") or 0)
    return []
