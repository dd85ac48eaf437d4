"""Classes and segments in colour."""

import numpy as np

from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.segmentation import Segmentation

_GOLDEN_TURN = 0.6180339887  # Steps of this size keep any run of hues far apart.


def hsv_to_rgb(hsv: np.ndarray) -> np.ndarray:
    """[..., 3], all from 0 to 1."""
    hue, saturation, value = np.split(hsv, 3, axis=-1)
    sixths = (np.array([5, 3, 1]) + 6 * hue) % 6
    return value * (1 - saturation * np.minimum(sixths, 4 - sixths).clip(0, 1))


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
    opacity = np.zeros(len(segmentation.ids) + 1)
    return np.ascontiguousarray(draw_layer(segmentation, info, tracks, opacity)[..., :3])


def draw_layer(
    segmentation: Segmentation, info: DatasetInfo, tracks: np.ndarray | None, opacity: np.ndarray
) -> np.ndarray:
    """The same as RGBA, with the `opacity` of each segment and then of void."""
    count = len(segmentation.ids)
    is_thing = info.is_thing[segmentation.classes]
    shades = np.where(is_thing, 1 - 0.45 * (np.arange(count) * _GOLDEN_TURN % 1), 1)
    colors = np.zeros((count + 1, 3), np.uint8)
    colors[:count] = class_colors(info)[segmentation.classes] * shades[:, None]
    if tracks is not None:
        vivid = np.stack(np.broadcast_arrays(tracks * _GOLDEN_TURN % 1, 1.0, 1.0), axis=-1)
        colors[:count][is_thing] = 255 * hsv_to_rgb(vivid)[is_thing]
    packed = np.column_stack([colors, opacity]).astype(np.uint8).view("<u4")[:, 0]
    picture, ids = segmentation.paint(packed[:-1], void=packed[-1]).ravel(), segmentation.pixels
    edges = np.zeros(ids.shape, bool)
    np.not_equal(ids[1:], ids[:-1], out=edges[:-1])
    edges[:, :-1] |= ids[:, 1:] != ids[:, :-1]
    places = np.flatnonzero(edges)
    picture[places[np.append(is_thing, False)[segmentation.rows_of(ids.flat[places])]]] |= 0xFFFFFF
    return picture.view(np.uint8).reshape(*ids.shape, 4)
