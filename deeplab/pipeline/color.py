"""AutoAugment's colour operations (arXiv:1805.09501) on uint8 [H, W, 3], as Pillow defines them."""

from collections.abc import Callable

import cv2
import numpy as np

Operation = Callable[[np.ndarray, float], np.ndarray]

_LUMA = np.array([0.299, 0.587, 0.114])
_LEVELS = np.arange(256)
_ROUND_DOWN = -0.499  # As Pillow does. OpenCV rounds to the nearest.


def brightness(image: np.ndarray, magnitude: float) -> np.ndarray:
    return _look_up(image, _enhance(_LEVELS, 0, magnitude))


def contrast(image: np.ndarray, magnitude: float) -> np.ndarray:
    return _look_up(image, _enhance(_LEVELS, _LUMA @ cv2.mean(image)[:3], magnitude))


def saturation(image: np.ndarray, magnitude: float) -> np.ndarray:
    mixture = _enhance(np.eye(3), _LUMA, magnitude)
    return cv2.transform(image, np.column_stack([mixture, [_ROUND_DOWN] * 3]))


def sharpness(image: np.ndarray, magnitude: float) -> np.ndarray:
    """Moves away from a 3x3 blur whose centre weighs 5 of 13. The border stays as it is."""
    center, result = np.pad([[1.0]], 1), image.copy()
    kernel = _enhance(center, (1 + 4 * center) / 13, magnitude)
    result[1:-1, 1:-1] = cv2.filter2D(image, -1, kernel, delta=_ROUND_DOWN)[1:-1, 1:-1]
    return result


def solarize(image: np.ndarray, magnitude: float) -> np.ndarray:
    threshold = min(int(25.6 * magnitude), 255)
    return _look_up(image, np.where(threshold > _LEVELS, _LEVELS, 255 - _LEVELS))


def equalize(image: np.ndarray, magnitude: float) -> np.ndarray:
    """Flattens each channel's histogram. It has no strength to set."""
    del magnitude
    counts = np.column_stack([cv2.calcHist([image], [n], None, [256], [0, 256]) for n in range(3)])
    below = (np.cumsum(counts, axis=0, dtype=float) - counts).astype(int)
    step = np.where(counts > 0, below, 0).max(axis=0) // 255
    table = np.where(step > 0, (below + step // 2) // np.maximum(step, 1), _LEVELS[:, None])
    return _look_up(image, table[None])


def _enhance(values: np.ndarray, plain: np.ndarray | float, magnitude: float) -> np.ndarray:
    """Scales the distance from `plain`: by 0.1 at magnitude 0, 1 at 5, and 1.9 at 10."""
    return plain + (0.1 + 0.18 * magnitude) * (values - plain)


def _look_up(image: np.ndarray, table: np.ndarray) -> np.ndarray:
    return cv2.LUT(image, table.clip(0, 255).astype(np.uint8))


# One row is drawn for each image. An entry is (operation, probability, magnitude).
_POLICY: tuple[tuple[tuple[Operation, float, int], ...], ...] = (
    ((sharpness, 0.4, 7), (brightness, 0.2, 10)),
    ((contrast, 0.2, 10),),
    ((sharpness, 0.2, 9), (saturation, 0.2, 9)),
    ((solarize, 0.2, 7), (equalize, 0.6, 9)),
    ((sharpness, 0.2, 1), (equalize, 0.2, 7)),
)


def autoaugment(image: np.ndarray, magnitude_scale: float, rng: np.random.Generator) -> np.ndarray:
    for operation, probability, magnitude in _POLICY[rng.integers(len(_POLICY))]:
        if rng.random() < probability:
            image = operation(image, magnitude * magnitude_scale)
    return image
