"""Image files through Pillow, and label maps as PNGs."""

import contextlib
import io
from typing import BinaryIO

import imagecodecs
import numpy as np
import pi_heif
from PIL import Image

from deeplab.errors import DataError, StorageError
from deeplab.io.files import read_bytes, write_bytes
from deeplab.types import DEPTH_UNITS

MAX_PIXELS = 80_000_000
PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif"),
    *(".avif", ".heic", ".heif", ".jp2", ".ppm", ".pgm", ".pnm", ".tga"),
)

pi_heif.register_heif_opener()  # What phones save.


def open_image(path: str) -> Image.Image:
    return decode_image(read_bytes(path), path)


def is_photo(path: str) -> bool:
    """By its name, or else by its first bytes: downloads often have no extension."""
    if path.lower().endswith(PHOTO_SUFFIXES):
        return True
    start = read_bytes(path, 0, 12)
    return start.startswith((b"\xff\xd8\xff", b"\x89PNG")) or start[8:] == b"WEBP"


def decode_image(content: bytes, path: str) -> Image.Image:
    """Goes by the content, whatever the extension says. `path` is for messages."""
    return peek_image(io.BytesIO(content), path, load=True)


def peek_image(file: BinaryIO, path: str, *, load: bool = False) -> Image.Image:
    """Reads the header, and refuses too large an image before any memory is taken for it."""
    try:
        image = Image.open(file)
        if image.width * image.height <= MAX_PIXELS:
            if load:
                image.load()
            return image
    except Image.DecompressionBombError:
        pass
    except Image.UnidentifiedImageError:
        raise DataError(f"{path} is not an image. Replace it or remove it.") from None
    except StorageError:
        raise
    except (OSError, SyntaxError, ValueError) as error:
        raise DataError(f"{path} is damaged ({error}). Replace it or remove it.") from None
    raise DataError(f"{path} has more than {MAX_PIXELS:,} pixels. Shrink it or tile it.")


def read_segment_ids(path: str) -> np.ndarray:
    return decode_segment_ids(read_bytes(path), path)


def decode_segment_ids(content: bytes, path: str) -> np.ndarray:
    """int32 [H, W] from a COCO panoptic PNG, in which an id is R + 256 G + 65536 B."""
    header = peek_image(io.BytesIO(content), path)
    if (header.format, header.mode, header.info) == ("PNG", "RGB", {}) and content[24] == 8:
        with contextlib.suppress(imagecodecs.PngError):  # Twice as fast. Pillow words the error.
            colors = imagecodecs.png_decode(content)
            # Each id is read as four bytes and masked to three, so one more must follow.
            row = np.append(colors, np.uint8(0))
            return np.ndarray(colors.shape[:2], "<i4", row, 0, colors.strides[:2]) & 0xFFFFFF
    image = decode_image(content, path)
    if image.mode in ("L", "I", "I;16"):
        return np.asarray(image).astype(np.int32)
    padded = (image if image.mode == "RGB" else image.convert("RGB")).tobytes("raw", "RGBX")
    return np.frombuffer(padded, "<i4").reshape(image.size[::-1]) & 0xFFFFFF


def write_png(path: str, pixels: np.ndarray) -> None:
    write_bytes(path, encode_png(pixels))


def encode_png(pixels: np.ndarray) -> bytes:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "PNG", compress_level=3)
    return content.getvalue()


def encode_segment_ids(ids: np.ndarray) -> bytes:
    """Most rows are nearly the one above. Trying other filters takes most of Pillow's time."""
    options = {"filter": imagecodecs.PNG.FILTER.UP, "strategy": imagecodecs.PNG.STRATEGY.RLE}
    return bytes(imagecodecs.png_encode(id_colors(ids), level=1, **options))


def id_colors(ids: np.ndarray) -> np.ndarray:
    """uint8 [H, W, 3]."""
    padded = np.ascontiguousarray(ids, "<i4")
    image = Image.frombuffer("RGBX", padded.shape[::-1], padded, "raw", "RGBX", 0, 1)
    return np.frombuffer(image.tobytes("raw", "RGB"), np.uint8).reshape(*ids.shape, 3)


def encode_depth(metres: np.ndarray) -> bytes:
    return encode_png(np.clip(np.rint(metres * DEPTH_UNITS), 0, 65535).astype(np.uint16))
