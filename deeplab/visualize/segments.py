"""Classes and segments in colour."""

import numpy as np
from matplotlib.colors import hsv_to_rgb

from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.segmentation import Segmentation

_GOLDEN_TURN = 0.6180339887  # Steps of this size keep any run of hues far apart.


def class_colors(info: DatasetInfo) -> np.ndarray:
    """uint8 RGB by class. Things are vivid, stuff is muted, and void is black."""
    numbers = np.arange(len(info.is_thing))
    saturation = np.where(info.is_thing, 0.9, 0.5)
    value = np.where(info.is_thing, 1.0, 0.85) - 0.12 * (numbers // 8 % 3)
    colors = hsv_to_rgb(np.stack([numbers * _GOLDEN_TURN % 1, saturation, value], axis=-1))
    colors[info.ignore_label] = 0
    return (255 * colors).astype(np.uint8)


def draw_segments(
    segmentation: Segmentation, info: DatasetInfo, tracks: np.ndarray | None = None
) -> np.ndarray:
    """Each segment in its class's colour; instances outlined, in shades of it or by track."""
    count = len(segmentation.ids)
    is_thing = info.is_thing[segmentation.classes]
    shades = np.where(is_thing, 1 - 0.45 * (np.arange(count) * _GOLDEN_TURN % 1), 1)
    colors = np.zeros((count + 1, 3), np.uint8)
    colors[:count] = class_colors(info)[segmentation.classes] * shades[:, None]
    if tracks is not None:
        vivid = np.stack(np.broadcast_arrays(tracks * _GOLDEN_TURN % 1, 1.0, 1.0), axis=-1)
        colors[:count][is_thing] = 255 * hsv_to_rgb(vivid)[is_thing]
    rows = segmentation.paint(np.arange(count), void=count)
    edges = (np.diff(rows, axis=0, append=rows[-1:]) != 0) | (
        np.diff(rows, axis=1, append=rows[:, -1:]) != 0
    )
    picture = colors[rows]
    picture[edges & np.append(is_thing, False)[rows]] = 255
    return picture
