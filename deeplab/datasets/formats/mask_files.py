"""One mask file as numbers, before anything is known about what they mean."""

from typing import NamedTuple

import numpy as np

from deeplab.errors import DataError
from deeplab.io import tiff
from deeplab.io.files import read_bytes
from deeplab.io.images import decode_image
from deeplab.io.photos import Stored, orientation_of

GREY = 0x010101
"""A colour is R + 256 G + 65536 B, so a grey level times this is its colour."""

_JPEG_NOISE = 48


class Mask(NamedTuple):
    values: np.ndarray  # int32 [H, W]: grey values, a palette's indices, or colours.
    palette: np.ndarray | None = None  # The colour of each index.
    is_color: bool = False
    is_lossy: bool = False
    has_alpha_ids: bool = False  # Whether the alpha channel tells pixels of one colour apart.

    def colors_of(self, values: np.ndarray) -> np.ndarray:
        """As a viewer shows them. 16-bit greys are shown by their high byte."""
        if self.palette is not None:
            return self.palette.take(values, mode="clip")
        if self.is_color:
            return values
        return (values >> 8 if values.max() > 255 else values).clip(max=255) * GREY


def read_mask(path: str, page: int | None = None) -> Mask:
    """Upright, by its own EXIF rotation."""
    if page is not None:
        return _as_mask(*tiff.read_page(path, page), path)
    return _decode(read_bytes(path), path)


def decode_bitmap(png: bytes) -> np.ndarray:
    """One object's pixels, from an image that is embedded in an annotation."""
    return foreground(_decode(png, "its mask"))


def foreground(mask: Mask) -> np.ndarray:
    if mask.is_color or mask.palette is not None:
        colors = mask.colors_of(mask.values)
        return colors != 0 if colors.any() else mask.values != 0
    return mask.values > (127 if mask.is_lossy else mask.values.max() // 2)


def _decode(content: bytes, path: str) -> Mask:
    if content.startswith(tiff.SIGNATURES):
        return _as_mask(*tiff.decode(content, path), path)
    image = decode_image(content, path)
    palette, orientation = None, orientation_of(image)
    if image.mode == "P":
        palette = np.array(image.getpalette() or [0, 0, 0], np.uint8).reshape(-1, 3)
    elif image.mode in ("LA", "PA", "CMYK"):
        image = image.convert("RGBA")
    pixels = np.atleast_3d(np.asarray(image))
    if image.format not in ("JPEG", "MPO"):
        return _as_mask(pixels, orientation, palette, path)
    if np.ptp(pixels, axis=2).max() > _JPEG_NOISE:
        raise DataError(f"{path} is a JPEG in colour, which blurs a mask's classes. Export PNGs.")
    return _as_mask(pixels[..., :1], orientation, None, path)._replace(is_lossy=True)


def _as_mask(pixels: np.ndarray, orientation: int, palette: np.ndarray | None, path: str) -> Mask:
    pixels = Stored(pixels, orientation).upright()
    if palette is not None:
        return Mask(pixels[..., 0].astype(np.int32), _colors(palette))
    if pixels.dtype == np.uint8 and pixels.shape[2] in (3, 4):
        return _from_colors(pixels)
    if pixels.shape[2] > 1 and (pixels != pixels[..., :1]).any():
        raise DataError(f"{path} has {pixels.shape[2]} bands or pages. A mask needs one, or RGB.")
    values = pixels[..., 0]
    if values.dtype.kind == "f" and (values != np.rint(values)).any():
        if not 0 <= values.min() <= values.max() <= 1:
            raise DataError(f"{path} holds fractions. A mask needs whole numbers.")
        values = values > 0.5  # Probabilities.
    if values.max() >= 2**31:
        raise DataError(f"{path} holds the value {values.max()}. Number its objects from 1.")
    whole = (values != 0 if values.dtype == bool else values).astype(np.int32)
    return Mask(np.where(whole < 0, 65535, whole) if values.dtype.kind in "if" else whole)


def _from_colors(pixels: np.ndarray) -> Mask:
    colors = _colors(pixels)
    if (
        pixels.shape[2] == 4
        and (alpha := pixels[..., 3].astype(np.int32)).any()
        and alpha.min() < 255
    ):
        is_visible = alpha > 0
        shown, opacities = colors[is_visible], alpha[is_visible]
        if np.ptp(opacities):
            # Seven bits of each number fit; the next bit goes into the lowest of the colour's.
            ids = alpha if not np.ptp(shown) else (colors ^ alpha >> 7) | (alpha & 127) << 24
            return Mask(ids * is_visible, is_color=bool(np.ptp(shown)), has_alpha_ids=True)
        colors = np.where(is_visible, colors if shown.any() or is_visible.all() else 255 * GREY, 0)
    is_grey = (colors == (colors & 255) * GREY).all()
    return Mask(colors & 255) if is_grey else Mask(colors, is_color=True)


def _colors(pixels: np.ndarray) -> np.ndarray:
    red, green, blue = (pixels[..., band].astype(np.int32) for band in range(3))
    return red | green << 8 | blue << 16
