"""Photos and label images as arrays."""

import io
import os

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageOps

from deeplab.errors import DataError
from deeplab.io.files import read_bytes, write_bytes
from deeplab.io.web import is_url, read_url
from deeplab.types import DEPTH_UNITS

MAX_PIXELS = 80_000_000
PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif"),
    *(".avif", ".heic", ".heif", ".jp2", ".ppm", ".pgm", ".pnm", ".tga"),
)

pi_heif.register_heif_opener()  # What phones save.

Photo = str | os.PathLike[str] | Image.Image | np.ndarray


def open_image(path: str) -> Image.Image:
    return decode_image(read_url(path) if is_url(path) else read_bytes(path), path)


def is_photo(path: str) -> bool:
    """By its name, or else by its first bytes: downloads often have no extension."""
    if path.lower().endswith(PHOTO_SUFFIXES):
        return True
    start = read_bytes(path, 0, 12)
    return start.startswith((b"\xff\xd8\xff", b"\x89PNG")) or start[8:] == b"WEBP"


def decode_image(content: bytes, path: str) -> Image.Image:
    """Goes by the content, whatever the extension says. `path` is for messages."""
    return peek_image(content, path, load=True)


def peek_image(content: bytes, path: str, *, load: bool = False) -> Image.Image:
    """Reads the header, and refuses too large an image before any memory is taken for it."""
    try:
        image = Image.open(io.BytesIO(content))
        if image.width * image.height <= MAX_PIXELS:
            if load:
                image.load()
            return image
    except Image.DecompressionBombError:
        pass
    except Image.UnidentifiedImageError:
        raise DataError(f"{path} is not an image. Replace it or remove it.") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise DataError(f"{path} is damaged ({error}). Replace it or remove it.") from None
    raise DataError(f"{path} has more than {MAX_PIXELS:,} pixels. Shrink it or tile it.")


def read_photo(path: str, label_size: tuple[int, ...] | None = None) -> np.ndarray:
    """uint8 [H, W, 3], upright as a viewer shows it.

    Some tools draw labels on the pixels as stored, without the EXIF rotation. Where only that
    reading fits `label_size`, it is the one returned.
    """
    return _upright_rgb(open_image(path), label_size)


def as_pixels(photo: Photo) -> np.ndarray:
    """uint8 [H, W, 3], from any of the forms in which a program may hold a photo."""
    if isinstance(photo, str | os.PathLike):
        return read_photo(os.path.expanduser(photo))
    if isinstance(photo, Image.Image):
        return _upright_rgb(photo)
    pixels = np.asarray(photo)
    is_image = pixels.size and pixels.ndim > 1 and pixels.shape[2:] in ((), (1,), (3,), (4,))
    if pixels.dtype != np.uint8 or not is_image:
        raise DataError(
            f"The image is {pixels.dtype} {list(pixels.shape)}. Give uint8 [height, width, 3], "
            "as red, green and blue from 0 to 255."
        )
    return _upright_rgb(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))


def _upright_rgb(image: Image.Image, label_size: tuple[int, ...] | None = None) -> np.ndarray:
    stored_size = image.size
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        upright = ImageOps.exif_transpose(image)
        if upright.size == stored_size or label_size != stored_size[::-1]:
            image = upright
    return to_rgb(image)


def to_rgb(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey at 255 instead of scaling it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def read_segment_ids(path: str) -> np.ndarray:
    return segment_ids(open_image(path))


def segment_ids(image: Image.Image) -> np.ndarray:
    """int32 [H, W] from a COCO panoptic PNG, in which an id is R + 256 G + 65536 B."""
    if image.mode in ("L", "I", "I;16"):
        return np.asarray(image).astype(np.int32)
    rgba = np.asarray(image.convert("RGBA"))
    return rgba.view("<i4")[..., 0] & 0xFFFFFF


def write_png(path: str, pixels: np.ndarray) -> None:
    write_bytes(path, encode_png(pixels))


def encode_png(pixels: np.ndarray) -> bytes:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "PNG", compress_level=3)
    return content.getvalue()


def encode_segment_ids(ids: np.ndarray) -> bytes:
    return encode_png(np.ascontiguousarray(ids, "<i4")[..., None].view(np.uint8)[..., :3])


def encode_depth(metres: np.ndarray) -> bytes:
    return encode_png(np.clip(np.rint(metres * DEPTH_UNITS), 0, 65535).astype(np.uint16))


def plain_photo(content: bytes, pixels: np.ndarray) -> tuple[bytes, str]:
    """A file that any reader decodes to `pixels`, and "jpeg" or "png". `content` if it will do."""
    if content:
        image = Image.open(io.BytesIO(content))
        is_upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        if is_upright and image.format in ("JPEG", "PNG") and image.mode in ("RGB", "L"):
            return content, image.format.lower()
    return encode_png(pixels), "png"
