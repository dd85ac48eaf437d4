"""TIFF files as microscopes and satellites write them: any depth, any number of bands, stacks.

A *page* is one image of a stack, with all its bands, however the file lays those out.
"""

import contextlib
import functools
import io
import logging
import math
import posixpath
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
import tifffile

from deeplab.errors import DataError, UserError
from deeplab.io.files import open_reader, status_of_file

SUFFIXES = (".tif", ".tiff")
SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MOST_BANDS = 512
_MOST_VALUES = 2**30
_BUFFER = 2**14
# Pixel scale, tie points, transformation, and the three that name the coordinate system.
_GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # It warns of tags that we never read.


class Page(NamedTuple):
    pixels: np.ndarray  # [H, W, C]
    orientation: int
    palette: np.ndarray | None  # uint8 [N, 3], if the pixels are indices.


def count_pages(path: str) -> int:
    """1 for any other kind of image."""
    if not path.lower().endswith(SUFFIXES):
        return 1
    return len(_layout_at(path, status_of_file(path)))


def page_name(name: str, number: int) -> str:
    stem, suffix = posixpath.splitext(name)
    return f"{stem}_{number:04d}{suffix}"


def read_page(path: str, number: int) -> Page:
    """Takes as long in a tall stack as in a short one."""
    layout = _layout_at(path, status_of_file(path))
    with _opened(open_reader(path, _BUFFER), path) as tiff:
        return _page(tiff, layout[number])


def decode(content: bytes, path: str) -> Page:
    """A file as one image. Some tools store its bands as pages."""
    with _opened(io.BytesIO(content), path) as tiff:
        layout = _layout(tiff)
        if len(layout) > 1 and (len(layout) > MOST_BANDS or tiff.pages.first.samplesperpixel > 1):
            raise DataError(f"{path} has {len(layout)} pages. Give each a label, or keep only one.")
        return _page(tiff, [offset for offsets in layout for offset in offsets])


def encode(pixels: np.ndarray) -> bytes:
    content, bands = io.BytesIO(), pixels.shape[2]
    tifffile.imwrite(
        content,
        pixels[..., 0] if bands == 1 else pixels,
        photometric="rgb" if bands == 3 else "minisblack",
        planarconfig="contig" if bands > 1 else None,
        compression="zlib",
        metadata=None,
    )
    return content.getvalue()


def placed_like(photo: bytes, mask: np.ndarray, path: str) -> bytes | None:
    """An [H, W] `mask` as a GeoTIFF that lies where `photo` does, if that is one."""
    if not photo.startswith(SIGNATURES):
        return None
    with _opened(io.BytesIO(photo), path) as tiff:
        tags = tiff.pages.first.tags
        place = [(t.code, t.dtype, t.count, t.value, True) for t in tags if t.code in _GEO_TAGS]
        if not place or tags.valueof("Orientation", 1) != 1:
            return None
    content = io.BytesIO()
    tifffile.imwrite(content, mask, compression="zlib", metadata=None, extratags=place)
    return content.getvalue()


def is_for_print(content: bytes, path: str) -> bool:
    """Whether its bands are inks or the like, which have to be converted to light."""
    kinds = tifffile.PHOTOMETRIC
    with _opened(io.BytesIO(content), path) as tiff:
        return tiff.pages.first.photometric in (kinds.SEPARATED, kinds.YCBCR, kinds.CIELAB)


@contextlib.contextmanager
def _opened(file: BinaryIO, path: str) -> Iterator[tifffile.TiffFile]:
    try:
        with tifffile.TiffFile(file, name="image.tif", _multifile=False) as tiff:
            yield tiff
    except UserError:
        raise
    except Exception as error:  # tifffile and its codecs share no narrower type.
        raise DataError(f"{path} cannot be read ({error}). Replace it or remove it.") from None


@functools.lru_cache(maxsize=1024)
def _layout_at(path: str, version: object) -> list[list[int]]:
    file = open_reader(path, _BUFFER)
    if file.read(4) not in SIGNATURES:  # It is only named like one.
        return [[]]
    file.seek(0)
    with _opened(file, path) as tiff:
        return _layout(tiff)


def _layout(tiff: tifffile.TiffFile) -> list[list[int]]:
    """For each page, where its planes lie in the file. None are listed for a `_is_sliced` one."""
    if _is_sliced(tiff.series[0]):
        return [[]]
    pages: list[list[int]] = []
    for series in tiff.series:
        if pages and series.keyframe.is_reduced | series.keyframe.is_mask:  # Such as a thumbnail.
            continue
        axes = series.axes[: series.axes.index("Y")].removesuffix("S")
        offsets = np.array([plane.offset for plane in series.pages if plane])
        offsets = offsets.reshape(series.shape[: len(axes)])
        planes = np.moveaxis(offsets, axes.index("C"), -1) if "C" in axes else offsets[..., None]
        pages += planes.reshape(-1, planes.shape[-1]).tolist()
    return pages


def _is_sliced(series: tifffile.TiffPageSeries) -> bool:
    """tifffile itself stores an [H, W, C] array of five or more bands as H planes of W x C."""
    return series.axes == "QYX" and series.shape[2] <= 16 < min(series.shape[:2])


def _page(tiff: tifffile.TiffFile, offsets: list[int]) -> Page:
    planes = []
    for offset in offsets:
        tiff.filehandle.seek(offset)
        planes.append(tifffile.TiffPage(tiff, index=0))
    if sum(math.prod(part.shape) for part in planes or tiff.series[:1]) > _MOST_VALUES:
        raise ValueError(f"it holds more than {_MOST_VALUES:,} values in one image")
    first = planes[0] if planes else tiff.pages.first
    pixels = np.dstack(list(map(_bands_last, planes))) if planes else tiff.series[0].asarray()
    if not pixels.size or pixels.dtype.kind not in "buif" or pixels.shape[2] > MOST_BANDS:
        raise ValueError(f"it is {pixels.dtype} {list(pixels.shape)}")
    if first.photometric == tifffile.PHOTOMETRIC.MINISWHITE and pixels.dtype.kind in "bu":
        pixels = ~pixels
    palette = None
    if first.photometric == tifffile.PHOTOMETRIC.PALETTE and first.colormap is not None:
        palette = (first.colormap.T >> (8 if first.colormap.max() > 255 else 0)).astype(np.uint8)
    return Page(pixels, int(first.tags.valueof("Orientation", 1)), palette)


def _bands_last(plane: tifffile.TiffPage) -> np.ndarray:
    values = plane.asarray(maxworkers=1)
    return np.moveaxis(values, 0, -1) if plane.axes[0] == "S" else np.atleast_3d(values)
