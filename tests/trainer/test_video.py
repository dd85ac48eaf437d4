"""Video models, from a dataset to tracks."""

import json
from pathlib import Path

import av
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import deeplab as library
from deeplab.datasets.builtin import builtin_dataset
from deeplab.datasets.scenes import SceneSource
from deeplab.errors import DataError
from deeplab.io.video import VideoFile
from deeplab.weights.checkpoint import checkpoint_of
from tests.support.cli import VIDEO_METHODS, journal, reading, snapshot, tiny_flags
from tests.support.models import config_of, lively_predictor, tiny_model
from tests.support.processes import cluster
from tests.support.reference import ROOT
from tests.support.video import write_video_set
from trainer.jobs import restore

TRAINED = ROOT / "tests/runs/format_1"  # A single-image model that finds balls.
FRAMES = [example.image for example in SceneSource(count=12, size=41, seed=1, frames=12)]


def write_movie(path, frames, rotation=0):
    with av.open(str(path), "w") as video:
        stream = video.add_stream("png", 12, width=frames[0].shape[1], height=frames[0].shape[0])
        stream.pix_fmt = "rgb24"
        stream.set_display_rotation(rotation)
        for frame in (*(av.VideoFrame.from_ndarray(pixels, "rgb24") for pixels in frames), None):
            video.mux(stream.encode(frame))


def initialize(model):
    return restore.initialize(model, config_of(model), print)


def tracks_in(path):
    _, high, low = np.moveaxis(np.asarray(Image.open(path)).astype(int), -1, 0)
    return 256 * high + low


@pytest.mark.parametrize("method", [*VIDEO_METHODS, "panoptic_deeplab"])
def test_a_repeated_frame_keeps_its_ids_and_a_new_sequence_starts_afresh(method):
    predictor = lively_predictor(method=method)
    frames = [FRAMES[0], FRAMES[5], FRAMES[5], FRAMES[5]]

    maps = [p.segmentation.paint(p.tracks, void=0) for p in predictor.track(frames)]
    (alone,) = predictor.track(frames[:1])

    assert len(np.unique(maps[3])) > 2
    np.testing.assert_array_equal(maps[3], maps[2])
    np.testing.assert_array_equal(alone.segmentation.paint(alone.tracks, void=0), maps[0])


def test_predict_tracks_videos_and_folders_of_frames_alike(deeplab):
    Path("frames").mkdir()
    for number, pixels in enumerate(FRAMES, start=1):
        Image.fromarray(pixels).save(f"frames/shot {number}.png")
    write_movie("my clip.MOV", [np.rot90(frame, -1).copy() for frame in FRAMES], rotation=90)
    Path("frames/shot 11.png").unlink()

    Path("empty.mp4").touch()

    inputs = ["--input=empty.mp4", "--input=my clip.MOV", "--input=frames"]
    result = deeplab("predict", "--run", TRAINED, *inputs, "--track", "--output=out")

    printed = result.refused("1 of 3 sequences failed", "empty.mp4 cannot be read").out
    assert "frame 11 is missing, between frames/shot 10.png and frames/shot 12.png" in printed
    film = np.array([tracks_in(f"out/panoptic_maps/my clip/{n:06d}.png") for n in range(12)])
    stills = np.array([tracks_in(f"out/panoptic_maps/frames/shot {n}.png") for n in range(1, 11)])
    assert set(film[0].ravel()) & set(film[1].ravel()) > {0}
    np.testing.assert_array_equal(stills, film[:10] + film.max() * (film[:10] > 0))
    overlay = VideoFile("out/overlays/my clip.mp4")
    assert (overlay.rate, [frame.shape for frame in overlay]) == (12, [(42, 42, 3)] * 12)
    first = json.loads(Path("out/panoptic.json").read_text())["annotations"][0]
    assert {row.get("track_id", 0) for row in first["segments_info"]} == set(film[0].ravel())


def test_a_file_that_is_no_video_is_named_and_opens_nothing_else(tmp_path):
    write_movie(tmp_path / "real.mov", FRAMES)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile real.mov\n")
    (tmp_path / "cut.mov").write_bytes((tmp_path / "real.mov").read_bytes()[:9000])
    for name in ("list.mp4", "cut.mov"):
        with pytest.raises(DataError, match=name):
            list(VideoFile(str(tmp_path / name)))


@pytest.mark.slow
def test_two_workers_with_two_sequences_each_score_sequences_as_one_does(deeplab):
    write_video_set("data", "cityscapes", lengths=(3, 1, 2, 4, 2))
    splits = (*reading("train", "data"), *reading("eval", "data"))
    raw = '{save_raw_predictions: true raw_panoptic_format: "three_channel_png"}'
    splits += ("eval_dataset_options.batch_size=2",)
    flags = tiny_flags(*splits, f"evaluator_options={raw}", method="vip_deeplab")
    deeplab("train", *flags).succeeded()
    files = snapshot("runs/tiny/vis")

    with cluster([*flags, "--mode=eval"], [*flags, "--mode=eval"]) as workers:
        assert all(worker.result().succeeded() for worker in workers)

    alone, together = journal("eval")
    for key in ("split", "validation"):
        assert alone.pop(key) == together.pop(key)
    assert together == pytest.approx(alone, rel=1e-9)
    assert (alone["images"], {"stq", "vpq", "dstq", "depth_silog"} - alone.keys()) == (12, set())
    assert len(list(Path("runs/tiny/vis/raw_depth/000003").iterdir())) == 4
    assert snapshot("runs/tiny/vis") == files
    deeplab("export", "--run=runs/tiny", "--format=onnx", "--output=a").refused("saved_model")


def test_motion_deeplab_starts_as_the_single_image_model_that_it_is_given():
    motion = tiny_model(f"model_options.initial_checkpoint={TRAINED}", method="motion_deeplab")

    report = initialize(motion)

    assert "widened from 3 input channels to 7" in str(report)
    assert all(key.startswith("motion_") for key in report.not_loaded)
    images = tf.random.stateless_uniform([1, 33, 33, 7], [0, 0], 0, 255)
    still = library.Predictor.from_run(TRAINED).model.forward(images[..., :3])
    for new, old in zip(motion.forward(images)[:3], still, strict=False):
        np.testing.assert_allclose(new, old, rtol=1e-4, atol=1e-4)


def test_the_class_layer_is_carried_over_by_name(tmp_path):
    old = tiny_model(info=builtin_dataset("cityscapes_panoptic")).network
    old.semantic_head.last.bias.assign(np.arange(19))
    checkpoint_of(old.checkpoint_items).write(tmp_path / "ckpt-1")
    new = tiny_model(
        f"model_options.initial_checkpoint={tmp_path}",
        "model_options.initial_checkpoint_dataset=cityscapes_panoptic",
        method="motion_deeplab",
        info=builtin_dataset("motchallenge_step"),
    )

    assert "keeps 7 of 7 classes" in str(initialize(new))

    rows = [1, 2, 8, 10, 11, 12, 18]  # Sidewalk, building, vegetation, sky, person, rider, bicycle.
    last = new.network.semantic_head.last
    assert last.bias.numpy().tolist() == rows
    np.testing.assert_array_equal(last.kernel, old.semantic_head.last.kernel.numpy()[..., rows])


def test_our_checkpoints_state_their_classes(deeplab):
    deeplab("train", *tiny_flags(method="toy"), "--mode=train").succeeded()
    source, info = "model_options.initial_checkpoint=runs/tiny", builtin_dataset("kitti_step")
    report = initialize(tiny_model(source, method="toy", info=info))
    assert "keeps 1 of 19 classes, matched by name. These start fresh: road" in str(report)
