import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import ExifTags, Image

from deeplab.datasets import convert
from tests.support.cli import reading, tiny_flags
from tests.support.datasets import read_ids, write_ids, write_panoptic
from tests.support.reference import shared

FACADE_STUFF = "facade,street,vegetation,fence,traffic-infrastructure,non-building-infrastructure"


def segments_of(path):
    """By image id, each segment as (category, crowd, area, box, its pixels)."""
    found = {}
    for row in json.loads(Path(path).read_text())["annotations"]:
        ids = read_ids(Path(path).with_suffix("") / row["file_name"])
        found[row["image_id"]] = []
        for segment in row["segments_info"]:
            ys, xs = np.nonzero(ids == segment["id"])
            box = [xs.min(), ys.min(), np.ptp(xs) + 1, np.ptp(ys) + 1]
            assert (segment.get("area", len(xs)), segment.get("bbox", box)) == (len(xs), box)
            kind = (segment["category_id"], segment.get("iscrowd", 0))
            found[row["image_id"]].append((*kind, hash(xs.tobytes() + ys.tobytes())))
    return {key: sorted(segments) for key, segments in found.items()}


def there_and_back(deeplab, path):
    deeplab("convert", "--input", path, "--format=tfrecord", "--output=records").succeeded()
    deeplab("convert", "--input=records/*", "--format=coco_panoptic", "--output=back").succeeded()
    assert segments_of("back/panoptic.json") == segments_of(path)


def test_the_facade_polygons_give_the_panoptic_labels(deeplab):
    root = shared("data/building-facades")
    flags = [f"--stuff={FACADE_STUFF}", "--format=coco_panoptic", "--output=out"]
    deeplab("convert", "--input", root / "train/_annotations.coco.json", *flags).succeeded()
    truth = root / "annotations/panoptic_train.json"
    scored = deeplab("score", "--truth", truth, "--predictions=out/panoptic.json", "--json")
    assert json.loads(scored.succeeded().out)["pq"] >= 0.99


def test_real_coco_survives_records_in_deeplab2s_encoding(deeplab):
    there_and_back(deeplab, shared("data/coco-panoptic-mini/annotations/panoptic_val2017.json"))
    table = json.loads(Path("records/classes.json").read_text())
    assert (table["dataset"], table["label_divisor"]) == ("coco_panoptic", 256)


@pytest.mark.parametrize("count", [300, 1200])
def test_many_instances_and_several_crowds_of_a_class_survive(deeplab, count):
    def fill(content):
        rows = [(7, 0)] * count + [(3, 1), (3, 1), (200, 0), (200, 1)]
        content["annotations"][0]["segments_info"] = [
            {"id": n + 1, "category_id": c, "iscrowd": crowd} for n, (c, crowd) in enumerate(rows)
        ]

    path = write_panoptic("data", edit=fill)
    write_ids(path.with_suffix("") / "0.png", np.arange(40 * 48).reshape(40, 48) % (count + 5))
    there_and_back(deeplab, path)


def test_records_hold_upright_photos_that_tensorflow_reads(deeplab):
    path, exif = write_panoptic("data", count=1), Image.Exif()
    upright, exif[ExifTags.Base.Orientation] = np.array(Image.open("data/train/0.png")), 6
    Image.fromarray(np.rot90(upright)).save("data/train/0.png", exif=exif)
    deeplab("convert", "--input", path, "--format=tfrecord", "--output=records").succeeded()

    (record,) = tf.data.TFRecordDataset(tf.io.gfile.glob("records/*.tfrecord"))
    photo = tf.train.Example.FromString(record.numpy()).features.feature["image/encoded"]
    np.testing.assert_array_equal(tf.io.decode_image(photo.bytes_list.value[0]), upright)
    flags = tiny_flags(*reading("train", "records"), "train_dataset_options.dataset=kitti_step")
    deeplab("train", *flags, "--mode=train").refused("classes.json, which is another class table")


def test_an_interrupted_conversion_leaves_nothing_and_a_finished_one_is_kept(deeplab, monkeypatch):
    flags = ["--input", write_panoptic("data"), "--format=tfrecord", "--output=out"]

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(convert.class_file, "write_class_file", interrupt)
        assert deeplab("convert", *flags).status == 130
    assert [path.name for path in Path().iterdir()] == ["data"]
    deeplab("convert", *flags).succeeded()
    deeplab("convert", *flags).refused("out exists already")


def test_download_lays_coco_out_for_init(deeplab, server, monkeypatch):
    monkeypatch.setenv("DEEPLAB_CACHE", "cache")
    Path("annotations").mkdir()
    with zipfile.ZipFile("annotations/panoptic_annotations_trainval2017.zip", "w") as outer:
        for split in ("train2017", "val2017"):
            path = write_panoptic("coco", split)
            shutil.make_archive(f"zips/{split}", "zip", "coco", split)
            inner = shutil.make_archive(path.stem, "zip", path.parent, path.stem)
            outer.write(inner, f"annotations/{path.stem}.zip")
            outer.write(path, f"annotations/{path.name}")
    server.fault = "cut"
    deeplab("download", "coco", "--mirror", server.url).refused("connection was cut")
    for _ in range(2):
        command = deeplab("download", "coco", "--mirror", server.url).succeeded().out
    assert len(server.requests) == 4
    assert "3 to train on" in deeplab(*command.splitlines()[-1].split()[1:]).succeeded().out
    deeplab("download", "cityscapes").refused("cityscapes-dataset.com", "gtFine/")
