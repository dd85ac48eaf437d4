"""Depth errors, and the depth-aware STQ of arXiv:2012.05258."""

import math
from typing import NamedTuple, Self

import numpy as np

_THRESHOLDS = (1.25, 1.1)
_ERRORS = ("depth_silog", "depth_squared_relative", "depth_absolute_relative", "depth_inliers")


class DepthErrors(NamedTuple):
    """Of one image, over its pixels of known depth."""

    means: tuple[float, ...]  # In the order of `_ERRORS`.
    pixels: int
    inliers: tuple[int, ...]  # Those whose ratio to the truth is within each threshold.

    @classmethod
    def between(cls, truth: np.ndarray, prediction: np.ndarray) -> Self:
        known = truth > 0
        ratio = np.maximum(prediction[known], 1e-12, dtype=np.float64) / truth[known]
        factor = np.maximum(ratio, 1 / ratio)
        inliers = tuple(int(np.sum(factor <= threshold)) for threshold in _THRESHOLDS)
        if not ratio.size:
            return cls((), 0, inliers)
        terms = (np.square(ratio - 1), abs(ratio - 1), factor < _THRESHOLDS[0])
        means = (100 * np.log(ratio).std(), *(term.mean() for term in terms))
        return cls(tuple(map(float, means)), ratio.size, inliers)


class DepthQuality:
    """The errors are means over images. DQ pools all pixels."""

    def __init__(self) -> None:
        self._images = self._pixels = 0
        self._sums, self._inliers = np.zeros(len(_ERRORS)), np.zeros(len(_THRESHOLDS))

    def update(self, errors: DepthErrors) -> None:
        if errors.pixels:
            self._images += 1
            self._pixels += errors.pixels
            self._sums += errors.means
            self._inliers += errors.inliers

    def result(self, stq: float | None) -> dict[str, float | None]:
        if not self._images:
            return dict.fromkeys(["dstq", "dq", *_ERRORS])
        dq = math.prod((self._inliers / self._pixels).tolist()) ** (1 / len(_THRESHOLDS))
        errors = dict(zip(_ERRORS, (self._sums / self._images).tolist(), strict=True))
        return {"dstq": None if stq is None else (stq**2 * dq) ** (1 / 3), "dq": dq, **errors}
