import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from deeplab.ops.randomness import seeded, uniform

SEED = tf.constant([3, 4])


def draw(shape, first_example=0, salt=0):
    with seeded(SEED, first_example):
        return uniform(shape, salt)


@given(st.lists(st.integers(1, 7), max_size=3), st.integers(1, 5))
def test_an_examples_numbers_do_not_depend_on_how_the_batch_is_divided(shape, split):
    parts = [draw([split, *shape]), draw([6 - split, *shape], first_example=split)]
    np.testing.assert_array_equal(np.concatenate(parts), draw([6, *shape]))


def test_the_same_holds_under_xla():
    compiled = tf.function(lambda first: draw([2, 5], first), jit_compile=True, autograph=False)
    np.testing.assert_array_equal(compiled(tf.constant(1))[0], compiled(tf.constant(0))[1])


def test_numbers_are_uniform_and_independent():
    rows = np.concatenate([draw([2, 10_001], salt=salt) for salt in (-1, 0, 1)])
    np.testing.assert_allclose(np.quantile(rows, [0, 0.25, 1]), [0, 0.25, 1], atol=0.01)
    np.testing.assert_allclose(np.corrcoef(rows), np.eye(6), atol=0.04)
