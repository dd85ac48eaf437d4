"""TIFF files as microscopes and satellites write them: any depth, any number of bands, stacks.

A *page* is one image of a stack, with all its bands, however the file lays those out.
"""

import contextlib
import functools
import io
import logging
import math
import posixpath
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
import tifffile

from deeplab.errors import DataError, UserError
from deeplab.io.files import open_reader, status_of_file
from deeplab.io.images import MAX_PIXELS

SUFFIXES = (".tif", ".tiff")
SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MOST_BANDS = 512
TILE_SIDE = 256  # Of the masks that are written.
PRINT_COLORS = tuple(tifffile.PHOTOMETRIC[name] for name in ("SEPARATED", "YCBCR", "CIELAB"))
_MOST_VALUES = 2**30
_BUFFER = 2**14
# Pixel scale, tie points, transformation, and the three that name the coordinate system.
_GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # It warns of tags that we never read.


class Page(NamedTuple):
    pixels: np.ndarray  # [H, W, C]
    orientation: int
    palette: np.ndarray | None  # uint8 [N, 3], if the pixels are indices.


def is_tiff(path: str) -> bool:
    return path.lower().endswith(SUFFIXES) and open_reader(path, _BUFFER).read(4) in SIGNATURES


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
    with opened(open_reader(path, _BUFFER), path) as tiff:
        return _page(tiff, layout[number], path)


def decode(content: bytes, path: str) -> Page:
    """A file as one image. Some tools store its bands as pages."""
    with opened(io.BytesIO(content), path) as tiff:
        layout = _layout(tiff)
        if len(layout) > 1 and (len(layout) > MOST_BANDS or tiff.pages.first.samplesperpixel > 1):
            raise DataError(f"{path} has {len(layout)} pages. Give each a label, or keep only one.")
        return _page(tiff, [offset for offsets in layout for offset in offsets], path)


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


def placed_like(photo: BinaryIO, strips: Iterable[np.ndarray], path: str) -> bytes | None:
    """A mask as a GeoTIFF that lies where `photo` does, if that is one.

    `strips` are the mask's int32 rows, all at once or in multiples of `TILE_SIDE`.
    """
    if photo.read(4) not in SIGNATURES:
        return None
    photo.seek(0)
    with opened(photo, path) as tiff:
        page = tiff.pages.first
        place = [
            (t.code, t.dtype, t.count, t.value, True) for t in page.tags if t.code in _GEO_TAGS
        ]
        if not place or page.tags.valueof("Orientation", 1) != 1:
            return None
    tiles = (
        strip[top : top + TILE_SIDE, left : left + TILE_SIDE]
        for strip in strips
        for top in range(0, strip.shape[0], TILE_SIDE)
        for left in range(0, strip.shape[1], TILE_SIDE)
    )
    tifffile.imwrite(
        content := io.BytesIO(),
        tiles,
        shape=(page.imagelength, page.imagewidth),
        dtype=np.int32,
        tile=(TILE_SIDE, TILE_SIDE),
        compression="zlib",
        metadata=None,
        extratags=place,
        maxworkers=1,  # More would gather half a gigabyte of tiles first.
    )
    return content.getvalue()


def is_for_print(content: bytes, path: str) -> bool:
    """Whether its bands are inks or the like, which have to be converted to light."""
    with opened(io.BytesIO(content), path) as tiff:
        return tiff.pages.first.photometric in PRINT_COLORS


@contextlib.contextmanager
def opened(file: BinaryIO, path: str) -> Iterator[tifffile.TiffFile]:
    try:
        with tifffile.TiffFile(file, name="image.tif", _multifile=False) as tiff:
            yield tiff
    except UserError:
        raise
    except Exception as error:  # tifffile and its codecs share no narrower type.
        raise DataError(f"{path} cannot be read ({error}). Replace it or remove it.") from None


@functools.lru_cache(maxsize=1024)
def _layout_at(path: str, version: object) -> list[list[int]]:
    if not is_tiff(path):  # It is only named like one.
        return [[]]
    with opened(open_reader(path, _BUFFER), path) as tiff:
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


def _page(tiff: tifffile.TiffFile, offsets: list[int], path: str) -> Page:
    planes = []
    for offset in offsets:
        tiff.filehandle.seek(offset)
        planes.append(tifffile.TiffPage(tiff, index=0))
    first = planes[0] if planes else tiff.pages.first
    if first.imagelength * first.imagewidth > MAX_PIXELS:
        raise DataError(
            f"{path} has more than {MAX_PIXELS:,} pixels, which only `deeplab predict` takes. "
            "Shrink it or tile it."
        )
    if sum(math.prod(part.shape) for part in planes or tiff.series[:1]) > _MOST_VALUES:
        raise ValueError(f"it holds more than {_MOST_VALUES:,} values in one image")
    pixels = np.dstack(list(map(_bands_last, planes))) if planes else tiff.series[0].asarray()
    return interpret(pixels, first)


def interpret(pixels: np.ndarray, first: tifffile.TiffPage) -> Page:
    """[H, W, C] values, as the tags of their first plane mean them."""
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
