from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from deeplab.datasets.splits import open_source
from deeplab.errors import DataError
from deeplab.protos.dataset_pb2 import DatasetOptions
from tests.support.datasets import write_panoptic
from tests.support.reference import shared

CLASSES = np.array([[0, 0, 2, 2], [5, 5, 2, 255]], np.uint8)
LABEL = [[0, 0, 1000, 1000], [2000, 2000, 1000, 255_000]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    monkeypatch.chdir(tmp_path / "data")


def save(path, image, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(path, **options)


def photo(path, grey=9):
    save(path, np.full((*CLASSES.shape, 3), grey, np.uint8), format="PNG")


def read(training=True, **options):
    options = DatasetOptions(file_pattern=[str(Path.cwd())], **options)
    return open_source(options, training=training)


def with_palette(values):
    image = Image.fromarray(values).convert("P")
    image.putpalette(np.random.default_rng(0).integers(0, 256, 768, np.uint8).tobytes())
    return image


@pytest.mark.parametrize(
    "mask", [CLASSES, CLASSES.astype(np.uint16), with_palette(CLASSES), np.dstack([CLASSES] * 3)]
)
def test_every_kind_of_class_mask_reads_alike(mask):
    photo("images/a b.JPG")
    save("masks/A b.png", mask)
    source = read()
    assert [(c.id, c.is_thing) for c in source.info.categories] == [(0, 0), (2, 0), (5, 0)]
    np.testing.assert_array_equal(source[0].label, LABEL)


@pytest.mark.parametrize(
    ("photos", "masks"),
    [
        ("images/{}/a.jpg", "annotations/{}/a.png"),
        ("{}/img/a.jpg", "{}/labels/a_mask.png"),
        ("{}_images/img_1.jpg", "{}_masks/mask_1.png"),
        ("{}/a.png", "{}annot/a.png"),
        ("export/{}/a.jpg", "export/{}/a_mask.png"),
    ],
)
def test_each_split_is_found_in_the_usual_layouts(photos, masks):
    for split, grey in (("train", 1), ("valid", 2)):
        photo(photos.format(split), grey)
        save(masks.format(split), CLASSES)
    assert [read(training)[0].image.max() for training in (True, False)] == [1, 2]


def test_a_binary_mask_has_two_classes_and_no_void():
    photo("images/a.png")
    save("masks/a.png", np.uint8(255) * (CLASSES == 2))
    np.testing.assert_array_equal(read()[0].label, 1000 * (CLASSES == 2))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labelmap.txt", "# label:color_rgb:parts:actions\nsky:0,0,0::\nroad, wet:9,8,7::\n"),
        ("label_colors.txt", "0 0 0\tsky\n9 8 7\t\troad, wet\n"),
        ("class_dict.csv", "name;r;g;b;\rsky;0;0;0;\rroad, wet;9;8;7;\r"),
        ("class_dict.csv", '\ufeffname,r,g,b\r\nsky, 0, 0, 0\r\n"road, wet",9,8,7\r\n\r\n'),
    ],
)
def test_a_colour_table_names_the_classes_of_colour_masks(name, text):
    photo("images/a.png")
    save("masks/a.png", (CLASSES == 2)[..., None] * np.array([9, 8, 7], np.uint8))
    assert [category.name for category in read().info.categories] == ["#000000", "#090807"]
    Path(name).write_text(text, "utf-8")
    assert [category.name for category in read().info.categories] == ["sky", "road, wet"]
    np.testing.assert_array_equal(read()[0].label, 1000 * (CLASSES == 2))


def test_the_user_is_asked_whether_a_few_nested_values_are_classes_or_instances():
    def add(count):
        photo(f"images/{count}.png")
        save(f"masks/{count}.png", np.minimum(np.arange(8, dtype=np.uint8), count).reshape(2, 4))

    add(1), add(2), add(3)
    with pytest.raises(DataError, match="could be classes or instances"):
        read()
    assert read(mask_kind="class")[1].label[0].tolist() == [0, 1000, 2000, 2000]
    assert read(mask_kind="instance")[2].label[0].tolist() == [0, 1001, 1002, 1003]


def test_class_and_instance_masks_together_give_things():
    photo("JPEGImages/a.jpg")
    save("SegmentationClass/a.png", with_palette(CLASSES))
    save("SegmentationObject/a.png", np.array([[0, 0, 7, 9], [0, 0, 7, 255]], np.uint8))
    expected = [[0, 0, 1001, 1002], [2000, 2000, 1001, 255_000]]
    np.testing.assert_array_equal(read()[0].label, expected)


def test_where_stuff_is_numbered_too_things_are_what_repeats():
    photo("image_2/a.png")
    save("semantic/a.png", CLASSES)
    save("instance/a.png", np.array([[1, 1, 7, 9], [4, 4, 7, 255]], np.uint8))
    assert [c.id for c in read().info.categories if c.is_thing] == [2]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: save("masks/a.png", CLASSES[:1]), r"a\.png is 2 x 4, but its label .* is 1 x 4"),
        (lambda: save("masks/a.png", CLASSES % 255, format="JPEG"), "is a JPEG"),
        (lambda: save("masks/b.png", CLASSES), r"b\.png has no photo"),
        (lambda: Path("classes.txt").write_text("a\nb\nc"), r"a\.png uses category 5"),
        (lambda: save("masks/a.png", np.uint8(np.arange(625) % 125)[None]), "holds 125 values"),
    ],
)
def test_faults_are_named(spoil, message):
    photo("images/a.png")
    save("masks/a.png", CLASSES)
    spoil()
    with pytest.raises(DataError, match=message):
        list(read())


def test_cityscapes_label_ids_become_train_ids():
    ids = np.array([[7, 23, 26000, 26001], [26, 24003, 4, 29001]], np.uint16)
    for split, city in (("train", "ulm"), ("val", "lindau"), ("test", "bonn")):
        photo(f"leftImg8bit/{split}/{city}/{city}_000000_000019_leftImg8bit.png")
        for kind in ("instanceIds", "labelIds", "color"):
            save(f"gtFine/{split}/{city}/{city}_000000_000019_gtFine_{kind}.png", ids)
    (example,) = read(training=False)
    assert example.name.startswith("lindau/")
    # Road, sky, two cars; a crowd of cars, a person, and two labels that are not trained on.
    expected = [[0, 10_000, 13_001, 13_002], [13_000, 11_001, 255_000, 255_000]]
    np.testing.assert_array_equal(example.label, expected)


def test_the_layout_of_ade20k_panoptic():
    for split, photos in (("train", "training"), ("val", "validation")):
        path = write_panoptic(".", split)
        path.rename(f"ade20k_panoptic_{split}.json")
        path.with_suffix("").rename(f"ade20k_panoptic_{split}")
        Path("images").mkdir(exist_ok=True)
        Path(split).rename(f"images/{photos}")
    assert read(training=False).place(0).endswith("images/validation/0.png")


def test_real_step_frames_keep_their_classes_and_tracks():
    root = shared("data/kitti-step-sample")
    source = open_source(DatasetOptions(file_pattern=[str(root)]), training=True)
    name, _, label = source[3]
    red, green, blue = np.array(Image.open(root / "panoptic_maps/train" / name), int).T
    np.testing.assert_array_equal(label.T // 1000, red)
    assert len(np.unique(label)) == len(np.unique(red << 16 | green << 8 | blue))
