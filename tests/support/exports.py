"""Random scenes, written as each annotation tool exports them.

An object is an L of whole pixels in a cell of its own, so every format can hold it exactly.
"""

import base64
import itertools
import json
import zlib
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import quoteattr

import numpy as np
from PIL import Image

from tests.support.datasets import encoded

NAMES = ["crate & box", "façade", "no"]
CELL = 16


class Thing(NamedTuple):
    name: str
    points: list
    mask: np.ndarray
    is_brushed: bool  # Whether formats that have both store its pixels, not its outline.

    def cut_out(self):
        ys, xs = np.nonzero(self.mask)
        return (
            self.mask[ys.min() : ys.max() + 1, xs.min() : xs.max() + 1],
            int(xs.min()),
            int(ys.min()),
        )


class Scene(NamedTuple):
    stem: str
    photo: np.ndarray
    things: list

    @property
    def size(self):
        return self.photo.shape[:2]


def random_scenes(seed, count=3):
    rng, scenes = np.random.default_rng(seed), []
    for number in range(count):
        rows, columns = rng.integers(2, 4), rng.integers(2, 5)
        size, things = (int(rows * CELL), int(columns * CELL)), []
        for cell in rng.permutation(rows * columns)[: 2 + number % 3]:
            y, x = (int(CELL * n + rng.integers(3)) for n in divmod(cell, columns))
            h, w = rng.integers(7, 14, 2).tolist()
            mask = np.zeros(size, bool)
            mask[y : y + h, x : x + 3] = mask[y : y + 4, x : x + w] = True
            points = [
                (x, y),
                (x + w, y),
                (x + w, y + 4),
                (x + 3, y + 4),
                (x + 3, y + h),
                (x, y + h),
            ]
            things.append(Thing(NAMES[rng.integers(3)], points, mask, bool(rng.integers(2))))
        photo = rng.integers(0, 256, (*size, 3), np.uint8)
        scenes.append(Scene(f"shot {number}", photo, things))
    return scenes


def put(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray | Image.Image):
        content = encoded(content)
    elif not isinstance(content, str | bytes):
        content = json.dumps(content, indent=1, ensure_ascii=False)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)


def as_base64(content):
    return base64.b64encode(content).decode()


def write_yolo(root, scenes):
    names = "".join(f"  {number}: {name}\n" for number, name in enumerate(NAMES))
    put(f"{root}/data.yaml", f"train: ../train/images\nval: ../valid/images\nnames:\n{names}")
    for scene in scenes:
        put(f"{root}/train/images/{scene.stem}.png", scene.photo)
        rows = (
            [NAMES.index(t.name), *(f"{v:.6f}" for v in np.divide(t.points, scene.size[::-1]).flat)]
            for t in scene.things
        )
        text = "".join(" ".join(map(str, row)) + "\n" for row in rows)
        put(f"{root}/train/labels/{scene.stem}.txt", text)


def labelme_file(scene, shapes, **more):
    height, width = scene.size
    names = {
        "imagePath": f"..\\photos\\{scene.stem}.png",
        "imageHeight": height,
        "imageWidth": width,
    }
    return {"version": "5.5.0", "shapes": shapes, **names, **more}


def write_labelme(root, scenes):
    def shape(thing):
        if not thing.is_brushed:
            return {"label": thing.name, "points": thing.points, "shape_type": "polygon"}
        part, x, y = thing.cut_out()
        corners = [(x, y), (x + part.shape[1] - 1, y + len(part) - 1)]
        png = as_base64(encoded(part.astype(np.uint8)))
        return {"label": thing.name, "points": corners, "shape_type": "mask", "mask": png}

    for number, scene in enumerate(scenes):
        data = as_base64(encoded(scene.photo)) if number % 2 else None
        if not data:
            put(f"{root}/{scene.stem}.png", scene.photo)
        put(
            f"{root}/{scene.stem}.json",
            labelme_file(scene, list(map(shape, scene.things)), imageData=data),
        )


def cvat_file(body):
    labels = "".join(f"<label><name>{quoteattr(name)[1:-1]}</name></label>\n" for name in NAMES)
    meta = f"<meta><task><labels>{labels}</labels></task></meta>"
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n{meta}\n{body}</annotations>\n'


def write_cvat(root, scenes):
    def shape(thing):
        label = f"label={quoteattr(thing.name)}"
        if not thing.is_brushed:
            return f'<polygon {label} points="{";".join(f"{x},{y}" for x, y in thing.points)}"/>'
        part, x, y = thing.cut_out()
        runs = [0] + [len(list(run)) for _, run in itertools.groupby(part.flat)]
        box = f'left="{x}" top="{y}" width="{part.shape[1]}" height="{len(part)}"'
        return f'<mask {label} rle="{", ".join(map(str, runs))}" {box}/>'

    body = ""
    for scene in scenes:
        put(f"{root}/images/{scene.stem}.png", scene.photo)
        body += (
            f'<image name="{scene.stem}.png" height="{scene.size[0]}" width="{scene.size[1]}">\n'
        )
        body += "\n".join(map(shape, scene.things)) + "</image>\n"
    put(f"{root}/annotations.xml", cvat_file(body))


def brush_rle(mask):
    values = np.repeat(255 * mask.ravel(), 4).tolist()
    bits = f"{len(values):032b}{7:05b}" + "".join(f"{width - 1:04b}" for width in (3, 4, 8, 16))
    for value, run in itertools.groupby(values):
        if (length := len(list(run))) <= 8:
            bits += f"000{length - 1:03b}" + f"{value:08b}" * length
        else:
            bits += f"111{length - 1:016b}{value:08b}"
    return np.packbits([int(bit) for bit in bits]).tolist()


def label_studio_task(scene):
    def result(number, thing):
        value = {"points": (100 * np.divide(thing.points, scene.size[::-1])).tolist()}
        value = {"rle": brush_rle(thing.mask)} if thing.is_brushed else value
        value["brushlabels" if thing.is_brushed else "polygonlabels"] = [thing.name]
        sizes = {"original_height": scene.size[0], "original_width": scene.size[1]}
        return {"id": f"r{number}", **sizes, "value": value}

    address = f"/data/upload/3/0a1b2c3d-{scene.stem.replace(' ', '_')}.png"
    results = list(itertools.starmap(result, enumerate(scene.things)))
    return {"id": 1, "annotations": [{"id": 1, "result": results}], "data": {"image": address}}


def write_label_studio(root, scenes):
    for scene in scenes:
        put(f"{root}/images/{scene.stem}.png", scene.photo)
    put(f"{root}/project-3.json", list(map(label_studio_task, scenes)))


def via_entries(root, scenes, collect=list, **more):
    def region(thing):
        xs, ys = zip(*thing.points, strict=True)
        outline = {"name": "polygon", "all_points_x": xs, "all_points_y": ys}
        return {"shape_attributes": outline, "region_attributes": {"kind": thing.name, **more}}

    for scene in scenes:
        put(f"{root}/{scene.stem}.png", scene.photo)
    return {
        f"{scene.stem}.png99": {
            "filename": f"{scene.stem}.png",
            "regions": collect(map(region, scene.things)),
        }
        for scene in scenes
    }


def write_via_1(root, scenes):
    put(
        f"{root}/via_region_data.json",
        via_entries(root, scenes, lambda rows: dict(enumerate(rows))),
    )


def write_via_2(root, scenes):
    entries = via_entries(root, scenes, note="")
    put(f"{root}/project.json", {"_via_settings": {}, "_via_img_metadata": entries})


def write_supervisely(root, scenes):
    def shape(thing):
        if not thing.is_brushed:
            return {"geometryType": "polygon", "points": {"exterior": thing.points, "interior": []}}
        part, *origin = thing.cut_out()
        (image := Image.fromarray(part.astype(np.uint8))).putpalette([0, 0, 0, 255, 255, 255])
        data = as_base64(zlib.compress(encoded(image)))
        return {"geometryType": "bitmap", "bitmap": {"data": data, "origin": origin}}

    put(f"{root}/meta.json", {"classes": [{"title": name, "shape": "any"} for name in NAMES]})
    for scene in scenes:
        put(f"{root}/ds0/img/{scene.stem}.png", scene.photo)
        size = dict(zip(("height", "width"), scene.size, strict=True))
        objects = [{"classTitle": thing.name, **shape(thing)} for thing in scene.things]
        put(f"{root}/ds0/ann/{scene.stem}.png.json", {"size": size, "objects": objects})


def object_masks(photo, mask):
    def write(root, scenes):
        for scene in scenes:
            put(f"{root}/{photo.format(scene.stem)}", scene.photo)
            for number, thing in enumerate(scene.things):
                put(f"{root}/{mask.format(scene.stem, number)}", np.uint8(255) * thing.mask)

    return write


TEXT_WRITERS = {
    "yolo": write_yolo,
    "labelme": write_labelme,
    "cvat": write_cvat,
    "label_studio": write_label_studio,
    "via_1": write_via_1,
    "via_2": write_via_2,
    "supervisely": write_supervisely,
}
WRITERS = {
    **TEXT_WRITERS,
    "objects_by_photo": object_masks("{0}/images/{0}.png", "{0}/masks/f3{1}a.png"),
    "objects_in_folders": object_masks("images/{0}.png", "masks/{0}/{1}.png"),
    "objects_numbered": object_masks("images/{0}.png", "masks/{0}_{1}.png"),
}
