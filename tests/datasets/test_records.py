import json

import numpy as np
import pytest
from PIL import Image

from deeplab.datasets.builtin import BUILTIN_DATASETS, MULTI_CAMERA_DATASETS, builtin_dataset
from deeplab.datasets.records import LABEL, LABEL_FORMAT, RecordSource
from deeplab.errors import DataError
from tests.support.datasets import encoded, write_records
from tests.support.reference import RECORDED, Case, shared

CITYSCAPES = builtin_dataset("cityscapes_panoptic")
ROAD = np.zeros((4, 6), int)


def read_all(path):
    return list(RecordSource([str(path)], CITYSCAPES))


@pytest.mark.parametrize("name", ["image", "image_coco_jpeg", "no_label"])
def test_recorded_shards(name):
    case = Case("tfrecord", f"{name}_decoded")
    info, labelled = (
        builtin_dataset(case.params["dataset"]),
        case.params["decode_groundtruth_label"],
    )
    path = RECORDED / f"tfrecord/{name}-00000-of-00001.tfrecord"
    source = RecordSource([str(path)], info, labelled=labelled)
    assert len(source) == 4
    for number, example in enumerate(source):
        expected = case.under(f"{number}/")
        assert example.name == expected["image_name"]
        np.testing.assert_array_equal(example.image, expected["image"])
        np.testing.assert_array_equal(
            example.label[..., None], expected.get("label", info.void_label)
        )


def test_builtin_tables_are_deeplab2s():
    recorded = json.loads(shared("reference/datasets.json").read_text())
    assert recorded.keys() == {*BUILTIN_DATASETS, *MULTI_CAMERA_DATASETS}
    for name in BUILTIN_DATASETS:
        info, facts = builtin_dataset(name), recorded[name]
        assert info.num_classes == facts["num_classes"]
        assert info.ignore_label == facts["ignore_label"]
        assert info.label_divisor == facts["panoptic_label_divisor"]
        assert info.thing_classes == facts["class_has_instances_list"]


def test_a_shard_cut_anywhere_is_refused_when_opened(tmp_path):
    path = write_records(tmp_path / "shard", [ROAD, ROAD])
    whole = path.read_bytes()
    boundary = len(write_records(tmp_path / "one", [ROAD]).read_bytes())
    for length in {*range(1, len(whole), 7), boundary + 1, len(whole) - 1} - {boundary}:
        path.write_bytes(whole[:length])
        with pytest.raises(
            DataError, match=f"shard is truncated: record {1 + (length > boundary)}"
        ):
            RecordSource([str(path)], CITYSCAPES)


def test_a_flipped_bit_anywhere_is_caught(tmp_path):
    path = write_records(tmp_path / "shard", [ROAD, ROAD])
    whole = path.read_bytes()
    for position in range(0, len(whole), 11):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :])
        with pytest.raises(DataError, match="shard"):
            read_all(path)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (24_000, "label 24000 is class 24, .* from 0 to 18"),
        (-1, "label -1 is class -1"),
        (255, "instance 255, but 'road' is stuff.* 255 x 1000 = 255000"),
    ],
)
def test_impossible_labels_are_named_with_their_record(tmp_path, value, message):
    label = ROAD.copy()
    label[2, 3] = value
    with pytest.raises(DataError, match=rf"shard, record 2 \(photo_1.png\): .*{message}"):
        read_all(write_records(tmp_path / "shard", [ROAD, label]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({LABEL: None}, "decode_groundtruth_label: false"),
        ({LABEL: b"1234"}, "does not have the photo's size"),
        ({"image/height": 6, "image/width": 4}, "does not have the photo's size"),
        ({"image/encoded": b"not a picture"}, "its photo is not an image"),
        ({"image/encoded": None}, "no 'image/encoded' feature"),
        ({LABEL: encoded(np.zeros((4, 6, 3), np.uint8)), LABEL_FORMAT: b"png"}, "in colour"),
    ],
)
def test_malformed_records(tmp_path, changes, message):
    with pytest.raises(DataError, match=f"record 1.*{message}"):
        read_all(write_records(tmp_path / "shard", [ROAD], changes=changes))


def test_a_png_label_gives_its_palette_indices_as_classes(tmp_path):
    label = Image.new("P", (6, 4), 5)
    label.putpalette([200, 30, 90] * 256)
    changes = {LABEL: encoded(label), LABEL_FORMAT: b"png"}
    (example,) = read_all(write_records(tmp_path / "shard", [ROAD], changes=changes))
    assert (example.label == 5000).all()
