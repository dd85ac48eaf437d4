"""Segments and their names, drawn over the photo."""

import functools
import importlib.util
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from deeplab.datasets.info import DatasetInfo, is_background
from deeplab.datasets.segmentation import Segmentation
from deeplab.visualize.segments import draw_layer

_MOST_LABELS = 60


def draw_overlay(
    image: np.ndarray,
    segmentation: Segmentation,
    info: DatasetInfo,
    tracks: np.ndarray | None = None,
    extents: tuple[np.ndarray, np.ndarray] | None = None,
) -> Image.Image:
    """Names the largest segment of each class, and then any that has room for its name.

    The background is left as it is, and so is void beside it. Elsewhere void is darkened.
    """
    is_tinted = np.array([not is_background(c.name) for c in info.categories])[segmentation.classes]
    opacity = 128 * np.append(is_tinted, is_tinted.all())
    layer = Image.fromarray(draw_layer(segmentation, info, tracks, opacity))
    (picture := Image.fromarray(image)).paste(layer, mask=layer)
    draw = ImageDraw.Draw(picture)
    size = max(max(picture.size) // 60, 9)
    font = ImageFont.truetype(_font_file(), size)

    areas, boxes = extents or segmentation.extents()
    by_area = np.argsort(-areas)
    by_area = by_area[is_tinted[by_area]]
    firsts = by_area[np.sort(np.unique(segmentation.classes[by_area], return_index=True)[1])]
    taken = np.zeros((0, 4))
    for row in [*firsts, *by_area[~np.isin(by_area, firsts)]][:_MOST_LABELS]:
        name = " ".join(info.categories[segmentation.classes[row]].name.split())[:40]
        name += f" {tracks[row]}" if tracks is not None and tracks[row] else ""
        half = np.array([font.getlength(name) / 2 + 2, size * 0.65])
        if row not in firsts and boxes[row, 2] < 2 * half[0]:
            continue
        anchor = _inner_point(segmentation, row, boxes[row])
        if areas[row] < 8 * half.prod():  # The name would hide half of it, so it goes above.
            anchor = np.array([anchor[0], boxes[row, 1] - half[1]])
        center = np.clip(anchor, half, np.maximum(picture.size - half, half))
        box = np.concatenate([center - half, center + half])
        if not ((taken[:, :2] < box[2:]) & (taken[:, 2:] > box[:2])).all(axis=1).any():
            draw.rectangle(box.tolist(), fill=(25, 25, 25))
            draw.text(tuple(center), name, fill="white", font=font, anchor="mm")
            taken = np.vstack([taken, box])
    return picture


@functools.cache
def _font_file() -> str:
    """Matplotlib's, which has accents. Asking it would take half a second."""
    package = importlib.util.find_spec("matplotlib")
    return str(Path(str(package and package.origin)).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf")


def _inner_point(segmentation: Segmentation, row: int, box: np.ndarray) -> np.ndarray:
    """(x, y) of the pixel nearest the segment's centre of mass, which may itself lie outside."""
    left, top, width, height = box
    step = max(min(width, height) // 64, 1)
    window = segmentation.pixels[top : top + height : step, left : left + width : step]
    points = np.argwhere(window == segmentation.ids[row])[:, ::-1] * step
    if not len(points):
        return box[:2] + box[2:] / 2
    return box[:2] + points[np.square(points - points.mean(axis=0)).sum(axis=1).argmin()]
