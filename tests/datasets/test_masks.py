"""Masks whose reading only the whole dataset can settle."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from deeplab.datasets.formats.pairs import match
from deeplab.errors import DataError
from deeplab.io.photos import read_photo
from deeplab.models.config import load_config
from tests.support.datasets import areas_of, read_set
from tests.support.exports import put

pytestmark = pytest.mark.usefixtures("scratch")

SIZE = (48, 64)


def square(value=1, side=20):
    mask = np.zeros(SIZE, np.uint8)
    mask[10 : 10 + side, 10 : 10 + side] = value
    return mask


def save(path, pixels, orientation=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (exif := Image.Exif())[274] = orientation or 1
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(path, **({"exif": exif} if orientation else {}))


def write_set(masks, suffix="png"):
    for number, mask in enumerate(masks):
        save(f"set/images/{number}.png", np.full((*SIZE, 3), number, np.uint8))
        save(f"set/masks/{number}.{suffix}", mask)


def names():
    return [category.name for category in read_set().info.categories]


def indexed(values, *colors):
    (image := Image.fromarray(values)).putpalette([part for color in colors for part in color])
    return image


def test_palettes_in_different_orders_go_by_colour():
    grass, pond = (20, 160, 20), (20, 20, 200)
    as_rgb = np.uint8([grass, pond])[square()]
    write_set([indexed(square(), grass, pond), indexed(1 - square(), pond, grass)])
    assert areas_of(read_set(), "#1414c8") == [400, 400]
    save("set/images/2.png", as_rgb), save("set/masks/2.png", as_rgb)
    put("set/labelmap.txt", "pond:20,20,200\ngrass:20,160,20\n")
    assert areas_of(read_set(), "pond") == [400] * 3


def test_the_background_may_be_listed_last():
    objects = square(1, 10) + np.roll(square(2, 10), 20, axis=1)
    save("set/JPEGImages/a.png", objects)
    save("set/SegmentationClass/a.png", np.uint8([(0, 0, 0), (200, 30, 90)])[np.sign(objects)])
    save("set/SegmentationObject/a.png", indexed(2 - objects, (9, 0, 0), (0, 9, 0), (0, 0, 0)))
    put("set/labelmap.txt", "bolt:200,30,90::\nbackground:0,0,0::\n")
    assert areas_of(read_set(), "bolt") == [100, 100]
    assert read_set().info.thing_classes == [0]


@pytest.mark.parametrize("text", ["background\nrust", "rust\nbackground", "rust"])
def test_black_and_white_masks_take_two_names(text):
    write_set([square(255)] * 2)
    put("set/class_names.txt", text)
    assert areas_of(read_set(), "rust") == [400, 400]


def test_white_is_a_class_beside_greys_and_void_beside_numbers():
    write_set([square(128) + np.roll(square(255, 10), 30, axis=1)])
    assert areas_of(read_set(), "class_255") == [100]
    put("set/classes.txt", "sky\nroad\ncar")
    assert [areas_of(read_set(), name) for name in ("road", "car")] == [[400], [100]]
    write_set([square(1) + np.roll(square(255, 10), 30, axis=1)])
    assert (read_set()[0].label == 255_000).sum() == 100


@pytest.mark.parametrize("suffix", ["png", "jpg", "gif"])
def test_smoothed_black_and_white_masks_have_two_classes(suffix):
    large = np.pad(np.full((61, 61), 255, np.uint8), ((22, 61), (22, 109)))
    smooth = Image.fromarray(large).resize(SIZE[::-1], Image.BILINEAR)
    write_set([smooth, square(0)], suffix)
    assert names() == ["class_0", "class_255"]
    assert areas_of(read_set(), "class_255") == [(np.asarray(smooth) > 127).sum()]


@pytest.mark.parametrize(("suffix", "cause"), [("png", "without smoothing"), ("jpg", "is a JPEG")])
def test_smoothed_masks_of_three_classes_are_refused(suffix, cause):
    mask = Image.fromarray(square(128) + np.roll(square(255), 25, axis=1))
    write_set([mask.resize((83, 71), Image.BILINEAR).resize(SIZE[::-1], Image.BILINEAR)], suffix)
    with pytest.raises(DataError, match=cause):
        read_set()


def test_many_blobs_that_are_numbered_anew_in_each_mask_are_instances():
    numbers = np.kron(np.arange(1, 49, dtype=np.uint8).reshape(6, 8), np.ones((8, 8), np.uint8))
    write_set([numbers * (numbers <= count) for count in (3, 9, 14)])
    assert areas_of(read_set(), "object") == [64] * (3 + 9 + 14)


def test_numbers_in_the_alpha_channel_are_kept():
    mask = np.zeros((*SIZE, 4), np.uint8)
    for number, red in enumerate((3, 3, 3)):
        mask[5:15, 20 * number : 20 * number + 10] = (red, 0, 0, number + 1)
    write_set([mask])
    with pytest.raises(DataError, match=r"alpha channel.*--masks"):
        read_set()
    mask[20:30, :10] = (4, 0, 0, 1)
    write_set([mask])
    assert areas_of(read_set(mask_kind="instance"), "object") == [100] * 4


@pytest.mark.parametrize("count", [1, 12])
@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("shot{}.png", "shot{}_P.png"),
        ("{:03d}_image.png", "{:03d}_annotation.png"),
        ("tile_{}.tif", "tile_mask_{}.tif"),
        ("2{}_scan.tif", "2{}_manual1.gif"),
        ("01/t{:03d}.tif", "01/man_seg{}.tif"),
        ("a/img{}d.tif", "mask{}d.tif"),
    ],
)
def test_the_rule_that_pairs_names_is_learnt(photo, mask, count):
    pairs = {mask.format(n + 2): photo.format(n + 2) for n in range(count)}
    assert match(list(pairs), list(pairs.values())[::-1]) == pairs


def test_a_mask_takes_no_photo_of_another_folder_or_day():
    assert match(["day2/7.png", "day1/1.png"], ["day1/7.png", "day1/1.png"]).keys() == {
        "day1/1.png"
    }
    for path in ("images/day1/7", "masks/day2/7", "images/day2/day2", "masks/day2/day2"):
        save(f"set/{path}.png", square())
    with pytest.raises(DataError, match=r"day2/7\.png has no photo"):
        read_set()
    assert not match(["day2_7.png", "day2_8.png"], ["day1_7.png", "day1_8.png"])


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("Tile {0}/images/image_1.jpg", "Tile {0}/masks/image_1.png"),
        ("{}.jpg", "{}_P.png"),
        ("{}.jpg", "{}.png"),
    ],
)
def test_masks_are_found_among_the_photos(photo, mask):
    for number in (1, 2):
        save(f"set/{photo.format(number)}", square(200, 10 * number))
        save(f"set/{mask.format(number)}", square(255, 10 * number))
    source = read_set()
    assert areas_of(source, "class_255") == [100, 400]
    assert [(example.image[..., 0] > 100).sum() for example in source] == [100, 400]


def test_of_two_observers_the_user_names_one():
    for number in range(2):
        save(f"set/eye_{number}L.jpg", square())
        save(f"set/eye_{number}L_1stHO.png", square(255, 10))
        save(f"set/eye_{number}L_2ndHO.png", square(255, 20))
    with pytest.raises(DataError, match=r"Say which to use, as in 'set/\*_1stHO\.png'"):
        read_set()
    assert areas_of(read_set("set/*_2ndHO.png"), "class_255") == [400, 400]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_photo_and_mask_turn_as_pillow_turns_them(orientation):
    save("set/images/a.png", square(255), orientation)
    save("set/masks/a.png", square(), orientation)
    upright = np.asarray(ImageOps.exif_transpose(Image.open("set/images/a.png")))
    np.testing.assert_array_equal(read_photo("set/images/a.png")[..., 0], upright)
    np.testing.assert_array_equal(read_set()[0].label > 0, upright > 0)


@pytest.mark.parametrize("ignores_exif", [True, False])
def test_photos_on_their_side_show_how_to_read_those_upside_down(deeplab, ignores_exif):
    for split, orientation in (("train", 6), ("train", 3), ("val", 3)):
        path = f"{split}/{orientation}.png"
        save(f"set/images/{path}", square(255) | len(split), orientation)
        shown = Image.open(f"set/images/{path}")
        shown = shown if ignores_exif else ImageOps.exif_transpose(shown)
        save(f"set/masks/{path}", np.uint8(np.asarray(shown) > 100))
    deeplab("init", "--train=set", "--output=a.textproto").succeeded()

    stated = load_config("a.textproto").eval_dataset_options.labels_ignore_exif
    assert stated == ignores_exif
    for example in (*read_set(), *read_set(training=False, labels_ignore_exif=stated)):
        np.testing.assert_array_equal(example.image[..., 0] > 100, example.label > 0)


def test_every_page_of_a_stack_is_an_example(deeplab):
    masks = np.stack([square(255, side) for side in (5, 10, 15, 20, 25)])
    for kind, stack in (("images", masks * np.uint16(9)), ("masks", masks)):
        Path(f"set/{kind}").mkdir(parents=True)
        tifffile.imwrite(f"set/{kind}/a.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    source = read_set()
    assert areas_of(source, "class_255") == [25, 100, 225, 400, 625]
    np.testing.assert_array_equal([example.image[..., 0] for example in source], masks)
    deeplab("convert", "--input=set", "--format=coco_panoptic", "--output=out").succeeded()
    (*_, last) = json.loads(Path("out/panoptic.json").read_text())["images"]
    np.testing.assert_array_equal(
        tifffile.imread(f"out/images/{last['file_name']}"), 9 * np.uint16(masks[-1])
    )
