import numpy as np
import pytest
import tensorflow as tf

from deeplab.losses.boxes import box_losses
from deeplab.ops.randomness import seeded
from deeplab.ops.resize import Grid
from deeplab.pipeline.targets import Instances, box_targets
from deeplab.types import DenseOutputs
from tests.support.reference import make_info

INFO, GRID = make_info(3, things=[1, 2]), Grid(32, align_corners=False)


def losses(label, logits, box_map, quality):
    targets = box_targets(Instances(tf.constant(label[None], tf.int32), INFO))
    maps = (tf.constant(values[None], tf.float32) for values in (logits, box_map, quality))
    outputs = DenseOutputs(next(maps), box_map=next(maps), box_quality=next(maps))
    with seeded(tf.constant([0, 0])):
        return {name: float(loss[0]) for name, loss in box_losses(targets, outputs, GRID).items()}


def test_boxes_of_twice_the_width_cost_what_arithmetic_says():
    label = np.zeros((64, 64))
    label[16:48, 8:24] = 1001  # Its centre is at (31.5, 15.5).
    y, x = np.mgrid[:16, :16] * 4 + 1.5  # The pixels of a map at stride 4.
    sides = np.log([32, 32]) * np.ones((16, 16, 2))
    box_map = np.dstack([(31.5 - y) / 32, (15.5 - x) / 32, sides])

    found = losses(label, np.zeros((16, 16, 3)), box_map, np.zeros((16, 16)))

    offsets = np.mean(abs(15.5 - np.arange(8, 24))) * (1 / 16 - 1 / 32)
    assert found["box_loss"] == pytest.approx(1 - 0.5 + (np.log(2) + offsets) / 2, abs=0.015)
    assert found["semantic_loss"] == pytest.approx(np.log(3), abs=1e-3)
    areas = np.array([256 - 32, 32])  # Of the pixels that are looked at.
    dice = 2 * areas / 3 / (256 / 3 + areas + 1)
    assert found["dice_loss"] == pytest.approx(1 - dice.mean(), abs=1e-4)


@pytest.mark.parametrize(
    ("label", "taught"),
    [
        (INFO.void_label, {"quality_loss"}),  # No object is to be found there.
        (1000, {"semantic_loss", "dice_loss"}),  # A crowd.
        (0, {"semantic_loss", "dice_loss", "quality_loss"}),
    ],
)
def test_an_image_without_objects_teaches_only_what_it_can(label, taught):
    noise = np.random.default_rng(0).normal(size=(8, 8, 8))
    found = losses(np.full((32, 32), label), noise[..., :3], noise[..., 3:7], noise[..., 7])
    assert np.isfinite(list(found.values())).all()
    assert {name for name, loss in found.items() if loss} == taught
