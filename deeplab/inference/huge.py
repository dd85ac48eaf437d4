"""What a model says of an image that is too large for memory."""

import io
import math
from collections.abc import Iterator

import numpy as np
import png
from PIL import Image

from deeplab.datasets.rle import distinct
from deeplab.datasets.segmentation import Segmentation
from deeplab.errors import error_context
from deeplab.inference.prediction import Segment
from deeplab.inference.predictor import Predictor
from deeplab.inference.tiles import Mosaic, PackedMap
from deeplab.io.images import id_colors
from deeplab.io.raster import Raster
from deeplab.io.tiff import TILE_SIDE

_OVERVIEW_SIDE = 4096


class HugePrediction:
    """It holds a row of tiles at a time, and otherwise only packed labels."""

    def __init__(self, predictor: Predictor, raster: Raster) -> None:
        self.size, bands = raster.shape, predictor.model.bands
        self._thinning = thinning = math.ceil(max(self.size) / _OVERVIEW_SIDE)
        overview = raster[::thinning, ::thinning]
        with error_context(raster.path):
            self._overview = bands(overview)
        self.is_large = predictor.settings.tiles != "off"
        raster = Raster(raster.path, self.size, lambda window: bands(window, is_part=True))
        self.tile = predictor.choose_tile(raster, predictor.run_whole([self._overview])[0])
        tile = self.tile or self.size
        self._step = step = max(int(np.max(np.divide(tile, predictor.chain.resize.size))), 1)
        self._mosaic = mosaic = Mosaic(predictor.view, raster, tile, step)

        self._strips = []
        areas = np.zeros(len(mosaic.classes), np.int64)
        first, last = np.full((len(areas), 2), max(self.size)), np.zeros((len(areas), 2), np.int64)
        for top in range(0, self.size[0], TILE_SIDE):
            bottom = min(top + TILE_SIDE, self.size[0])
            self._strips.append(PackedMap(mosaic.rows(top // step, math.ceil(bottom / step))[0]))
            ids = distinct(strip := self._strip(len(self._strips) - 1))
            own_areas, boxes = Segmentation(strip, ids, ids, ids < 0).extents()
            areas[ids] += own_areas
            first[ids] = np.minimum(first[ids], boxes[:, :2] + [0, top])
            last[ids] = np.maximum(last[ids], boxes[:, :2] + boxes[:, 2:] + [0, top])
        present = np.flatnonzero(areas[1:]) + 1
        self._ids = np.zeros(len(areas), np.int32)
        self._ids[present] = np.arange(1, len(present) + 1)
        categories = (mosaic.info.categories[number] for number in mosaic.classes[present])
        facts = (
            a[present].tolist() for a in (areas, np.hstack([first, last - first]), mosaic.scores)
        )
        self.segments = [
            Segment(number, category.id, category.name, category.is_thing, area, tuple(box), score)
            for number, (category, area, box, score) in enumerate(
                zip(categories, *facts, strict=True), start=1
            )
        ]

    def strips(self) -> Iterator[np.ndarray]:
        """The id of each pixel's segment, `TILE_SIDE` rows at a time."""
        return (self._ids[self._strip(number)] for number in range(len(self._strips)))

    def encode(self) -> bytes:
        """As a COCO panoptic PNG."""
        rows = (row.tobytes() for strip in self.strips() for row in id_colors(strip))
        writer = png.Writer(self.size[1], self.size[0], greyscale=False, compression=3)
        writer.write_packed(content := io.BytesIO(), rows)
        return content.getvalue()

    def draw(self) -> Image.Image:
        """At a reduced size."""
        step = self._thinning
        strips = map(self._strip, range(len(self._strips)))
        thinned = [s[-n * TILE_SIDE % step :: step, ::step].copy() for n, s in enumerate(strips)]
        segments = np.vstack(thinned)
        return self._mosaic.prediction(
            segments, self._mosaic.classes[segments], self._overview
        ).draw()

    def _strip(self, number: int) -> np.ndarray:
        top, step = number * TILE_SIDE, self._step
        rows = np.arange(top, min(top + TILE_SIDE, self.size[0])) // step - top // step
        return self._strips[number].unpack()[rows].repeat(step, axis=1)[:, : self.size[1]]
