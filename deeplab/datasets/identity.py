"""Tells when two examples are the same photo, whatever they are called and wherever they lie."""

import functools
import hashlib
import posixpath
import re
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from deeplab.io.files import read_bytes
from deeplab.io.folders import fold
from deeplab.io.photos import is_ordinary

_WINDOW = 1024
_ROBOFLOW = re.compile(r"([^/]+)\.rf\.[0-9a-z]{16,}$")
# Stills from a video: Roboflow's drive_mp4-0012_jpg, CVAT's frame_000012, and drive_frame12.
_STILL = re.compile(
    r"(.*(?:[_.](?:mp4|m4v|mov|avi|mkv|webm)|(?<![a-z])frame))[-_ ]*(\d+)(?:_\w{3,4})?"
)


class PhotoId(NamedTuple):
    digest: str  # Of the photo's file.
    name: str  # Within its dataset, and without its extension.
    sequence: str = ""  # The video that it is from.
    frame: int = 0

    @classmethod
    def of(cls, digest: str, file_name: str, frame: tuple[str, int] | None = None) -> Self:
        name = posixpath.splitext(fold(file_name))[0]
        if not frame and (still := _STILL.fullmatch(name.partition(".rf.")[0])):
            frame = still[1], int(still[2])
        return cls(digest, name, *frame or ())

    @property
    def original(self) -> str:
        """The name that Roboflow's augmented copies of one photo share."""
        return match[1] if ".rf." in self.name and (match := _ROBOFLOW.search(self.name)) else ""

    @property
    def marks(self) -> tuple[str, ...]:
        """Two examples that share any of these are copies of one photo."""
        return (self.digest, f"copy of {self.original}") if self.original else (self.digest,)


def photo_digest(read: Callable[[int, int], bytes], size: int) -> str:
    """Of a file of `size` bytes, of which `read(offset, length)` gives a part.

    In a JPEG or PNG any change shifts all that follows it, so two windows and the size tell files
    apart. Other formats may store pixels as they are, and are read whole.
    """
    end = read(max(size - _WINDOW, 0), min(size, _WINDOW))
    is_compressed = b"\xff\xd9" in end[-64:] or b"IEND" in end[-12:]
    rest = b""
    if size > _WINDOW:
        rest = read(size // 2, _WINDOW // 2) if is_compressed else read(0, size)
    return hashlib.blake2b(b"%d %b%b" % (size, rest, end), digest_size=8).hexdigest()


def file_digest(path: str, size: int) -> str:
    return photo_digest(functools.partial(read_bytes, path), size)


def perceptual_hash(image: np.ndarray) -> int:
    """64 bits that hardly change when a photo is resized or saved again."""
    pixels = image if is_ordinary(image) else np.nan_to_num(image[..., 0].astype(np.float32))
    grey = np.asarray(Image.fromarray(pixels).convert("F").resize((8, 8), Image.Resampling.BOX))
    return int.from_bytes(np.packbits(grey > np.median(grey)).tobytes())
