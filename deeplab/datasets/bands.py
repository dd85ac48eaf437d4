"""Which bands of its photos a model sees, and which of their values are black and white.

That is measured once, on the training data, and kept in `model_options.photos`.
"""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Self

import numpy as np

from deeplab.datasets.source import Example, Source, Subset, spread
from deeplab.errors import ConfigError, DataError, error_context
from deeplab.io.parallel import map_in_order
from deeplab.io.photos import is_alpha, is_ordinary
from deeplab.protos.model_pb2 import PhotoOptions

_FIRST_LOOK, _SAMPLE = 8, 500
_PIXELS_OF_EACH = 2**16
_NO_DATA = -9999  # And below, in maps.


@dataclasses.dataclass(frozen=True)
class Bands:
    """Without arguments, for ordinary photos. 8-bit values are always taken as they are."""

    stored: int = 3
    used: tuple[int, ...] = (0, 1, 2)
    black: tuple[float, ...] = ()  # One for all of `used`, or one for each.
    white: tuple[float, ...] = ()

    @classmethod
    def of(cls, options: PhotoOptions) -> Self:
        stored = options.bands or max(3, *options.use_bands, 0)
        used = tuple(number - 1 for number in options.use_bands) or tuple(range(stored))
        return cls(stored, used, tuple(options.black), tuple(options.white))

    @property
    def channels(self) -> int:
        """Of the network's input. Fewer than three bands are repeated, as pretrained stems need."""
        return max(len(self.used), 3)

    @property
    def order(self) -> list[int]:
        """The stored band of each channel."""
        return np.resize(self.used, self.channels).tolist()

    @property
    def stretch(self) -> tuple[np.ndarray, np.ndarray]:
        """A channel is (value - first) * second, rounded and clipped to 0 and 255."""
        black, white = (np.resize(ends, self.channels) for ends in (self.black, self.white))
        return black.astype(np.float32), (255 / (white - black)).astype(np.float32)

    def __call__(self, pixels: np.ndarray, *, is_part: bool = False) -> np.ndarray:
        """From a photo as it is stored to uint8 [H, W, `channels`].

        A part of a photo that has passed as a whole may be as dark as it likes.
        """
        count = pixels.shape[2]
        if is_ordinary(pixels) and (self.stored == 1 or self.order == [0, 1, 2]):
            return pixels
        if count <= 2 and self.stored == 3 and not self.white:  # Grey, perhaps with alpha.
            pixels, count = pixels[..., [0, 0, 0]], 3
        if count != self.stored and (self.stored, count) not in ((1, 2), (3, 4)):
            raise DataError(
                f"it has {count} bands, but the model is for photos of {self.stored}. Give it "
                "photos like those that it learns from."
            )
        chosen = pixels.take(self.order, axis=2)
        if chosen.dtype == np.uint8:
            return chosen
        if not self.white:
            if not is_part:
                _require_full_range(chosen)
            return (chosen >> 8).astype(np.uint8)
        black, gain = self.stretch
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (chosen.astype(np.float32) - black) * gain + 0.5
        return np.fmin(np.fmax(scaled, 0), 255).astype(np.uint8)  # NaN becomes black.


class InBands(Subset):
    """A source whose photos are as the network takes them."""

    def __init__(self, whole: Source, bands: Bands) -> None:
        super().__init__(whole, range(len(whole)))
        self._bands, self.channels = bands, bands.channels

    def __getitem__(self, index: int) -> Example:
        return self._converted(super().__getitem__(index), index)

    def stored_neighbour(self, index: int, direction: int) -> Example | None:
        example = super().stored_neighbour(index, direction)
        return example and self._converted(example, index)

    def _converted(self, example: Example, index: int) -> Example:
        with error_context(self.place(index)):
            return example._replace(image=self._bands(example.image))


def measure_bands(source: Source, options: PhotoOptions) -> None:
    """Fills in what `options` leave open. For ordinary photos that is nothing."""
    if options.bands and options.white:
        return
    is_plain = all(map(is_ordinary, _photos(source, _FIRST_LOOK)))
    if is_plain and not options.ListFields():
        return
    samples = list(map(_thinned, _photos(source, _FIRST_LOOK if is_plain else _SAMPLE)))
    samples = [sample for sample in samples if sample.dtype != np.uint8] or samples
    if not samples:
        return
    ((count, _),) = collections.Counter(sample.shape[2] for sample in samples).most_common(1)
    samples = [sample for sample in samples if sample.shape[2] == count]
    highest = max(options.use_bands, default=0)
    if count in (2, 4) and highest < count and all(is_alpha(s[..., -1]) for s in samples):
        count -= 1
    if highest > (options.bands or count):
        raise ConfigError(f"use_bands (--bands) names band {highest}, but the photos have {count}.")
    if samples[0].dtype != np.uint8 or count != 3:
        options.bands = options.bands or count
    if samples[0].dtype != np.uint8 and not options.white:
        for band in Bands.of(options).used:
            black, white = _range_of([sample[..., min(band, count - 1)] for sample in samples])
            options.black.append(black)
            options.white.append(white)


def _photos(source: Source, count: int) -> Iterator[np.ndarray]:
    def read(index: int) -> list[np.ndarray]:
        with contextlib.suppress(DataError):  # Whoever needs that example will report it.
            return [source[index].image]
        return []

    return (image for found in map_in_order(read, spread(len(source), count)) for image in found)


def _thinned(image: np.ndarray) -> np.ndarray:
    step = int(np.sqrt(image.size / 4 / _PIXELS_OF_EACH)) + 1
    return image[::step, ::step].copy()


def _range_of(planes: list[np.ndarray]) -> tuple[float, float]:
    """Leaves out each photo's hot pixels, and then the odd photo that is all glare."""
    ends = []
    for plane in planes:
        is_saturated = plane.dtype.kind in "ui" and plane == np.iinfo(plane.dtype).max
        if (values := plane[np.isfinite(plane) & (plane > _NO_DATA) & (is_saturated == 0)]).size:
            ends.append(np.percentile(values, [0.1, 99.9]))
    darks, lights = np.transpose(ends or [np.zeros(2)])
    black, white = (float(f"{v:.6g}") for v in (np.percentile(darks, 2), np.percentile(lights, 98)))
    if white <= black:  # Nearly flat, so that what stands out is all there is to see.
        white = max(float(np.nan_to_num(plane, posinf=0).max()) for plane in planes)
    return black, white if white > black else black + max(abs(black), 1)


def _require_full_range(pixels: np.ndarray) -> None:
    """A 16-bit photo for an 8-bit model. It must use its range, or it would come out black."""
    if pixels.dtype.kind == "f" or not 4096 <= pixels.max() < 65536 or pixels.min() < 0:
        raise DataError(
            f"it is {pixels.dtype} {list(pixels.shape)}. Give uint8, as the model is for 8-bit "
            f"photos, or state the range of these ({pixels.min():g} to {pixels.max():g} here) with "
            "--override 'model_options.photos={black: 0 white: MAX}'."
        )
