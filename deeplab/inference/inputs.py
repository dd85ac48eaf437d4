"""The photos and videos that files, folders, globs and URLs stand for."""

import contextlib
import posixpath
import urllib.parse
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from deeplab.datasets.bands import Bands
from deeplab.errors import DataError, StorageError, some_of
from deeplab.io.files import (
    is_folder,
    match_files,
    read_bytes,
)
from deeplab.io.folders import files_in, is_hidden
from deeplab.io.images import is_photo
from deeplab.io.photos import decode_photo, read_photo
from deeplab.io.raster import Raster
from deeplab.io.tiff import count_pages, page_name, read_page
from deeplab.io.video import VIDEO_SUFFIXES
from deeplab.io.web import is_url, read_url


class Input(NamedTuple):
    path: str
    name: str  # In the JSON file: the path within the folder that was given, else the base name.
    page: int | None = None  # Of a stack.

    @property
    def is_video(self) -> bool:
        return self.name.lower().endswith(VIDEO_SUFFIXES)

    def raster(self) -> Raster | None:
        """If it is too large to `read`."""
        return None if self.page is not None or is_url(self.path) else Raster.if_huge(self.path)

    def read(self) -> tuple[bytes, np.ndarray]:
        """Its file, if it has one to itself, and its upright pixels."""
        if self.page is not None:
            return b"", read_photo(self.path, self.page)
        content = read_url(self.path) if is_url(self.path) else read_bytes(self.path)
        return content, decode_photo(content, self.path).upright()


def find_inputs(patterns: Sequence[str]) -> tuple[list[Input], list[str]]:
    """The photos of files, folders, globs and URLs, each once, and the files that are left out."""
    inputs, left_out = dict[str, Input](), []
    for pattern in patterns:
        found = dict(_expand(pattern))
        if not any(found.values()):
            others = f", only {some_of(file.path for file in found)}" if found else ""
            raise DataError(f"{pattern} holds no photo{others}.")
        inputs |= {file.path: file for file, is_wanted in found.items() if is_wanted}
        left_out += [file.path for file, is_wanted in found.items() if not is_wanted]
    return list(inputs.values()), [path for path in dict.fromkeys(left_out) if path not in inputs]


def with_pages(inputs: Sequence[Input], bands: Bands) -> Iterator[Input]:
    """Each page of a stack by itself, unless the pages are the model's bands."""
    for file in inputs:
        count = 1
        with contextlib.suppress(DataError, StorageError):  # Reading the photo reports it.
            count = 1 if is_url(file.path) else count_pages(file.path)
        if count == 1 or (count == bands.stored and bands != Bands() and _is_grey(file.path)):
            yield file
        else:
            yield from (Input(file.path, page_name(file.name, n), n) for n in range(count))


def _is_grey(stack: str) -> bool:
    with contextlib.suppress(DataError):
        return read_page(stack, 0).pixels.shape[2] == 1
    return False


def _expand(pattern: str) -> Iterator[tuple[Input, bool]]:
    """Each file, and whether it is to be predicted on."""
    if is_url(pattern):
        path = urllib.parse.unquote(urllib.parse.urlsplit(pattern).path)
        yield Input(pattern, posixpath.basename(path)), True
        return
    for path in match_files([pattern]):
        if not is_folder(path):
            file = Input(path, posixpath.basename(path))
            yield file, path == pattern or file.is_video or is_photo(path)
            continue
        for name in files_in(path, hidden=True):  # Hidden folders come as one name each.
            file, own = Input(posixpath.join(path, name), name), posixpath.basename(name)
            if not own.startswith(("._", ".DS_Store", "__MACOSX")):
                yield file, not is_hidden(own) and is_photo(file.path)
