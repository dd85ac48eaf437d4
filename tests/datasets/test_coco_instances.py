import json
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from pycocotools import mask as coco_mask

from deeplab.datasets.formats.shapes import Rle, pixels_of, runs_of
from deeplab.datasets.splits import open_files
from deeplab.errors import DataError
from deeplab.protos.dataset_pb2 import DatasetOptions
from tests.support.reference import shared

SIZE = (20, 30)
VOID = 255_000


def box(top, left, bottom, right):
    return [left, top, right, top, right, bottom, left, bottom]


def brush(top, left, bottom, right):
    mask = np.zeros(SIZE, np.uint8, order="F")
    mask[top:bottom, left:right] = 1
    return {"size": SIZE, "counts": coco_mask.encode(mask)["counts"].decode()}


def export(root, shapes, *, name="a.png", on_disk="images/a.png", edit=None):
    """`shapes` are (category id, segmentation, further fields). Ids start at 0."""
    Path(root, on_disk).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", SIZE[::-1]).save(Path(root, on_disk), "PNG")
    content = {
        "images": [{"id": 0, "file_name": name, "height": SIZE[0], "width": SIZE[1]}],
        "categories": [{"id": 0, "name": "floor"}, {"id": 1, "name": "crate"}],
        "annotations": [
            {"id": n, "image_id": 0, "category_id": category, "segmentation": shape, **fields}
            for n, (category, shape, fields) in enumerate(shapes)
        ],
    }
    if edit:
        edit(content)
    Path(root, "result.json").write_text(json.dumps(content), "utf-8-sig")
    return root


def read(path, stuff=()):
    source = open_files(DatasetOptions(file_pattern=[str(path)]), "train", stuff=stuff)
    source.require_no_known_fault()
    return source


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=70)))
def test_run_lengths_paint_what_pycocotools_encoded(mask):
    counts = coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    columns = np.zeros(mask.size, int)
    span, inside = pixels_of(runs_of(Rle(mask.shape, counts), mask.shape))
    columns[span] = inside
    np.testing.assert_array_equal(columns.reshape(mask.shape, order="F"), mask)


def test_things_lie_over_stuff_and_small_over_large(tmp_path):
    shapes = [
        (1, [box(4, 4, 6, 6), box(16, 26, 18, 28)], {}),
        (1, [box(2, 2, 10, 10)], {"iscrowd": None}),
        (0, [box(3, 3, 8, 20)], {}),
        (0, {"size": SIZE, "counts": [0, 20, 580]}, {}),
        (1, None, {"bbox": [12, 12, 4, 4]}),
    ]
    expected = np.full(SIZE, 2000)
    expected[12:16, 12:16] = VOID
    expected[3:8, 3:20] = expected[:, 0] = 0
    expected[2:10, 2:10] = 1002
    expected[4:6, 4:6] = expected[16:18, 26:28] = 1001
    export(tmp_path, shapes)

    np.testing.assert_array_equal(read(tmp_path, ["floor", "background"])[0].label, expected)
    expected[expected == 2000] = VOID
    np.testing.assert_array_equal(read(tmp_path, ["floor"])[0].label, expected)


def test_without_stuff_all_are_things_on_a_background(tmp_path):
    def add_placeholders_and_nulls(content):
        content["categories"][0].update(supercategory="project")
        content["categories"].append({"id": 7, "name": "project", "supercategory": "none"})
        content["categories"].append({"id": 8, "name": "_background_", "supercategory": None})
        content["images"][0].update(height=None, width=None)

    source = read(export(tmp_path, [(1, box(0, 0, 5, 5), {})], edit=add_placeholders_and_nulls))
    table = [(0, "floor", True), (1, "crate", True), (2, "background", False)]
    assert list(source.info.categories) == table
    assert np.unique(source[0].label, return_counts=True)[1].tolist() == [25, 575]


@pytest.mark.parametrize(
    ("polygons", "fields", "is_crowd"),
    [(2, {}, True), (2, {"attributes": {"occluded": False}}, False), (0, {}, False)],
)
def test_brush_masks_are_crowds_only_where_that_is_meant(tmp_path, polygons, fields, is_crowd):
    shapes = [(1, brush(0, 0, 4, 4), {"iscrowd": 1, **fields})]
    shapes += [(1, [box(9, 9 * n, 15, 9 * n + 5)], fields) for n in range(polygons)]
    assert read(export(tmp_path, shapes))[0].label[0, 0] == (1000 if is_crowd else 1001)


@pytest.mark.parametrize(
    ("name", "on_disk"),
    [
        ("C:\\Users\\me\\photos\\a.png", "images/a.png"),
        ("../../label-studio/media/upload/1/a.png", "images/a.png"),
        ("JPEGImages\\a.jpg", "JPEGImages/a.JPG"),
        ("façade 1.png", unicodedata.normalize("NFD", "façade 1.png")),
        ("my%20photo.png", "images/my photo.png"),
    ],
)
def test_photos_are_found_under_names_from_other_systems(tmp_path, name, on_disk):
    source = read(export(tmp_path, [(1, [box(0, 0, 5, 5)], {})], name=name, on_disk=on_disk))
    assert Path(source.place(0)).samefile(tmp_path / on_disk)


def test_two_names_are_never_taken_for_one_photo(tmp_path):
    def add_namesake(content):
        content["images"].append({"id": 1, "file_name": "night/a.png"})

    with pytest.raises(DataError, match=r"day/a\.png and night/a\.png both lead to"):
        read(export(tmp_path, [(1, [box(0, 0, 5, 5)], {})], name="day/a.png", edit=add_namesake))


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((1, [], {"bbox": [1, 1, 4, 4]}), "only boxes"),
        ((1, [box(0.1, 0.1, 0.5, 0.5)], {}), "run from 0 to 1"),
        ((1, [box(0, 0, 5, 1e9)], {}), "annotation 0 of a.png: its polygon lies far outside"),
        ((1, [box(0, 0, 5, 5)[:-1]], {}), "odd number"),
        ((1, [["a"] * 6], {}), "cannot be read"),
        ((1, {"size": [30, 20], "counts": [0, 600]}, {}), "mask is 30 x 20, but the image is 20"),
        ((1, {"size": SIZE, "counts": [5, 9999]}, {}), "do not add up"),
        ((1, {"size": SIZE, "counts": "ooo"}, {}), "do not add up"),
        ((5, [box(0, 0, 5, 5)], {}), "a.png uses category 5"),
        ((1, [box(0, 0, 5, 5)], {"image_id": 3}), "image id 3 is annotated but not"),
    ],
)
def test_faults_are_named(tmp_path, shape, message):
    with pytest.raises(DataError, match=message):
        read(export(tmp_path, [shape]))[0]


def test_a_misspelt_stuff_class_gets_the_nearest_name(tmp_path):
    with pytest.raises(DataError, match="Did you mean 'floor'"):
        read(export(tmp_path, [(1, [box(0, 0, 5, 5)], {})]), ["flor"])


def test_real_coco_covers_what_pycocotools_covers():
    path = shared("data/coco-instances-mini/annotations/instances_val2017.json")
    rows, source = json.loads(path.read_text())["annotations"], read(path)
    crowds = 0
    for index, example in enumerate(source):
        covered = np.zeros(example.label.shape, bool)
        for row in (row for row in rows if str(row["image_id"]) == source.image_id(index)):
            rle = coco_mask.frPyObjects(row["segmentation"], *covered.shape)
            covered |= np.atleast_3d(coco_mask.decode(rle)).any(axis=2)
        np.testing.assert_array_equal(example.label != 80_000, covered)
        crowds += source.truth(index, example.label).crowd.sum()
    assert (len(source), crowds) == (12, 5)
