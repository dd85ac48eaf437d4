import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from deeplab.datasets.source import Example, Source
from deeplab.errors import DataError
from deeplab.pipeline.augment import Augmentation
from deeplab.pipeline.batches import data_errors, evaluation_batches, training_batches
from tests.support.reference import make_info


class Numbered(Source):
    """Example n is labelled n + 1 throughout, and is n + 3 pixels high."""

    info = make_info(1, things=[0])

    def __init__(self, broken=None):
        self.broken = broken

    def __len__(self):
        return 7

    def place(self, index):
        return str(index)

    def identify(self, index):
        raise NotImplementedError

    def __getitem__(self, index):
        if index == self.broken:
            raise DataError('"façade" 3.png is\nbroken.')
        image = np.random.default_rng(index).integers(0, 256, (index + 3, 6, 3), np.uint8)
        return Example(f"{index}.png", image, np.full(image.shape[:2], index + 1, np.int32))


def take(steps, source=None, **options):
    batches = training_batches(source or Numbered(), Augmentation((3, 3)), batch_size=4, **options)
    return list(batches.take(steps).as_numpy_iterator())


def test_every_epoch_holds_each_example_once_in_a_new_order():
    epochs = np.concatenate([batch.label[:, 0, 0] for batch in take(7)]).reshape(4, 7)
    assert (np.sort(epochs) == np.arange(1, 8)).all()
    assert len({tuple(epoch) for epoch in epochs}) == 4


def test_the_stream_depends_on_the_seed_and_continues_from_any_step():
    whole = take(6, seed=1)
    np.testing.assert_equal(take(2, seed=1, first_step=4), whole[4:])
    assert not np.array_equal(take(1, seed=2)[0].image, whole[0].image)


def test_workers_together_read_the_stream_of_one():
    shares = [take(3, context=tf.distribute.InputContext(2, worker, 2)) for worker in range(2)]
    for whole, first, second in zip(take(3), *shares, strict=True):
        np.testing.assert_array_equal(np.concatenate([first.image, second.image]), whole.image)


def test_evaluation_keeps_the_order_the_sizes_and_the_last_short_batch():
    batches = list(evaluation_batches(Numbered(), batch_size=3).as_numpy_iterator())
    assert [batch.example.tolist() for batch in batches] == [[0, 1, 2], [3, 4, 5], [6]]
    assert batches[1].size.tolist() == [[6, 6], [7, 6], [8, 6]]
    np.testing.assert_array_equal(batches[1].image[0, :6], Numbered()[3].image)


def test_a_fault_in_a_source_arrives_word_for_word():
    with pytest.raises(DataError) as caught, data_errors():
        take(2, Numbered(broken=3))
    assert str(caught.value) == '"façade" 3.png is\nbroken.'


def test_a_program_ends_while_its_pipeline_is_still_reading():
    script = """import time
from deeplab.pipeline.augment import Augmentation
from deeplab.pipeline.batches import training_batches
from deeplab.datasets.scenes import SceneSource

class Slow(SceneSource):
    def clip(self, index):
        time.sleep(0.5)
        return self[index][1:]

source = Slow(count=4, size=40, seed=0)
batches = iter(training_batches(source, Augmentation((33, 33)), batch_size=2))
next(batches)"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, timeout=300)
