import numpy as np
import pytest

from deeplab.datasets.segmentation import Segmentation
from deeplab.metrics.diagnosis import Diagnosis, ScoredImage
from deeplab.metrics.overlap import Overlap
from tests.support.reference import make_info

INFO = make_info(3, things=[1, 2])


def image(truth, prediction, score=0.85):
    """A letter is an object of class 1, a capital one of class 2, a dot stuff and a dash void."""

    def segments(text):
        codes = {".": 0, "-": INFO.void_label}
        label = [codes.get(c, 1000 * (1 + c.isupper()) + ord(c)) for c in text + "." * 30]
        return Segmentation.from_label(np.array([label]), INFO)

    overlap = Overlap.between(segments(truth), segments(prediction))
    return ScoredImage(0, "", overlap, np.full(len(overlap.prediction.ids), score))


@pytest.mark.parametrize(
    ("truth", "prediction", "outcomes", "suspects"),
    [
        ("aaaa..", "aaa...", {"found": 1}, []),
        ("aaaa..", "AAAA..", {"wrong class": 1}, [1]),
        ("aabb..", "aaaa..", {"merged": 2}, []),
        ("aaaa..", "aabb..", {"split": 1}, []),
        ("aaaa..", "..aaaa", {"poor outline": 1}, []),
        ("aa....", "....aa", {"missed": 1, "invented": 1}, [None]),
        ("--....", "aa....", {}, []),
    ],
)
def test_each_error_has_its_kind(truth, prediction, outcomes, suspects):
    diagnosis = Diagnosis([image(truth, prediction)], INFO)
    things = {o.value: n for (number, o), n in diagnosis.outcomes.items() if number and n}
    assert things == outcomes
    assert [suspect.true_class for suspect in diagnosis.suspects] == suspects


def test_confusion_sizes_and_reliability_count_segments():
    diagnosis = Diagnosis([image("aa.bb.cc...", "aa.BB....dd"), image("a", "a", 0.15)], INFO)
    assert diagnosis.confusion.tolist() == [[2, 0, 0, 0], [0, 2, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]]
    assert [diagnosis.sizes[1, "small", v] for v in ("found", "missed", "invented")] == [2, 2, 1]
    np.testing.assert_allclose(diagnosis.reliability(), [(0.15, 1, 2), (0.85, 0.5, 4)])


def test_the_interval_is_that_of_a_proportion():
    """Stuff is always right, and the thing's PQ is the share of images in which it is found."""
    right = image("a.", "a.")
    wrong = image("aa-", "a--")  # An IoU of a half: one missed, one invented.
    low, high = Diagnosis([right, wrong] * 200, INFO).interval()
    spread = 1.96 * np.sqrt(0.25 / 400) / 2
    assert (low, high) == pytest.approx((0.75 - spread, 0.75 + spread), abs=0.004)
