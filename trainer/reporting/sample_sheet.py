"""One picture of what the training step will be given."""

import io
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from PIL import Image, ImageDraw, PngImagePlugin

from deeplab.datasets.segmentation import Segmentation
from deeplab.datasets.source import Source, Subset
from deeplab.io import files
from deeplab.methods.catalog import method_of
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.protos.dataset_pb2 import DatasetOptions
from deeplab.visualize.overlay import draw_overlay
from deeplab.visualize.segments import draw_segments
from trainer.runner_utils import create_dataset

_SAMPLES, _TILE_WIDTH, _GAP, _HEADING = 6, 288, 6, 24
_SIGNATURE = "deeplab check"


def is_free_for_a_sheet(path: str) -> bool:
    """Only an earlier sheet is written over."""
    if not (found := files.status(path)):
        return True
    return not found.is_folder and _SIGNATURE.encode() in files.read_bytes(path, 0, 256)


def write_sample_sheet(
    path: str, config: ExperimentOptions, source: Source, indices: Sequence[int]
) -> None:
    """A row for each crop, and a column for each of its targets."""
    options = DatasetOptions()
    options.CopyFrom(config.train_dataset_options)
    options.batch_size = 1
    batches = create_dataset(options, True, source=Subset(source, indices)).take(_SAMPLES)
    rows = [_panels(config, source, batch.image[0, ..., :3], batch.label[0]) for batch in batches]

    tile = (_TILE_WIDTH, max(_TILE_WIDTH * options.crop_size[0] // options.crop_size[1], 1))
    width, height = (side + _GAP for side in tile)
    sheet = Image.new("RGB", (width * len(rows[0]), _HEADING + height * len(rows)), "white")
    for column, title in enumerate(rows[0]):
        ImageDraw.Draw(sheet).text((column * width, 3), title, fill="black", font_size=15)
        for row, panels in enumerate(rows):
            panel = Image.fromarray(panels[title]).resize(tile)
            sheet.paste(panel, (column * width, _HEADING + row * height))
    (signature := PngImagePlugin.PngInfo()).add_text("Software", _SIGNATURE)
    sheet.save(content := io.BytesIO(), "PNG", pnginfo=signature, compress_level=3)
    files.write_bytes(path, content.getvalue())


def _panels(
    config: ExperimentOptions, source: Source, image: tf.Tensor, label: tf.Tensor
) -> dict[str, np.ndarray]:
    info = source.info
    segments = Segmentation.from_label(label.numpy(), info)
    panels = {
        "Crop": image.numpy(),
        "Labels on the crop": np.asarray(draw_overlay(image.numpy(), segments, info)),
        "Segments (black is void)": draw_segments(segments, info),
    }
    return {**panels, **method_of(config).target_pictures(config, label, info)}
