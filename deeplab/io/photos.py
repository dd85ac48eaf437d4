"""Photos as arrays, with the depth and the bands that their files have."""

import contextlib
import io
import os
import re
from typing import NamedTuple

import imagecodecs
import numpy as np
import simplejpeg
from PIL import ExifTags, Image

from deeplab.errors import DataError
from deeplab.io import tiff
from deeplab.io.files import open_reader, read_bytes
from deeplab.io.images import decode_image, encode_png, peek_image
from deeplab.io.web import is_url, read_url
from deeplab.types import Size

Photo = str | os.PathLike[str] | Image.Image | np.ndarray

_PNG_EXTRAS = {"exif", "Raw profile type exif", "XML:com.adobe.xmp", "transparency", "bbox"}


class Stored(NamedTuple):
    """An image as it lies in its file."""

    pixels: np.ndarray  # [H, W, C]. An ordinary photo, also a grey one, is uint8 with C = 3.
    orientation: int = 1  # As EXIF numbers the eight ways to turn and mirror it.

    def upright(self) -> np.ndarray:
        """As a viewer shows it."""
        pixels, way = self
        pixels = pixels.swapaxes(0, 1) if way in (5, 6, 7, 8) else pixels
        rows, columns = -1 if way in (3, 4, 7, 8) else 1, -1 if way in (2, 3, 6, 7) else 1
        return np.ascontiguousarray(pixels[::rows, ::columns])


def read_photo(path: str, page: int | None = None) -> np.ndarray:
    return read_stored(path, page).upright()


def read_stored(path: str, page: int | None = None) -> Stored:
    if page is not None:
        return from_tiff(tiff.read_page(path, page))
    return decode_photo(read_url(path) if is_url(path) else read_bytes(path), path)


def decode_photo(content: bytes, path: str) -> Stored:
    """Goes by the content, whatever the extension says. `path` is for messages."""
    if content.startswith(tiff.SIGNATURES) and not tiff.is_for_print(content, path):
        return from_tiff(tiff.decode(content, path))
    with contextlib.suppress(
        ValueError, imagecodecs.SpngError
    ):  # Pillow forgives more, or says why.
        if plain := _decode_rgb(content, peek_image(io.BytesIO(content), path)):
            return plain
    stored = _from_pillow(decode_image(content, path))
    if content.startswith(b"\x89PNG") and content[24] == 16 and stored.pixels.dtype == np.uint8:
        try:  # Of 16-bit colour, Pillow keeps only the high byte.
            return stored._replace(pixels=imagecodecs.png_decode(content))
        except imagecodecs.PngError as error:
            raise DataError(f"{path} is damaged ({error}). Replace it or remove it.") from None
    return stored


def peek_photo(path: str) -> tuple[Size, int]:
    """The stored size and the orientation, from the header alone where Pillow can read that."""
    if not path.lower().endswith(tiff.SUFFIXES):
        image = peek_image(open_reader(path, 2**14), path)
        if image.format in ("JPEG", "MPO") or "exif" not in image.info:
            orientation = orientation_of(image) if "exif" in image.info else 1
            return (image.height, image.width), orientation
    pixels, orientation = read_stored(path)
    return (pixels.shape[0], pixels.shape[1]), orientation


def upright_size(path: str) -> Size:
    (height, width), orientation = peek_photo(path)
    return (width, height) if orientation in (5, 6, 7, 8) else (height, width)


def as_pixels(photo: Photo) -> np.ndarray:
    """[H, W, C], from any of the forms in which a program may hold a photo."""
    if isinstance(photo, str | os.PathLike):
        return read_photo(os.path.expanduser(photo))
    if isinstance(photo, Image.Image):
        return _from_pillow(photo).upright()
    pixels = np.asarray(photo)
    if not pixels.size or pixels.ndim not in (2, 3) or pixels.dtype.kind not in "uif":
        raise DataError(
            f"The image is {pixels.dtype} {list(pixels.shape)}. Give [height, width, bands]."
        )
    return _grey_as_rgb(np.atleast_3d(pixels))


def is_ordinary(pixels: np.ndarray) -> bool:
    return pixels.dtype == np.uint8 and pixels.shape[2] == 3


def is_alpha(band: np.ndarray) -> bool:
    """Writers flag any fourth band as alpha, also infrared. True alpha is mostly all or nothing."""
    sample = band[::4, ::4]
    full = np.iinfo(band.dtype).max if band.dtype.kind in "ui" else 1
    return bool(np.mean((sample == 0) | (sample == full)) > 0.5)


def orientation_of(image: Image.Image) -> int:
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return int(orientation) if orientation in range(1, 9) else 1


def portable_file(content: bytes, pixels: np.ndarray) -> tuple[bytes, str]:
    """A file that any reader decodes to `pixels`, and its kind. `content` if that will do."""
    if not is_ordinary(pixels):
        return tiff.encode(pixels), "tiff"
    if content.startswith((b"\xff\xd8", b"\x89PNG")):
        image = Image.open(io.BytesIO(content))
        is_plain = image.format in ("JPEG", "PNG") and image.mode in ("RGB", "L")
        if is_plain and orientation_of(image) == 1:
            return content, str(image.format).lower()
    return encode_png(pixels), "png"


def photo_suffix(kind: str) -> str:
    """For a kind that `portable_file` gives."""
    return {"jpeg": ".jpg", "tiff": ".tif"}.get(kind, f".{kind}")


def _decode_rgb(content: bytes, header: Image.Image) -> Stored | None:
    """Pillow's pixels for an ordinary JPEG or PNG, but two or three times as fast."""
    if header.mode == "RGB" and header.format in ("JPEG", "MPO"):
        return Stored(simplejpeg.decode_jpeg(content, strict=True), orientation_of(header))
    # A PNG's orientation may be anywhere, so one with more than its pixels is left to Pillow.
    has_more = header.info.keys() & _PNG_EXTRAS or re.search(b"eXIf|[tzi][ET]Xt", content[-4096:])
    if header.mode == "RGB" and header.format == "PNG" and not has_more:
        return Stored(imagecodecs.spng_decode(content)) if content[24] == 8 else None
    return None


def _from_pillow(image: Image.Image) -> Stored:
    is_deep = image.mode.startswith(("I", "F"))
    has_fourth_band = image.mode == "RGBA" and not is_alpha(np.asarray(image.getchannel("A")))
    as_it_is = is_deep or has_fourth_band or image.mode == "RGB"
    pixels = np.atleast_3d(np.asarray(image if as_it_is else image.convert("RGB")))
    return Stored(pixels, orientation_of(image))


def from_tiff(page: tiff.Page) -> Stored:
    pixels = page.pixels * np.uint8(255) if page.pixels.dtype == bool else page.pixels
    if page.palette is not None:
        pixels = page.palette.take(pixels[..., 0], axis=0, mode="clip")
    return Stored(_grey_as_rgb(pixels), page.orientation)


def _grey_as_rgb(pixels: np.ndarray) -> np.ndarray:
    return pixels.repeat(3, 2) if pixels.dtype == np.uint8 and pixels.shape[2] == 1 else pixels
