import collections

import numpy as np
import pytest
import tensorflow as tf

from deeplab.pipeline.copy_paste import PADDING, CopyPaste
from tests.support.cli import tiny_config
from tests.support.reference import make_info
from trainer.runner_utils import create_dataset

INFO = make_info(2, things=[1], ignore_label=5, label_divisor=10)
DONOR = [11, 11, 17, 10, 0, 50, PADDING]  # Two things, a crowd, stuff, void and padding.


def paste(base, seed=0, **policies):
    crops = [(tf.fill([1, 7, 3], n), tf.constant([row])) for n, row in enumerate((base, DONOR))]
    image, label = CopyPaste(1.0, **policies)(*crops, INFO, tf.constant([seed, 0]))
    return image.numpy()[0, :, 0].tolist(), label.numpy()[0].tolist()


@pytest.mark.parametrize(
    ("policies", "pasted", "labels"),
    [
        (("all", "none", "none"), [1, 1, 1, 1, 0, 0, 0], [13, 13, 14, 10, 12, 12, 11]),
        (("none", "all", "all"), [0, 0, 0, 0, 1, 1, 0], [12, 12, 12, 12, 0, 50, 11]),
    ],
)
def test_pixels_and_labels_move_together_and_instances_stay_distinct(policies, pasted, labels):
    things, stuff, void = policies
    assert paste([12] * 6 + [11], things=things, stuff=stuff, void=void) == (pasted, labels)


def test_an_instance_for_which_no_number_is_left_is_not_pasted():
    assert paste([18] * 7, things="all", stuff="none")[1] == [19, 19, 18, 10, 18, 18, 18]


def test_every_number_of_random_segments_is_equally_likely():
    counts = collections.Counter(sum(paste([0] * 7, seed)[0][1:]) for seed in range(250))
    assert counts.keys() == {0, 1, 2, 3, 4}
    assert all(30 <= count <= 70 for count in counts.values())


def test_the_pipeline_pastes_over_the_same_crops():
    option = "train_dataset_options.augmentations.panoptic_copy_paste"
    policy = f"{option}={{panoptic_copy_paste_scale: 0.7 panoptic_copy_paste_thing_option: 'all'}}"
    plain, pasted = (
        next(iter(create_dataset(tiny_config(*overrides).train_dataset_options, True)))
        for overrides in ([], [policy])
    )
    untouched = (plain.image == pasted.image).numpy().all(axis=-1)
    assert 0.2 < untouched.mean() < 1
    assert np.mean(plain.label.numpy()[untouched] == pasted.label.numpy()[untouched]) > 0.999
    assert pasted.label.numpy().min() >= 0
