import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from deeplab.datasets.segmentation import Segmentation
from deeplab.inference.prediction import Prediction
from deeplab.metrics.average_precision import AveragePrecision
from deeplab.metrics.mean_iou import MeanIoU, count_confusion
from deeplab.metrics.overlap import Overlap
from deeplab.metrics.panoptic_quality import PanopticQuality
from deeplab.types import LabelMaps
from tests.support.plain_pq import plain_pq
from tests.support.reference import Case, assert_close, case_names, make_info

CASES = case_names("metrics", "image_*")


def recorded_pairs(case, class_scores):
    info, inputs = case.info, case.under("input/")
    for n, truth in enumerate(inputs["gt_panoptic"]):
        category, instance = np.divmod(inputs["pred_panoptic"][n], info.label_divisor)
        maps = LabelMaps(
            category, category, instance, class_scores[n], inputs["instance_scores"][n]
        )
        yield Segmentation.from_label(truth, info), Prediction(info, maps, np.zeros(0))


def as_rows(segmentation):
    rows = zip(segmentation.ids, segmentation.classes, segmentation.crowd, strict=True)
    pixels = segmentation.paint(segmentation.ids + 1, void=0)
    return pixels, [{"id": n + 1, "category_id": c, "iscrowd": crowd} for n, c, crowd in rows]


@pytest.mark.parametrize("name", CASES)
def test_recorded_pq_differs_only_by_the_crowd_rule(name):
    case = Case("metrics", name)
    as_recorded, official, images = PanopticQuality(case.info), PanopticQuality(case.info), []
    for truth, prediction in recorded_pairs(case, case["input/semantic_scores"]):
        # DeepLab2 scores a crowd as if it were one more instance.
        no_crowds = truth._replace(crowd=np.zeros_like(truth.crowd))
        as_recorded.update(Overlap.between(no_crowds, prediction.segmentation))
        official.update(Overlap.between(truth, prediction.segmentation))
        images.append((*as_rows(truth), *as_rows(prediction.segmentation)))

    np.testing.assert_array_equal(as_recorded.true_positives, case["expected/class_tp"])
    np.testing.assert_array_equal(as_recorded.false_positives, case["expected/class_fp"])
    np.testing.assert_array_equal(as_recorded.false_negatives, case["expected/class_fn"])
    assert_close(as_recorded.iou_sum, case["expected/class_iou_sum"])
    assert_close(as_recorded.groups()["all"][:3], case["expected/pq_sq_rq_tp_fn_fp"][:3])
    expected = plain_pq(images, set(case.info.thing_classes))["pq"]
    assert official.result()["pq"] == pytest.approx(expected, abs=1e-9)
    assert expected != pytest.approx(as_recorded.result()["pq"], abs=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_recorded_confusion_and_miou(name):
    case = Case("metrics", name)
    metric = MeanIoU(case.info)
    for truth, prediction in zip(
        case["input/gt_panoptic"], case["input/pred_semantic"], strict=True
    ):
        metric.update(count_confusion(truth // case.info.label_divisor, prediction))
    np.testing.assert_array_equal(metric.confusion, case["expected/confusion_matrix"])
    # Where void has a channel and is predicted, DeepLab2 averages it in as a class of IoU 0.
    classes = len(case.info.thing_classes + case.info.stuff_classes)
    expected = float(case["expected/miou"]) * case.info.num_classes / classes
    assert metric.result()["miou"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("scores", ["probs", "scores"])
def test_recorded_mask_ap(name, scores):
    case = Case("metrics", name)
    class_scores = case["input/semantic_scores"]
    if scores == "probs":
        classes = case["input/pred_panoptic"][..., None] // case.info.label_divisor
        classes = np.minimum(classes, case.info.num_classes - 1)
        class_scores = np.take_along_axis(case["input/semantic_probs"], classes, axis=-1)[..., 0]
    metric = AveragePrecision(case.info)
    for number, (truth, prediction) in enumerate(recorded_pairs(case, class_scores)):
        metric.update(Overlap.between(truth, prediction.segmentation), prediction.scores, number)
    figures = [-1 if value is None else value for value in metric.result().values()]
    assert_close(figures, case[f"expected/ap_from_{scores}"])


@given(st.integers(0, 10**6))
def test_pq_matches_a_plain_implementation(seed):
    rng, info = np.random.default_rng(seed), make_info(3, things=[0, 2])
    metric, images = PanopticQuality(info), []
    for _ in range(3):
        true = rng.integers(0, 8, (3, 4)).repeat(2, axis=0).repeat(2, axis=1)
        guess = np.where(rng.random(true.shape) < 0.3, rng.integers(0, 9, true.shape), true)
        classes = rng.integers(0, 3, 9)
        pair = []
        for pixels, crowd_share in ((true, 0.4), (guess, 0)):
            ids = rng.permutation(np.setdiff1d(pixels, [rng.integers(8)]))
            pair.append(Segmentation(pixels, ids, classes[ids], rng.random(len(ids)) < crowd_share))
        metric.update(Overlap.between(*pair))
        images.append((*as_rows(pair[0]), *as_rows(pair[1])))
    for key, expected in plain_pq(images, {0, 2}).items():
        assert metric.result()[key] == pytest.approx(expected, abs=1e-9)


def as_coco(segmentations, scores):
    rows = []
    for image, (one, confidence) in enumerate(zip(segmentations, scores, strict=True)):
        for n, number, crowd in zip(one.ids, one.classes, one.crowd, strict=True):
            mask = rle.encode(np.asfortranarray(one.pixels == n, np.uint8))
            row = {"segmentation": mask, "area": rle.area(mask), "score": confidence[n]}
            key = {"id": len(rows) + 1, "image_id": image, "category_id": number}
            rows.append({**row, **key, "iscrowd": int(crowd)})
    coco = COCO()
    images = [{"id": n, "height": 0, "width": 0} for n in range(len(scores))]
    coco.dataset = {"annotations": rows, "images": images, "categories": [{"id": 0}, {"id": 2}]}
    coco.createIndex()
    return coco


@given(st.integers(0, 10**6), st.sampled_from([(3, 9, 48), (4, 12, 16), (24, 400, 4)]))
def test_ap_equals_pycocotools(seed, layout):
    """Coarse cells make for ties: in score, at an IoU of a half, and at the limits of size."""
    rng, (side, count, cell) = np.random.default_rng(seed), layout
    classes, scores = rng.choice(3, count, p=[0.6, 0.1, 0.3]), rng.integers(0, 4, (3, count)) / 4
    truths, guesses = [], []
    for _ in scores:
        true = rng.integers(0, count, (side, side))
        guess = np.where(rng.random(true.shape) < 0.3, rng.integers(0, count, true.shape), true)
        for cells, crowd_share, kept in ((true, 0.2, truths), (guess, 0, guesses)):
            ids, pixels = (
                rng.permutation(np.unique(cells)),
                np.kron(cells, np.ones((cell, cell), int)),
            )
            kept.append(Segmentation(pixels, ids, classes[ids], rng.random(len(ids)) < crowd_share))
    metric = AveragePrecision(make_info(3, things=[0, 2]))
    for n in (2, 0, 1):
        metric.update(Overlap.between(truths[n], guesses[n]), scores[n][guesses[n].ids], n)

    peer = COCOeval(as_coco(truths, scores), as_coco(guesses, scores), "segm")
    peer.evaluate()
    peer.accumulate()
    peer.summarize()
    figures = [-1 if value is None else value for value in metric.result().values()]
    assert figures == pytest.approx(peer.stats, abs=1e-9)


def test_figures_without_any_class_to_score_are_undefined():
    info = make_info(2, things=[0])
    void = Segmentation.from_label(np.full((2, 2), info.void_label), info)
    quality, precision = PanopticQuality(info), AveragePrecision(info)
    quality.update(Overlap.between(void, void))
    precision.update(Overlap.between(void, void), np.zeros(0), image=0)
    assert {*quality.result().values(), *precision.result().values()} == {None}
    assert MeanIoU(info).result() == {"miou": None}


def test_ap_is_zero_when_nothing_is_detected():
    info = make_info(2, things=[0])
    truth, nothing = (Segmentation.from_label(np.full((2, 2), n), info) for n in (1, 1000))
    metric = AveragePrecision(info)
    metric.update(Overlap.between(truth, nothing), np.ones(1), image=0)
    assert metric.result()["ap"] == 0
