"""TIFF images that are too large for memory, read by windows."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import tifffile

from deeplab.errors import DataError
from deeplab.io import tiff
from deeplab.io.files import open_reader
from deeplab.io.images import MAX_PIXELS
from deeplab.io.photos import from_tiff

MOST_SIDE = 200_000
_MOST_BLOCK_BYTES = 2**29


class Raster:
    """`raster[rows, columns]` gives a window, by two slices that may have steps."""

    def __init__(
        self,
        path: str,
        size: tuple[int, int],
        convert: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> None:
        """`convert` is applied to each window."""
        self.path, self.shape, self._convert = path, size, convert
        self._last: tuple[tuple[range, int], np.ndarray] | None = None

    @classmethod
    def if_huge(cls, path: str) -> "Raster | None":
        """None for any file that is to be read whole."""
        if not tiff.is_tiff(path) or tiff.count_pages(path) > 1:
            return None
        with tiff.opened(open_reader(path), path) as file:
            page = file.pages.first
            if math.prod(size := (page.imagelength, page.imagewidth)) <= MAX_PIXELS:
                return None
            if max(size) > MOST_SIDE:
                raise DataError(f"{path} has a side of more than {MOST_SIDE:,} pixels. Cut it up.")
            is_jpeg = page.compression == tifffile.COMPRESSION.JPEG and page.samplesperpixel == 3
            faults = {
                "has its bands as pages": len(file.series[0]) > 1,
                "is stored rotated": page.tags.valueof("Orientation", 1) != 1,
                "is not in RGB": page.photometric in tiff.PRINT_COLORS and not is_jpeg,
                "is stored in one piece": not page.is_final
                and page.nbytes > _MOST_BLOCK_BYTES * len(page.dataoffsets),
            }
        for fault in (fault for fault, is_so in faults.items() if is_so):
            raise DataError(f"{path} is too large to read whole, and {fault}. Save it in tiles.")
        return cls(path, size)

    def __getitem__(self, window: tuple[slice, slice]) -> np.ndarray:
        """Its rows are read in their whole width and kept, as the next tile lies beside it."""
        rows, columns = (range(side)[part] for side, part in zip(self.shape, window, strict=True))
        first = columns.start % columns.step
        if not self._last or self._last[0] != (rows, first):
            self._last = None  # So that two sets of rows are never in memory together.
            self._last = (rows, first), self._read(rows, range(first, self.shape[1], columns.step))
        start = columns.start // columns.step
        return self._convert(self._last[1][:, start : start + len(columns)])

    def _read(self, rows: range, columns: range) -> np.ndarray:
        with tiff.opened(open_reader(self.path), self.path) as file:
            page = file.pages.first
            planes, *_, bands = page.shaped
            values = np.zeros((len(rows), len(columns), planes, bands), page.dtype)
            for plane, top, left, block in _blocks(file, rows):
                (ys, own_rows), (xs, own_columns) = map(
                    _meeting, (rows, columns), (top, left), block.shape
                )
                values[ys, xs, plane] = block[own_rows, own_columns]
            pixels = tiff.interpret(values.reshape(len(rows), len(columns), -1), page)
        return from_tiff(pixels).pixels


def _blocks(file: tifffile.TiffFile, rows: range) -> Iterator[tuple[int, int, int, np.ndarray]]:
    """The plane, top, left and [h, w, bands] pixels of each tile or strip that `rows` meet."""
    page, handle = file.pages.first, file.filehandle
    planes, _, height, width, bands = page.shaped
    if page.is_final:  # Plain rows, often as one strip.
        kind = np.dtype(page.dtype).newbyteorder(file.byteorder)
        for plane, row in np.ndindex(planes, len(rows)):
            size = width * bands * kind.itemsize
            handle.seek(page.dataoffsets[0] + (plane * height + rows[row]) * size)
            yield plane, rows[row], 0, np.frombuffer(handle.read(size), kind).reshape(1, width, -1)
        return
    side = page.tilelength or page.rowsperstrip
    numbers = np.arange(len(page.dataoffsets)).reshape(planes, math.ceil(height / side), -1)
    for number in numbers[:, np.unique(np.array(rows) // side)].ravel().tolist():
        handle.seek(page.dataoffsets[number])
        content = handle.read(page.databytecounts[number]) or None  # Maps leave empty tiles out.
        block, (plane, _, top, left, _), _ = page.decode(
            content, number, jpegtables=page.jpegtables
        )
        if block is not None:
            yield plane, top, left, block[0]


def _meeting(wanted: range, start: int, length: int) -> tuple[slice, slice]:
    """Where `wanted` and a block meet, as a part of each."""
    first, stop = (len(range(wanted.start, end, wanted.step)) for end in (start, start + length))
    met = wanted[first:stop]
    return slice(first, first + len(met)), slice(met.start - start, met.stop - start, met.step)
