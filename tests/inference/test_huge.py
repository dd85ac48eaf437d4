import json
import tracemalloc

import numpy as np
import pytest
import tifffile
from PIL import Image

from deeplab.errors import DataError
from deeplab.inference.inputs import Input
from deeplab.inference.results import predict_all
from deeplab.io import raster
from deeplab.io.images import read_segment_ids
from deeplab.io.raster import Raster
from tests.support.models import lively_predictor, photo

LAYOUTS = {
    "plain": {},
    "big-endian planes": {"byteorder": ">", "planarconfig": "separate"},
    "strips": {"compression": "lzw", "rowsperstrip": 7, "predictor": True},
    "tiles": {"compression": "zlib", "tile": (16, 32)},
    "tiled planes": {"tile": (32, 16), "planarconfig": "separate"},
    "jpeg": {"compression": "jpeg", "tile": (32, 32)},
}
PLACE = [(33550, "d", 3, (0.5, 0.5, 0.0), True)]


@pytest.fixture(autouse=True)
def everything_is_huge(monkeypatch):
    monkeypatch.setattr(raster, "MAX_PIXELS", 100)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_window_is_that_of_the_whole_image(layout, tmp_path):
    rng, options, path = np.random.default_rng(0), LAYOUTS[layout], str(tmp_path / "a.tif")
    kind, are_planes = np.uint8 if layout == "jpeg" else np.uint16, "planarconfig" in options
    pixels = rng.integers(0, np.iinfo(kind).max, (3, 70, 90) if are_planes else (70, 90, 3), kind)
    tifffile.imwrite(path, pixels, photometric="rgb", **options)
    whole, windows = tifffile.imread(path), Raster.if_huge(path)
    whole = np.moveaxis(whole, 0, 2) if are_planes else whole

    for top, left, height, width, step in rng.integers(
        [0, 0, 1, 1, 1], [70, 90, 80, 80, 9], (30, 5)
    ):
        for shift in (0, -left):  # The second may come from the rows that were kept.
            window = np.s_[top : top + height : step, left + shift : left + width : step]
            np.testing.assert_array_equal(windows[window], whole[window])


def test_a_window_takes_the_memory_of_its_rows(tmp_path):
    tifffile.imwrite(path := str(tmp_path / "a.tif"), np.zeros((8000, 1000, 3), np.uint8))
    tracemalloc.start()
    Raster.if_huge(path)[4000:4100, :100]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 24e6 / 5


def test_what_cannot_be_read_by_windows_is_refused(tmp_path):
    turned = [(274, "H", 1, 6, True)]
    tifffile.imwrite(path := str(tmp_path / "a.tif"), np.zeros((20, 20), "u1"), extratags=turned)
    with pytest.raises(
        DataError, match=r"a\.tif is too large to read whole, and is stored rotated"
    ):
        Raster.if_huge(path)


@pytest.mark.parametrize("tile", [(65, 81), (200, 250)])
def test_its_files_agree_with_each_other_and_with_tiles_in_memory(tile, tmp_path, monkeypatch):
    predictor, image = lively_predictor(), photo((300, 270))
    monkeypatch.setattr(predictor, "choose_tile", lambda *_: tile)
    tifffile.imwrite(tmp_path / "a.tif", image, extratags=PLACE)

    inputs = [Input(f"{tmp_path}/a.tif", "a.tif")]
    assert predict_all(predictor, inputs, f"{tmp_path}/out", lambda _: None, [], print) == []

    ids = read_segment_ids(f"{tmp_path}/out/panoptic/a.png")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out/panoptic/a.tif"), ids)
    (listed,) = json.loads((tmp_path / "out/panoptic.json").read_text())["annotations"]
    assert [row["id"] for row in listed["segments_info"]] == np.unique(ids[ids > 0]).tolist()
    for row in listed["segments_info"]:
        ys, xs = np.nonzero(ids == row["id"])
        assert row["bbox"] == [xs.min(), ys.min(), np.ptp(xs) + 1, np.ptp(ys) + 1]
        assert row["area"] == len(ys)
    assert Image.open(tmp_path / "out/overlays/a.jpg").size == (270, 300)
    if tile == predictor.chain.resize.size:  # A larger one is thinned out as it is read.
        expected = sorted((s.category_id, s.area, list(s.box)) for s in predictor(image).segments)
        found = [(row["category_id"], row["area"], row["bbox"]) for row in listed["segments_info"]]
        assert len(found) > 5
        assert sorted(found) == expected
