"""The class tables of public datasets, under the names that DeepLab2's configs use."""

import csv
from importlib import resources

from deeplab.datasets.info import Category, DatasetInfo

# name: (file in classes/, ignore label, label divisor)
BUILTIN_DATASETS = {
    "ade20k_panoptic": ("ade20k", 0, 1000),
    "cityscapes_dvps": ("cityscapes", 32, 1000),
    "cityscapes_panoptic": ("cityscapes", 255, 1000),
    "coco_panoptic": ("coco", 0, 256),
    "kitti_step": ("kitti_step", 255, 1000),
    "motchallenge_step": ("motchallenge_step", 255, 1000),
    "semkitti_dvps": ("semantic_kitti", 255, 65536),
    "wod_pvps_depth_video_panoptic_seg": ("waymo", 0, 100000),
    "wod_pvps_image_panoptic_seg": ("waymo", 0, 100000),
}

MULTI_CAMERA_DATASETS = (
    "wod_pvps_depth_video_panoptic_seg_multicam",
    "wod_pvps_image_panoptic_seg_multicam",
)


def builtin_dataset(name: str) -> DatasetInfo:
    table, ignore_label, label_divisor = BUILTIN_DATASETS[name]
    text = (resources.files(__package__) / "classes" / f"{table}.csv").read_text("utf-8")
    categories = tuple(
        Category(int(row["id"]), row["name"], row["kind"] == "thing")
        for row in csv.DictReader(text.splitlines())
    )
    return DatasetInfo(categories, ignore_label, label_divisor, name)
