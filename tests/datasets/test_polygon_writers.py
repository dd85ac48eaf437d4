import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from scipy import ndimage

from deeplab.datasets.outlines import joined, trace_outlines
from deeplab.datasets.splits import open_files, record_classes
from deeplab.metrics.overlap import Overlap
from deeplab.metrics.panoptic_quality import PanopticQuality
from deeplab.protos.dataset_pb2 import DatasetOptions
from tests.support.reference import shared


def rasterized(polygons, size):
    runs = coco_mask.frPyObjects([polygon.ravel().tolist() for polygon in polygons], *size)
    return coco_mask.decode(coco_mask.merge(runs)).astype(bool)


@given(st.integers(0, 10**6), st.sampled_from([0.1, 1, 3, 12]), st.floats(0.2, 0.9))
def test_outlines_cover_any_mask_with_its_holes(seed, smoothness, cover):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).random((70, 90)), smoothness)
    mask = noise < np.quantile(noise, cover)
    pieces = trace_outlines(mask)
    for polygons in (pieces, [joined(pieces)]):
        drawn = rasterized(polygons, mask.shape)
        assert (drawn & mask).sum() / (drawn | mask).sum() >= 0.95


def test_a_large_shape_has_few_enough_corners_to_edit():
    disc = np.hypot(*np.mgrid[-200:200, -200:200]) < 190
    (outline,) = trace_outlines(disc)
    assert len(outline) <= 40
    assert (rasterized([outline], disc.shape) != disc).sum() < 0.03 * disc.sum()


@pytest.mark.parametrize("kind", ["coco_instances", "yolo", "labelme"])
def test_converted_photos_read_back_with_the_same_segments(deeplab, kind):
    path = str(shared("data/coco-panoptic-mini/annotations/panoptic_val2017.json"))
    said = deeplab("convert", "--input", path, "--format", kind, "--output=out").succeeded().out
    before = open_files(DatasetOptions(file_pattern=[path]), "val")
    record_classes(options := DatasetOptions(file_pattern=["out"]), before.info)
    after, quality = open_files(options, "train"), PanopticQuality(before.info)

    twins = {Path(after.place(n)).stem: n for n in range(len(after))}
    crowds = 0
    for n in range(len(before)):
        truth, twin = before.truth(n, before[n].label), twins[Path(before.place(n)).stem]
        again = after.truth(twin, after[twin].label)
        quality.update(Overlap.between(truth, again.keeping(~again.crowd)))
        crowds += truth.crowd.sum()

    assert quality.result()["rq"] == 1
    assert quality.result()["sq"] > 0.97
    if kind == "coco_instances":
        coco = COCO(file := "out/annotations/instances_default.json")
        rows = json.loads(Path(file).read_text())["annotations"]
        assert sum(row["iscrowd"] for row in rows) == crowds
        assert all(
            int(coco.annToMask(row).sum()) == pytest.approx(row["area"], rel=0.05) for row in rows
        )
    else:
        assert (f"{crowds} crowds are left out" in said) == bool(crowds)
