"""No photo that the weights have learnt from is ever scored."""

import itertools
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from deeplab.errors import ConfigError, DataError
from deeplab.models.config import load_config
from tests.support.cli import reading
from tests.support.datasets import CATEGORIES, write_panoptic
from tests.support.photos import (
    add_photo,
    as_if_trained,
    divided,
    held_out,
    numbers_in,
    prepare,
    save,
    sides_of,
    write_photos,
)
from tests.support.reference import ROOT
from trainer.jobs.experiment import Experiment


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rename(root, old, new):
    for kind in ("images", "masks"):
        Path(root, kind, new).parent.mkdir(parents=True, exist_ok=True)
        Path(root, kind, f"{old}.png").rename(Path(root, kind, f"{new}.png"))


@pytest.mark.parametrize("seed", range(8))
def test_whatever_happens_to_the_photos_each_keeps_its_side(seed):
    rng, fresh, root = random.Random(seed), itertools.count(1000 * seed), "set"
    names, ever_learnt, ever_scored = {}, set(), set()

    def add(number):
        names[name := f"new {next(fresh)}"] = number
        add_photo(root, number, name)

    for _ in range(16):
        add(next(fresh))
    for turn in range(8):
        learnt, scored = sides_of(as_if_trained(prepare(*held_out(root))))
        ever_learnt, ever_scored = ever_learnt | learnt, ever_scored | scored
        assert learnt | scored == set(names.values())
        assert not ever_learnt & ever_scored

        gone, renamed, first, second, copied, resaved = rng.sample(sorted(names), 6)
        for kind in ("images", "masks"):
            Path(root, kind, f"{gone}.png").unlink()
        names[new := f"folder {turn}/{next(fresh)}"] = names.pop(renamed)
        for old, name in ((renamed, new), (first, "x"), (second, first), ("x", second)):
            rename(root, old, name)
        names[first], names[second] = names[second], names[first]
        if list(names.values()).count(names[resaved]) == 1 and names[resaved] != names[gone]:
            path = f"{root}/images/{resaved}.png"
            save(path, np.array(Image.open(path)), compress_level=turn)
        shutil.copy(f"{root}/images/{copied}.png", f"{root}/images/copy {turn}.png")
        shutil.copy(f"{root}/masks/{copied}.png", f"{root}/masks/copy {turn}.png")
        names[f"copy {turn}"] = names[copied]
        del names[gone]
        add(next(fresh))
        root = shutil.move(root, f"moved {turn}")


def test_a_photo_in_both_of_the_users_splits_is_named_and_left_out():
    write_photos("train", range(5))
    write_photos("val", [7, 8])
    add_photo("val", 3, "another name")
    add_photo("train", 20, f"dog_jpg.rf.{1:032x}")
    add_photo("val", 21, f"dog_jpg.rf.{2:032x}")
    experiment = prepare(*divided())
    assert sides_of(experiment) == [{0, 1, 2, 3, 4, 20}, {7, 8}]
    assert "2 of 4 validation photos" in experiment.notes[-1]
    assert "val/images/another name.png" in experiment.notes[-1]


@pytest.mark.parametrize("mode", ["train_and_eval", "eval", "continuous_eval"])
def test_a_photo_that_moves_from_training_to_validation_is_not_scored(mode):
    write_photos("train", range(5))
    write_photos("val", [7, 8])
    as_if_trained(prepare(*divided(), mode="train"))
    for kind in ("images", "masks"):
        shutil.move(f"train/{kind}/2.png", f"val/{kind}")
    assert sides_of(prepare(*divided(), mode=mode))[-1] == {7, 8}


def test_an_evaluator_that_started_first_follows_the_trainer():
    write_photos("train", range(5))
    write_photos("val", [4, 8])
    evaluator = prepare(*divided(), mode="continuous_eval")
    as_if_trained(prepare(*divided(), mode="train"))
    evaluator.choose_examples()
    assert sides_of(evaluator) == [{8}]


def test_the_same_data_twice_is_scored_but_a_part_of_it_is_refused():
    write_photos("train", range(5))
    shutil.copytree("train", "val")
    for val in ("train", "val"):
        assert sides_of(experiment := prepare(*divided(val=val))) == [set(range(5))] * 2
        assert "its own training data" in experiment.notes[-1]
    add_photo("train", 5)
    with pytest.raises(DataError, match="every one of these photos"):
        prepare(*divided())


def test_a_new_run_knows_what_its_first_weights_have_learnt():
    write_photos("set", range(30))
    _, scored = sides_of(as_if_trained(prepare(*held_out())))
    start = ["experiment_name=next", "model_options.initial_checkpoint=runs/tiny/best/ckpt-1"]
    seeds = [f"{split}_dataset_options.holdout.seed=5" for split in ("train", "eval")]
    assert sides_of(prepare(*held_out(), *seeds, *start))[1] == scored
    assert sides_of(prepare(*held_out(), *seeds, start[0]))[1] != scored


def test_unrelated_photos_are_refused_even_under_the_same_names_and_path():
    write_photos("cracks", range(10))
    as_if_trained(prepare(*held_out("cracks")))
    for number in range(10):
        add_photo("roads", 50 + number, number)
    with pytest.raises(ConfigError, match=r"(?s)cracks.*roads.*initial_checkpoint=runs/tiny"):
        prepare(*held_out("roads"))
    start = ["experiment_name=NEW", "model_options.initial_checkpoint=runs/tiny"]
    assert all(sides_of(prepare(*held_out("roads"), *start)))
    shutil.copytree("roads", "cracks", dirs_exist_ok=True)
    with pytest.raises(ConfigError, match="other photos"):
        prepare(*held_out("cracks"))


def test_photos_that_were_all_resized_or_converted_are_the_same_dataset(deeplab):
    write_photos("set", range(20))
    before = as_if_trained(prepare(*held_out()))
    scored = {example.name for example in before.sources["eval_dataset_options"]}
    deeplab("convert", "--input=set", "--format=tfrecord", "--output=records").succeeded()
    for path in Path("set").rglob("*.png"):
        Image.open(path).resize((64, 48), Image.Resampling.NEAREST).save(path)
    for root in ("records", "set"):
        after = prepare(*held_out(root)).sources["eval_dataset_options"]
        assert {example.name for example in after} == scored


def init(deeplab, *flags):
    deeplab("init", *flags, "--output=mine.textproto").succeeded()
    return Experiment(load_config("mine.textproto"), "train_and_eval", "runs")


def as_folders(numbers):
    for split, own in numbers.items():
        write_photos(f"export/{split}", own)


def as_subfolders(numbers):
    for split, own in numbers.items():
        for number in own:
            add_photo("export", number, f"{split}/{number}")


def as_voc_lists(numbers):
    Path("export/ImageSets/Segmentation").mkdir(parents=True)
    for split, own in numbers.items():
        write_photos("export", own)
        Path(f"export/ImageSets/Segmentation/{split}.txt").write_text("\r\n".join(map(str, own)))


@pytest.mark.parametrize("write", [as_folders, as_subfolders, as_voc_lists])
def test_init_uses_an_exports_own_splits_and_never_its_test_set(deeplab, write):
    write({"train": range(8), "valid": [10, 11], "test": [20, 21]})
    assert sides_of(init(deeplab, "--train=export")) == [set(range(8)), {10, 11}]
    for path in ("export", "mine.textproto"):
        shutil.move(path, f"old {path}")
    write({"Train": range(8), "Test": [20, 21]})
    learnt, scored = sides_of(init(deeplab, "--train=export"))
    assert (learnt | scored, learnt & scored) == (set(range(8)), set())


def test_records_of_several_splits_in_one_folder_stay_apart(deeplab):
    Path("records").mkdir()
    for split, numbers in {"train": range(4), "val": [7], "test": [9]}.items():
        write_photos(split, numbers)
        deeplab("convert", "--input", split, "--format=tfrecord", "--output=out").succeeded()
        shutil.move("out/part-00000-of-00001.tfrecord", f"records/{split}-00000-of-00001.tfrecord")
        shutil.move("out/classes.json", "records/classes.json")
    assert sides_of(init(deeplab, "--train=records")) == [{0, 1, 2, 3}, {7}]


def test_a_second_train_flag_adds_its_photos_and_its_classes(deeplab):
    write_panoptic("monday", categories=CATEGORIES[:2])
    write_panoptic("tuesday", count=5, categories=CATEGORIES[::2])
    experiment = init(deeplab, "--train=monday", "--train=tuesday", "--stuff=lawn", "--stuff=lawn")
    assert sum(map(len, experiment.sources.values())) == 8
    assert {c.name for c in experiment.info.categories} == {c["name"] for c in CATEGORIES}
    for source in experiment.sources.values():
        assert numbers_in(source)


@pytest.mark.parametrize("change", ["none", "added", "removed"])
def test_a_run_of_format_1_keeps_its_held_out_photos(change):
    shutil.copytree(ROOT / "tests/runs/holdout_1/set", "set")
    shutil.copytree(ROOT / "tests/runs/holdout_1/tiny", "runs/tiny")
    if change == "removed":
        for kind in ("images", "masks"):
            Path(f"set/{kind}/0.png").unlink()
    if change == "added":
        for kind, channels in (("images", (3,)), ("masks", ())):
            save(f"set/{kind}/0a.png", np.zeros((40, 40, *channels), np.uint8))

    experiment = Experiment(load_config("runs/tiny/config.textproto"), "train_and_eval", "runs")

    scored = {example.name for example in experiment.sources["eval_dataset_options"]}
    assert scored == {path.name for path in Path("runs/tiny/vis/raw_semantic").iterdir()}
    assert len(scored) == 4


def test_another_dataset_does_not_take_over_a_run_of_format_1():
    shutil.copytree(ROOT / "tests/runs/holdout_1/set", "set")
    shutil.copytree(ROOT / "tests/runs/holdout_1/tiny", "runs/tiny")
    write_photos("other", range(8))
    config = load_config("runs/tiny/config.textproto", reading("train", "other")[1:])
    with pytest.raises(ConfigError, match="other photos"):
        Experiment(config, "train", "runs")
