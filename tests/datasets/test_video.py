from pathlib import Path

import numpy as np
import pytest

from deeplab.datasets.source import sequences_of
from deeplab.datasets.splits import open_source
from deeplab.errors import DataError
from deeplab.protos.dataset_pb2 import DatasetOptions
from tests.support.cli import reading, tiny_flags
from tests.support.datasets import write_panoptic
from tests.support.reference import RECORDED, Case
from tests.support.video import frame_of, write_video_set

DATASETS = {
    "kitti": "kitti_step",
    "mot": "motchallenge_step",
    "cityscapes": "cityscapes_dvps",
    "semkitti": "semkitti_dvps",
    "semkitti_rgb": "semkitti_dvps",
}


def open_clips(path, **options):
    return open_source(DatasetOptions(file_pattern=[str(path)], **options), training=True)


@pytest.mark.parametrize("name", ["two_frame", "next_frame_depth"])
def test_recorded_shards(name):
    case = Case("tfrecord", f"{name}_decoded")
    flags = {key: case.params[key] for key in ("dataset", "use_two_frames", "use_next_frame")}
    path = RECORDED / f"tfrecord/{name}-00000-of-00001.tfrecord"
    source = open_clips(path, **flags, use_depth=case.params["is_depth_dataset"])
    other = "prev" if name == "two_frame" else "next"
    for number in range(4):
        expected, clip = case.under(f"{number}/"), source.clip(number)
        keys = ("image", "label", f"{other}_image", f"{other}_label", "depth")
        for found, key in zip(clip, [key for key in keys if key in expected], strict=True):
            np.testing.assert_array_equal(np.atleast_3d(found), np.atleast_3d(expected[key]))
        assert source.frame(number).sequence == expected["sequence"]


@pytest.mark.parametrize("layout", DATASETS)
def test_folders_and_their_records_keep_tracks_neighbours_and_depth(deeplab, layout):
    thing, has_depth = write_video_set("data", layout), "dvps" in DATASETS[layout]
    deeplab("convert", "--input=data", "--format=tfrecord", "--output=records").succeeded()
    for path in ("data", "records"):
        ahead = open_clips(path, use_next_frame=True, use_depth=has_depth)
        behind, info = open_clips(path, use_two_frames=True), ahead.info
        assert info.name == DATASETS[layout]
        assert sequences_of(ahead) == [[0, 1, 2], [3]]
        for source, neighbours in ((ahead, [1, 2, 2, 0]), (behind, [0, 0, 1, 0])):
            for index, times in enumerate(zip([0, 1, 2, 0], neighbours, strict=True)):
                label = np.dstack(source.clip(index)[1:4:2])
                for layer, time in enumerate(times):
                    tracks = frame_of(time, thing=thing, stuff=0)[2]
                    np.testing.assert_array_equal(label[..., layer] % info.label_divisor, tracks)
                assert label[10, 30, 0] == thing * info.label_divisor + 7
                assert label[0, 0, 0] == info.void_label
        if has_depth:
            np.testing.assert_array_equal(ahead.clip(1)[4], frame_of(1, thing=0, stuff=0)[3])


def test_a_gap_and_a_missing_depth_file_are_named(deeplab):
    write_video_set("data", "semkitti", lengths=(5,))
    for path in (*Path("data").rglob("*_000002_*"), *Path("data").rglob("*_000004_depth*")):
        path.unlink()
    flags = tiny_flags(*reading("train", "data"), "eval_dataset_options=", method="vip_deeplab")
    phrases = ("Sequence 000000: frame 2 is missing", "000000_000004_leftImg8bit.png has no depth")
    deeplab("check", *flags).refused(*phrases, "has 2 problems")
    deeplab("train", *flags, "--mode=train").refused(*phrases)
    deeplab("init", "--train=data", "--val=data", "--recipe=vip_deeplab", "--output=a").refused(
        *phrases
    )


def test_data_that_a_video_model_cannot_use_is_refused(tmp_path):
    with pytest.raises(DataError, match="not a frame of a video"):
        open_clips(write_panoptic(tmp_path / "stills"), use_two_frames=True)
    write_video_set(tmp_path / "kitti", "kitti")
    with pytest.raises(DataError, match="has no depth"):
        open_clips(tmp_path / "kitti", use_next_frame=True, use_depth=True)
    with pytest.raises(DataError, match=r"track 300.*panoptic_label_divisor"):
        open_clips(tmp_path / "kitti", panoptic_label_divisor=256)[0]


def test_video_is_held_out_by_sequence_or_from_the_end():
    def held_out(frames):
        scenes = {"count": 20, "size": 9, "frames": frames}
        return open_source(DatasetOptions(generated_scenes=scenes, holdout={}), training=False)

    assert {len(indices) for indices in sequences_of(held_out(4))} == {4}
    assert [held_out(20).frame(n).number for n in range(3)] == [17, 18, 19]
