import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from deeplab.ops.regions import connected_regions
from deeplab.postprocess.boxes import BoxGrouping
from deeplab.postprocess.voting import Voting
from deeplab.types import DenseOutputs
from tests.support.reference import make_info

INFO = make_info(3, things=[1, 2])
regions_of = tf.function(connected_regions, autograph=False)


@given(st.integers(0, 10**6), st.floats(0.05, 0.95))
def test_regions_are_scipys(seed, density):
    rng = np.random.default_rng(seed)
    values = (rng.random((23, 31)) < density) * rng.choice([1, 2], (23, 31), p=[0.9, 0.1])
    expected = np.zeros_like(values)
    for value in range(3):
        labels, count = ndimage.label(values == value)
        for number in range(1, count + 1):
            expected[labels == number] = np.flatnonzero(labels == number)[0]
    np.testing.assert_array_equal(regions_of(values.astype(np.int32)), expected)


def grouped(picture, quality, max_objects=9):
    """Each letter is 4 x 4 pixels of an object that gives its true box. Capitals are of class 2."""
    letters = np.array([list(row) for row in picture.split()]).repeat(4, 0).repeat(4, 1)
    box_map = np.zeros((*letters.shape, 4), np.float32)
    for name in set(picture.lower()) - set(". "):
        y, x = np.nonzero(np.char.lower(letters) == name)
        height, width = np.ptp(y) + 1, np.ptp(x) + 1
        box_map[y, x, 0] = ((y.min() + y.max()) / 2 - y) / height
        box_map[y, x, 1] = ((x.min() + x.max()) / 2 - x) / width
        box_map[y, x, 2:] = np.log([height, width])
    classes = (letters != ".") * (1 + np.char.isupper(letters))
    outputs = DenseOutputs(
        tf.one_hot(classes, 3) * 9,
        box_map=tf.constant(box_map),
        box_quality=tf.fill(letters.shape, float(np.log(quality / (1 - quality)))),
    )
    maps = BoxGrouping(Voting(INFO), 0.6, max_objects)(outputs)
    names = {0: ".", 1001: "a", 1002: "b", 1003: "c", 2001: "A", 255_000: "?"}
    labels = (maps.category * 1000 + maps.instance).numpy()[::4, ::4]
    return " ".join("".join(names[label] for label in row) for row in labels)


@pytest.mark.parametrize(
    ("truth", "if_sure", "if_unsure"),
    [
        ("aabb. aabb. ...bb", "aabb. aabb. ...bb", "aaaa. aaaa. ...aa"),  # They touch.
        ("aa.a. aa.a. ....b", "aa.a. aa.a. ....b", "aa.b. aa.b. ....c"),  # One is in two pieces.
        (
            "aaA.. aaa.. .....",
            "aaa.. aaa.. .....",
            "aaA.. aaa.. .....",
        ),  # A patch of another class.
        ("..... .....", "..... .....", "..... ....."),
    ],
)
def test_only_confident_boxes_split_and_join_regions(truth, if_sure, if_unsure):
    assert grouped(truth, quality=0.9) == if_sure
    assert grouped(truth, quality=0.5) == if_unsure


@pytest.mark.parametrize("quality", [0.5, 0.9])
def test_objects_past_the_limit_are_void(quality):
    assert grouped("a.b.c", quality, max_objects=2) == "a.b.?"
