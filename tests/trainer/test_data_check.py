import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.cli import reading, tiny_flags
from tests.support.datasets import CATEGORIES, garden, write_ids, write_panoptic
from tests.support.reference import shared


def check(deeplab):
    return deeplab("check", *tiny_flags(*reading("train", "data"), *reading("eval", "data")))


def write_both_splits(**val_options):
    write_panoptic("data", count=6)
    write_panoptic("data", "val", **val_options)
    for path in Path("data/val").iterdir():
        Image.fromarray(255 - np.array(Image.open(path))).save(path)


def test_sound_data_gets_its_figures_and_a_sheet(deeplab):
    write_both_splits()
    printed = check(deeplab).succeeded().out
    pixels = np.reshape([Image.open(path) for path in Path("data/train").iterdir()], (-1, 3))
    for figures in (pixels.mean(axis=0), pixels.std(axis=0)):
        assert ", ".join(f"{value:.1f}" for value in figures) in printed
    gnomes = next(line for line in printed.splitlines() if "[bold]gnome" in line)
    assert gnomes.split()[1:] == ["7", "thing", "6", "12", "0", f"{100 * 200 / 1920:.1f}"]
    assert Image.open("tiny_samples.png").width > 1000


def test_every_problem_is_listed_at_once(deeplab):
    renamed = [*CATEGORIES[:2], {**CATEGORIES[2], "name": "bench"}]
    write_both_splits(categories=renamed, count=1)
    ids, _ = garden()
    write_ids("data/annotations/panoptic_train/0.png", np.where(ids == 5, 6, ids))
    Path("data/train/0.png").write_text("not a photo")
    Path("data/train/1.png").unlink()
    Image.new("RGB", (9, 9)).save("data/train/2.png")
    check(deeplab).refused(
        "6 problems",
        "0.png holds segment id 6",
        "lists segment id 5, which has no pixel",
        "train/0.png is not an image",
        "train/1.png does not exist",
        "train/2.png is 9 x 9",
        "panoptic_val.json: 0.png uses category 3 ('bench')",
    )


def test_a_photo_in_both_splits_is_found_under_another_name(deeplab):
    write_both_splits()
    shutil.copy("data/train/5.png", "data/val/1.png")
    check(deeplab).refused("1 problem", "train/5.png, which is the same photo as", "val/1.png")


def test_training_finds_a_fault_of_the_validation_split_before_it_starts(deeplab):
    write_both_splits(count=5)
    Path("data/val/1.png").unlink()
    flags = tiny_flags(*reading("train", "data"), *reading("eval", "data"))
    deeplab("train", *flags).refused("eval_dataset_options", "val/1.png does not exist")
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("building-facades/valid", ["--stuff=facade,street"]),
        ("coco-instances-mini", []),
        ("kitti-step-sample", []),
        ("panopticapi-sample/sample_data", ["--stuff=sky-other-merged"]),
    ],
)
def test_real_sets_go_through_init_and_check(deeplab, name, flags):
    deeplab("init", "--train", shared(f"data/{name}"), *flags, "--output=a.textproto").succeeded()
    assert "No problems found." in deeplab("check", "--config_file=a.textproto").succeeded().out
