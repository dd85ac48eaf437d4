"""Heatmaps and vector fields in colour."""

import numpy as np

from deeplab.visualize.segments import hsv_to_rgb


def draw_heatmap(heatmap: np.ndarray) -> np.ndarray:
    """[H, W] values from 0 (black) to 1 (bright)."""
    import matplotlib  # Slow to import, and `predict` needs none of it.

    return matplotlib.colormaps["inferno"](heatmap.clip(0, 1), bytes=True)[..., :3]


def draw_offsets(offsets: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """[H, W, 2] vectors where `shown`: hue is direction, and saturation is length."""
    length = np.linalg.norm(offsets, axis=-1) * shown
    hue = np.arctan2(offsets[..., 0], offsets[..., 1]) / (2 * np.pi) % 1
    saturation = np.sqrt(length / max(length.max(), 1e-6))
    return (255 * hsv_to_rgb(np.stack([hue, saturation, shown], axis=-1))).astype(np.uint8)
