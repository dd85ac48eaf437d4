import codecs
import json

import numpy as np
import pytest
from PIL import ExifTags, Image

from deeplab.datasets.bands import Bands
from deeplab.datasets.orientation import fit_to_label
from deeplab.datasets.splits import open_source
from deeplab.errors import DataError
from deeplab.io import photos
from deeplab.protos.dataset_pb2 import DatasetOptions
from tests.support.datasets import CATEGORIES, garden, read_ids, write_ids, write_panoptic
from tests.support.reference import shared


def open_json(path, known=None, training=True, **options):
    options = DatasetOptions(file_pattern=[str(path)], **options)
    return open_source(options, training=training, known=known)


def expected_garden():
    ids, _ = garden()
    labels = {70000: 2000, 300: 1001, 5: 1002, 9: 0, 0: 255_000}  # Classes go by id: 3, 7, 200.
    return np.vectorize(labels.get)(ids)


def test_ids_in_any_order_become_classes(tmp_path):
    source = open_json(write_panoptic(tmp_path))
    assert [tuple(c) for c in source.info.categories] == [
        (3, "café table", True),
        (7, "[bold]gnome", True),
        (200, "lawn", False),
    ]
    np.testing.assert_array_equal(source[1].label, expected_garden())
    np.testing.assert_array_equal(source[1].image, Image.open(tmp_path / "train/1.png"))


def test_a_split_that_numbers_its_categories_differently_is_matched_by_name(tmp_path):
    def swap(content):
        swapped = {3: 7, 7: 3, 200: 200}
        for category in content["categories"]:
            category["id"] = swapped[category["id"]]
        for segment in (s for row in content["annotations"] for s in row["segments_info"]):
            segment["category_id"] = swapped[segment["category_id"]]

    train = open_json(write_panoptic(tmp_path))
    other = open_json(write_panoptic(tmp_path, "val", edit=swap), known=train.info)
    np.testing.assert_array_equal(other[0].label, expected_garden())


def test_json_from_windows_reads_the_same(tmp_path):
    path = write_panoptic(
        tmp_path, edit=lambda c: c["images"][0].update(file_name="..\\train\\0.png")
    )
    path.write_bytes(codecs.BOM_UTF8 + json.dumps(json.loads(path.read_text()), indent=1).encode())
    np.testing.assert_array_equal(open_json(path)[0].image, Image.open(tmp_path / "train/0.png"))


@pytest.mark.parametrize("mode", ["L", "LA", "RGBA", "CMYK", "P", "I;16"])
def test_photos_of_every_mode_become_rgb(tmp_path, mode):
    grey = np.arange(0, 240, 51, dtype=np.uint8)[None].repeat(3, axis=0)
    wide = Image.fromarray(grey.astype(np.uint16) * 257)
    (wide if mode == "I;16" else Image.fromarray(grey).convert(mode)).save(
        tmp_path / "a.jpg", "TIFF"
    )
    np.testing.assert_array_equal(
        Bands()(photos.read_photo(str(tmp_path / "a.jpg"))), np.dstack([grey] * 3)
    )


def test_exif_rotation_applies_unless_only_the_stored_pixels_fit_the_label(tmp_path):
    stored, exif = np.arange(18, dtype=np.uint8).reshape(2, 3, 3), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(stored).save(path := str(tmp_path / "a.png"), exif=exif)
    photo = photos.read_stored(path)
    np.testing.assert_array_equal(photo.upright(), np.rot90(stored, -1))
    np.testing.assert_array_equal(fit_to_label(photo, (3, 2), None), np.rot90(stored, -1))
    np.testing.assert_array_equal(fit_to_label(photo, (2, 3), None), stored)


def test_an_oversized_image_is_refused_before_it_is_decoded(tmp_path):
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    with pytest.raises(DataError, match=r"huge\.png has more than 80,000,000 pixels"):
        photos.read_photo(str(tmp_path / "huge.png"))


def first_segments(content):
    return content["annotations"][0]["segments_info"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda c: first_segments(c).pop(), r"0\.png holds segment id 9, which .* does not list"),
        (
            lambda c: first_segments(c).append({"id": 8, "category_id": 7}),
            "id 8, which has no pixel",
        ),
        (lambda c: first_segments(c).append({"id": 5, "category_id": 7}), "id 5 occurs more than"),
        (lambda c: first_segments(c)[0].update(id=0), "id 0, which means void"),
        (lambda c: first_segments(c)[0].update(category_id=4), "category 4, which is not in"),
        (lambda c: first_segments(c)[0].pop("category_id"), "lacks 'category_id'"),
        (lambda c: c["categories"][0].pop("isthing"), "'lawn' lacks \"isthing\""),
        (lambda c: c["annotations"].pop(), r"no annotation for 2\.png"),
        (lambda c: c["images"].pop(), "image id 2 is annotated but not in"),
        (lambda c: c["images"][2].update(file_name="gone.jpg"), r"gone\.jpg does not exist"),
        (lambda c: c.clear(), 'needs "images" and "annotations"'),
    ],
)
def test_faults_in_the_json_are_named(tmp_path, edit, message):
    with pytest.raises(DataError, match=message):
        list(open_json(write_panoptic(tmp_path, edit=edit)))


def test_faults_in_the_images_are_named(tmp_path):
    source = open_json(write_panoptic(tmp_path))
    write_ids(tmp_path / "annotations/panoptic_train/0.png", garden((41, 48))[0])
    photo = tmp_path / "train/1.png"
    photo.write_bytes(photo.read_bytes()[:500])
    (tmp_path / "train/2.png").write_text("<html>")
    for index, message in enumerate(["is 40 x 48, but its label", "is damaged", "is not an image"]):
        with pytest.raises(DataError, match=rf"train/{index}\.png {message}"):
            source[index]


def test_more_instances_than_the_divisor_holds_are_refused(tmp_path):
    def add_gnomes(content):
        first_segments(content).extend({"id": 1000 + n, "category_id": 7} for n in range(4))

    with pytest.raises(DataError, match=r"6 instances of .*gnome.*panoptic_label_divisor"):
        open_json(write_panoptic(tmp_path, edit=add_gnomes), panoptic_label_divisor=6)


def test_splits_that_disagree_on_a_class_are_refused(tmp_path):
    train = open_json(write_panoptic(tmp_path))
    flipped = [{**CATEGORIES[0], "isthing": 1}, *CATEGORIES[1:]]
    with pytest.raises(DataError, match="'lawn' isthing 1"):
        open_json(write_panoptic(tmp_path, "val", categories=flipped), known=train.info)


def test_a_holdout_parts_the_images_without_overlap(tmp_path):
    path = write_panoptic(tmp_path, count=10)
    train, held = (
        [example.name for example in open_json(path, training=training, holdout={"share": 0.3})]
        for training in (True, False)
    )
    assert held
    assert train
    assert sorted(train + held) == [f"{n}.png" for n in range(10)]


@pytest.mark.parametrize("split", ["train2017", "val2017"])
def test_real_coco_keeps_every_segment(split):
    path = shared(f"data/coco-panoptic-mini/annotations/panoptic_{split}.json")
    content = json.loads(path.read_text())
    numbers = {category["id"]: n for n, category in enumerate(content["categories"], start=1)}
    rows = {row["file_name"][:-4]: row for row in content["annotations"]}
    for example in open_json(path, dataset="coco_panoptic"):
        row = rows.pop(example.name[:-4])
        ids = read_ids(path.with_suffix("") / row["file_name"])
        assert example.image.shape == (*ids.shape, 3)
        assert not example.label[ids == 0].any()
        for segment in row["segments_info"]:
            (label,) = np.unique(example.label[ids == segment["id"]])
            is_instance = label // 256 <= 80 and not segment["iscrowd"]
            assert (label // 256, label % 256 > 0) == (numbers[segment["category_id"]], is_instance)
            assert (example.label == label).sum() == segment["area"]
    assert not rows
