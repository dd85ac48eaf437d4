import collections

import numpy as np
import pytest
import tensorflow as tf

from deeplab.pipeline.echo import Echo
from deeplab.types import Batch
from tests.support.cli import tiny_config
from trainer.runner_utils import create_dataset


def test_a_round_deals_each_of_its_crops_equally_often_in_new_orders():
    echo = Echo(steps=5, times=3, batch_size=2, cache_bytes=0)
    numbers = [int(echo.crop_number(tf.constant(n, tf.int64), seed=4)) for n in range(60)]
    for round_, deals in enumerate(np.reshape(numbers, [2, 3, 10]).tolist()):
        own = list(range(10 * round_, 10 * round_ + 10))
        assert deals[0] == own
        assert all(sorted(deal) == own for deal in deals)
        assert len(set(map(tuple, deals))) == 3


@pytest.mark.parametrize(
    ("room", "times_made"), [(4, [1, 1, 1, 1]), (3, [1, 1, 1, 2]), (0, [2] * 4)]
)
def test_the_cache_keeps_to_its_bytes_and_forgets_the_last_round(room, times_made):
    made = collections.Counter()

    def count(number):
        made[int(number)] += 1
        return number

    def make(number):
        number = tf.ensure_shape(tf.numpy_function(count, [number], tf.int64), [])
        return Batch(tf.fill([6], tf.cast(number, tf.uint8)), tf.cast(number, tf.int32))

    crop = Echo(steps=2, times=2, batch_size=2, cache_bytes=10 * room + 9).cached(make)
    numbers = [0, 1, 2, 3, 2, 3, 0, 1, 4, 5, 6, 7, 4, 7, 6, 5]

    assert [int(crop(tf.constant(n, tf.int64)).label) for n in numbers] == numbers
    assert [made[n] for n in range(8)] == times_made * 2


def test_an_echoed_stream_is_the_plain_one_repeated_and_resumes_anywhere():
    def labels(*overrides, first_step=0):
        options = tiny_config(*overrides).train_dataset_options
        batches = create_dataset(options, True, first_step=first_step).take(8 - first_step)
        return [label.tobytes() for batch in batches for label in batch.label.numpy()]

    echo = "train_dataset_options.echo={steps: 2 times: 3}"
    plain, echoed = labels(), labels(echo)

    assert sorted(echoed[:12]) == sorted(plain[:4] * 3)
    assert echoed[12:] == plain[4:8]
    assert labels(echo, first_step=3) == echoed[6:]
