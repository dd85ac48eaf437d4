import numpy as np
import tensorflow as tf

from deeplab.datasets.segmentation import Segmentation
from deeplab.methods.motion_deeplab import CenterTracker
from deeplab.postprocess.iou_tracker import IouState, IouTracker
from deeplab.types import DenseOutputs
from tests.support.reference import Case, assert_close, make_info
from tests.support.video import as_maps, stitch_labels


def test_recorded_center_tracking():
    case, tracker = Case("postprocess", "motion_tracking"), CenterTracker(sigma=8)
    state = tracker.start((49, 65))
    for time in range(4):
        given, expected = case.under(f"input/{time}/"), case.under(f"expected/{time}/")
        image = tf.fill([49, 65, 3], time + 1.0)
        outputs = DenseOutputs(None, frame_offset_map=given["frame_offset_map"][0])

        maps, state = tracker.track(image, outputs, as_maps(given["panoptic"][0]), state)

        np.testing.assert_array_equal(maps.category * 1000 + maps.instance, expected["panoptic"][0])
        centers, classes, numbers, reach, ages, next_number = state.tracks
        table = np.column_stack([centers[:, ::-1], classes * 1000 + numbers, reach, ages])
        np.testing.assert_array_equal(table, expected["tracks"])
        assert next_number == expected["next_id"]
        assert_close(tracker.network_input(0 * image, state)[..., 6], expected["heatmap"][0])


def test_a_centre_track_is_forgotten_after_six_frames_without_it():
    tracker, outputs = CenterTracker(1), DenseOutputs(None, frame_offset_map=tf.zeros([3, 3, 2]))
    for absence, expected in ((5, 1), (6, 2)):
        state = tracker.start((3, 3))
        for value in (1, *[0] * absence, 1):
            frame = as_maps(np.full((3, 3), value, np.int32))
            maps, state = tracker.track(tf.ones([3, 3, 3]), outputs, frame, state)
        assert maps.instance[0, 0] == expected


def test_recorded_stitching():
    case = Case("postprocess", "vip_stitch")
    stitched = stitch_labels(case["input/concat_panoptic"][0], case["input/next_panoptic"][0])
    np.testing.assert_array_equal(stitched, case["expected/panoptic"][0])


def follow(tracker, *frames):
    """Each frame is a row of labels. Returns each pixel's track."""
    info, state, rows = make_info(3, things=[0, 1]), IouState(), []
    for frame in frames:
        segments = Segmentation.from_label(np.array([frame]), info)
        tracks, state = tracker(segments, info.is_thing[segments.classes], state)
        rows.append(segments.paint(tracks, void=0)[0].tolist())
    return rows


def test_the_iou_tracker_goes_by_overlap_and_class():
    s = 2000
    assert follow(
        IouTracker(),
        [1, 1, 1, 2, 2, 2, s, s],
        [s, 2, 2, 2, 1, 1, 1, s],  # Both move by one, and swap their numbers.
        [s, 1001, 1001, 1001, s, s, 1, 1],  # One changes class, and one overlaps by a quarter.
    ) == [[1, 1, 1, 2, 2, 2, 0, 0], [0, 1, 1, 1, 2, 2, 2, 0], [0, 4, 4, 4, 0, 0, 3, 3]]


def test_the_iou_tracker_waits_as_long_as_its_patience():
    for absence, expected in ((2, 1), (3, 2)):
        assert follow(IouTracker(patience=2), [1], *[[2000]] * absence, [1])[-1] == [expected]
