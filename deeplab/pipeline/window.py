"""A crop of a scaled and mirrored image, for which only the pixels that are kept are worked out."""

import dataclasses
from typing import Self

import cv2
import numpy as np

from deeplab.ops.resize import Grid
from deeplab.types import Size


@dataclasses.dataclass(frozen=True)
class Window:
    """The arrays are of rows and columns."""

    scaled: np.ndarray  # The size of the whole image after scaling.
    start: np.ndarray  # The first scaled pixel that is kept.
    kept: np.ndarray  # How many are kept: the crop, or the image if that is smaller.
    margins: np.ndarray  # [2, 2]: the padding before and after.
    flip: bool

    @classmethod
    def draw(cls, scaled: np.ndarray, crop: Size, rng: np.random.Generator) -> Self:
        slack = scaled - crop
        shift = rng.integers(abs(slack) + 1)
        margins = np.column_stack([shift, -slack - shift]) * (slack < 0)[:, None]
        return cls(
            scaled, shift * (slack > 0), np.minimum(scaled, crop), margins, rng.random() < 0.5
        )

    def bilinear(self, image: np.ndarray, grid: Grid) -> np.ndarray:
        """The kept part of a uint8 [H, W, C] image."""
        y, x = self._positions(image, grid)
        y_step, x_step = ((p[-1] - p[0]) / max(len(p) - 1, 1) for p in (y, x))
        matrix = np.array([[x_step, 0, x[0]], [0, y_step, y[0]]])
        flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (len(x), len(y))

        def warp(bands: np.ndarray) -> np.ndarray:
            return cv2.warpAffine(bands, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)

        if image.shape[2] == 3:
            return warp(image)
        # With most other numbers of bands, OpenCV rounds positions to 1/32 of a pixel.
        return np.dstack([warp(band) for band in np.moveaxis(image, 2, 0)])

    def nearest(self, label: np.ndarray, grid: Grid) -> np.ndarray:
        """The kept part of [H, W]."""
        y, x = (
            (positions + 0.5).astype(int).clip(0, side - 1)
            for positions, side in zip(self._positions(label, grid), label.shape, strict=True)
        )
        return label[y[0] : y[-1] + 1].take(x, axis=1)[y - y[0]]  # Columns first is quicker.

    def pad(self, kept: np.ndarray, fill: int) -> np.ndarray:
        if not self.margins.any():
            return kept
        rows = kept.reshape(len(kept), -1)  # With the bands in the rows, any number will do.
        top, bottom, left, right = (self.margins * [[1], [kept[0, 0].size]]).ravel().tolist()
        padded = cv2.copyMakeBorder(rows, top, bottom, left, right, cv2.BORDER_CONSTANT, value=fill)
        return padded.reshape(len(padded), -1, *kept.shape[2:])

    def _positions(self, whole: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Of the kept rows and columns, in `whole`."""
        y, x = (
            grid.places(self.start[i] + np.arange(self.kept[i]), whole.shape[i], self.scaled[i])
            for i in (0, 1)
        )
        return y, x[::-1] if self.flip else x
