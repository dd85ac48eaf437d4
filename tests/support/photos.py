"""Folders of masks whose photos each have a number that can be read off their pixels."""

from pathlib import Path

import numpy as np
from PIL import Image

from tests.support.cli import reading, tiny_config
from trainer.jobs.experiment import Experiment

SIZE = (24, 32)


def numbered_photo(number):
    blocks = np.random.default_rng(number).integers(0, 256, (6, 8, 3), np.uint8)
    pixels = blocks.repeat(4, axis=0).repeat(4, axis=1)
    pixels[0, 0] = number % 256, number // 256, 0
    return pixels


def numbers_in(source):
    return [int(example.image[0, 0] @ np.array([1, 256, 0])) for example in source]


def save(path, pixels, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def add_photo(root, number, name=None, mask=None):
    if mask is None:
        mask = np.zeros(SIZE, np.uint8)
        mask[4:12, 4:12] = 1
    save(f"{root}/images/{number if name is None else name}.png", numbered_photo(number))
    save(f"{root}/masks/{number if name is None else name}.png", mask)
    Path(root, "classes.txt").write_text("floor\nspill\n")


def write_photos(root, numbers):
    for number in numbers:
        add_photo(root, number)


def held_out(root="set", share=0.3):
    """Overrides for the tiny config."""
    return [
        item
        for split in ("train", "eval")
        for item in (*reading(split, root), f"{split}_dataset_options.holdout={{share: {share}}}")
    ]


def divided(train="train", val="val"):
    return [*reading("train", train), *reading("eval", val)]


def prepare(*overrides, mode="train_and_eval"):
    return Experiment(tiny_config(*overrides, method="deeplab_v3"), mode, "runs")


def as_if_trained(experiment):
    """Leaves what choosing the next job's examples goes by, with no model."""
    experiment.splits.record.write(experiment.folder.training_record_path)
    experiment.folder.describe(experiment.config, None)
    Path(experiment.folder.path, "ckpt-1.index").touch()
    return experiment


def sides_of(experiment):
    return [set(numbers_in(source)) for source in experiment.sources.values()]
