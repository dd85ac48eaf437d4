import json

import numpy as np
import pytest
import tensorflow as tf
from scipy.optimize import minimize

import deeplab as library
from deeplab.inference.chain import map_present
from deeplab.inference.prediction import Prediction
from deeplab.postprocess.thresholds import Thresholds
from deeplab.types import LabelMaps
from tests.support.cli import journal, reading, tensors, tiny_flags
from tests.support.datasets import CATEGORIES, write_panoptic
from tests.support.models import photo
from tests.support.reference import make_info
from trainer.evaluation.calibration import Candidates, cross_fit, fit

INFO = make_info(2, things=[1])


def image_with(rng, count, weights):
    """Things whose chances follow `weights`, beside as many true ones again that were missed."""
    terms = np.column_stack([rng.normal(0, 2, (count, 2)), np.ones(count)])
    is_right = rng.random(count) < 1 / (1 + np.exp(-terms @ weights))
    true_classes = np.ones(2 * is_right.sum(), int)
    return Candidates(np.ones(count, int), terms, is_right, ~is_right, true_classes)


def test_a_fit_finds_the_chances_and_the_limit_that_is_best():
    image = image_with(np.random.default_rng(0), 20_000, [0.5, 1, -1])
    thresholds = fit([image], INFO)

    signs = np.where(image.is_right, -1, 1)
    likeliest = minimize(lambda w: np.logaddexp(0, signs * (image.evidence @ w)).mean(), [0, 0, 0])
    np.testing.assert_allclose(thresholds.weights[1], likeliest.x, atol=0.01)

    def recognition(limit):
        kept = image.chances(thresholds) >= limit
        return 2 * image.is_right[kept].sum() / (kept.sum() + len(image.true_classes))

    best = max(map(recognition, np.linspace(0, 1, 101)))
    assert recognition(thresholds.least_chance[1]) > best - 0.003
    assert best > recognition(0) + 0.05


def test_a_class_without_evidence_keeps_its_scores():
    thresholds = fit([image_with(np.random.default_rng(0), 100, [0, 0, -3])], INFO)
    assert thresholds.weights[0].tolist() == [1, 0, 0]
    assert thresholds.least_chance[0] == 0.25


@pytest.mark.parametrize("count", [1, 3, 20])
def test_an_images_own_labels_have_no_say_in_its_thresholds(count):
    rng = np.random.default_rng(count)
    images = [image_with(rng, 30, [1, 1, 0]) for _ in range(count)]
    before = cross_fit(images, INFO)
    images[0] = images[0]._replace(is_right=images[0].is_wrong, is_wrong=images[0].is_right)
    after = cross_fit(images, INFO)

    assert before[0].dump(INFO) == after[0].dump(INFO)
    assert (before[-1].dump(INFO) == after[-1].dump(INFO)) == (count == 1)


def test_a_speck_needs_a_higher_score_than_a_large_thing_and_padding_does_not_count():
    instance = np.zeros((40, 80), np.int32)
    instance[:32, :32], instance[:4, 36:], instance[8:12, 36:40] = 1, 2, 3
    category, ones = np.minimum(instance, 1), np.ones(instance.shape, np.float32)
    scores = np.float32([0, 0.6, 0.6, 0.8])[instance]
    maps = map_present(tf.constant, LabelMaps(category, category, instance, ones, scores))
    thresholds = Thresholds(np.float32([[0, 0, 0], [1, 0.25, 0]]), np.float32([0.5, 0.4]))

    kept = map_present(np.asarray, thresholds(maps, tf.constant([40, 40]), INFO))

    odds = np.array([1, 0.6 / 0.4, 0.8 / 0.2 * (16 / 1024) ** 0.25])
    prediction = Prediction(INFO, kept, None)
    assert prediction.instances.tolist() == [0, 1, 3]
    np.testing.assert_allclose(prediction.scores, odds / (1 + odds), atol=1e-5)
    assert (kept.category[:4, 36:] == INFO.ignore_label).all()


def test_stored_thresholds_follow_their_classes_by_name():
    stored = Thresholds(np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([0.25, 0.5])).dump(INFO)
    parsed = Thresholds.parse(stored, INFO.of(INFO.categories[::-1]))
    assert (parsed.weights[0].tolist(), parsed.least_chance.tolist()) == ([4, 5, 6], [0.5, 0.25])


def test_the_best_checkpoint_keeps_its_thresholds_for_predictions(deeplab):
    fits = "evaluator_options.fit_thresholds"
    flags = tiny_flags(f"{fits}=true", method="box_deeplab")
    deeplab("train", *flags).succeeded()
    deeplab("train", *flags, "--mode=eval").succeeded()

    trained, again = journal("eval")
    assert trained == again
    assert "thresholds" not in tensors("runs/tiny/ckpt-4")
    fitted, raw = (library.Predictor.from_run("runs/tiny", o) for o in ([], [f"{fits}=false"]))
    stored = tensors("runs/tiny/best/ckpt-4")["thresholds"].decode()
    assert fitted.model.thresholds.dump(fitted.model.info) == stored
    expected = {}
    for segment in raw(photo((40, 40))).segments:
        *weights, limit = json.loads(stored)[segment.name]
        evidence = [np.log(segment.score / (1 - segment.score)), np.log(segment.area / 1024), 1]
        if (chance := 1 / (1 + np.exp(-np.dot(weights, evidence)))) >= limit:
            expected[segment.box] = pytest.approx(chance, abs=0.005)
            assert expected[segment.box] != segment.score
    assert expected
    assert {s.box: s.score for s in fitted(photo((40, 40))).segments} == expected


@pytest.mark.slow
@pytest.mark.parametrize("categories", [CATEGORIES[:1], CATEGORIES[1:]])
def test_the_default_method_serves_stuff_alone_and_things_alone(deeplab, categories):
    assert len({category["isthing"] for category in categories}) == 1
    for split in ("train", "val"):
        write_panoptic("data", split, categories=categories)
    data = (*reading("train", "data"), *reading("eval", "data"))
    flags = tiny_flags(*data, "evaluator_options.fit_thresholds=true", method="box_deeplab")
    deeplab("train", *flags).succeeded()
    figures = library.evaluate("runs/tiny", output="report")
    assert [figures[f"pq_{kind}"] is None for kind in ("things", "stuff")].count(True) == 1
