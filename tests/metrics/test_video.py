import numpy as np
import pytest

from deeplab.datasets.segmentation import Segmentation
from deeplab.metrics.depth import DepthErrors, DepthQuality
from deeplab.metrics.overlap import Overlap
from deeplab.metrics.tubes import TrackingQuality, VideoPanopticQuality, count_shared
from tests.support.reference import Case, assert_close, case_names, make_info


def shared_pixels(truth, prediction, info, *, crowds=True):
    true, predicted = (
        Segmentation.from_label(np.array(label), info) for label in (truth, prediction)
    )
    overlap = Overlap.between(true._replace(crowd=true.crowd & crowds), predicted)
    return count_shared(overlap, predicted.ids % info.label_divisor)


@pytest.mark.parametrize("name", case_names("metrics", "video_*"))
def test_recorded_video_scores(name):
    case = Case("metrics", name)
    tracking, video = TrackingQuality(case.info), VideoPanopticQuality(case.info)
    depth = DepthQuality()
    for time, sequence in np.ndindex(3, 2):  # Interleaved, as from two devices.
        labels, depths = (
            [case[f"input/{side}_{kind}"][sequence, time] for side in ("gt", "pred")]
            for kind in ("panoptic", "depth")
        )
        tracking.update(sequence, shared_pixels(*labels, case.info))
        # The recorded VPQ takes a crowd for an ordinary segment.
        video.update(sequence, shared_pixels(*labels, case.info, crowds=False))
        depth.update(DepthErrors.between(*depths))

    scores = tracking.result()
    dstq, dq, *errors = depth.result(scores["stq"]).values()
    expected = [case[f"expected/{key}"] for key in ("STQ", "AQ", "IoU", "DSTQ", "DQ")]
    assert_close([*scores.values(), dstq, dq], expected)
    np.testing.assert_allclose(errors, case["expected/depth_silog_sqrel_absrel_inlier"], rtol=1e-5)
    assert_close(video.result()["vpq"], case["expected/vpq_2frames_pq_sq_rq_tp_fn_fp"][0])


def test_a_switch_of_ids_halves_association_and_memory_does_not_grow():
    info = make_info(1, things=[0])
    metric = TrackingQuality(info)
    for track in [1] * 500 + [2] * 500:
        metric.update("a", shared_pixels([[7, 7]], [[track, track]], info))
    assert metric.result() == pytest.approx({"stq": 0.5**0.5, "aq": 0.5, "stq_iou": 1})
    assert len(metric._sequences["a"]) == 2


def test_a_single_frame_is_scored_and_no_depth_is_undefined():
    info = make_info(1, things=[0])
    metric = VideoPanopticQuality(info)
    metric.update("a", shared_pixels([[7, 7, 7, 7]], [[1, 1, 1, info.void_label]], info))
    assert metric.result()["vpq"] == 0.75
    (depth := DepthQuality()).update(DepthErrors.between(np.zeros((2, 2)), np.ones((2, 2))))
    assert set(depth.result(1.0).values()) == {None}
