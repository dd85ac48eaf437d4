import functools
import json

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps

from deeplab.datasets.scenes import SceneSource
from deeplab.ops.resize import Grid
from deeplab.pipeline import color, geometry
from deeplab.pipeline.augment import Augmentation
from deeplab.types import Batch, VideoBatch
from tests.support.reference import RECORDED


def test_recorded_resize_rule():
    def limit(value):
        return tuple(np.broadcast_to(value, 2).tolist()) if value else None

    for row in json.loads((RECORDED / "targets/resize_shapes.json").read_text()):
        rule = geometry.ResizeRule(
            limit(row["min_resize_value"]),
            limit(row["max_resize_value"]),
            row["resize_factor"] or 0,
        )
        assert rule(tf.constant(row["input"])).numpy().tolist() == row["output"], row


@pytest.mark.parametrize(
    ("low", "high", "step", "count"), [(0.5, 2, 0.1, 16), (0.3, 1.7, 0.1, 15), (0.5, 2, 0.25, 7)]
)
def test_scales_include_both_ends(low, high, step, count):
    choices = geometry.scale_choices(*(float(np.float32(value)) for value in (low, high, step)))
    np.testing.assert_allclose(choices, low + step * np.arange(count), atol=1e-6)


@pytest.mark.parametrize("aligned", [True, False])
@given(st.integers(0, 10**6), st.integers(1, 60), st.integers(1, 60), st.floats(0.3, 3))
def test_cutting_a_window_equals_resizing_everything_and_then_cropping(
    aligned, seed, height, width, scale
):
    rng = np.random.default_rng(seed)
    image = tf.constant(rng.integers(0, 256, (height, width, 3)), tf.uint8)
    label = tf.constant(rng.integers(0, 999, (height, width)), tf.int32)
    scaled = tf.maximum(geometry.scale_sides(tf.shape(label), scale), 2)
    window = geometry.draw_window(scaled, (17, 23), tf.constant([seed, 0]))

    cut_image, cut_label = geometry.cut(image, label, window, (17, 23), Grid(32, aligned))

    def expected(values, method):
        aligning = functools.partial(tf.compat.v1.image.resize, align_corners=True)
        whole = (aligning if aligned else tf.image.resize)(values, scaled, method).numpy()
        (top, left), (rows, columns) = window.start, window.kept
        return whole[top : top + rows, left : left + columns][:, :: -1 if window.flip else 1]

    assert np.abs(cut_image.numpy() - expected(image, "bilinear")).max() < 0.55
    np.testing.assert_array_equal(cut_label, expected(label[..., None], "nearest")[..., 0])


def test_small_images_land_anywhere_on_a_void_canvas_and_half_are_mirrored():
    image, label = tf.zeros([1, 2, 3], tf.uint8), tf.constant([[1, 2]])
    augment = tf.function(Augmentation((2, 3)).__call__)
    seen = set()
    for seed in range(100):
        crop, labels = augment(Batch(image, label), tf.constant([seed, 0]), padding_label=9)
        np.testing.assert_array_equal(crop[..., 0], np.where(labels == 9, 128, 0))
        seen.add(labels.numpy().tobytes())
    assert len(seen) == 2 * 2 * 2  # Rows, columns and mirrorings.


@pytest.mark.parametrize("magnitude", [1.4, 9])
@pytest.mark.parametrize(
    ("ours", "pillows"),
    [
        (color.brightness, lambda image, m: ImageEnhance.Brightness(image).enhance(0.1 + 0.18 * m)),
        (color.contrast, lambda image, m: ImageEnhance.Contrast(image).enhance(0.1 + 0.18 * m)),
        (color.saturation, lambda image, m: ImageEnhance.Color(image).enhance(0.1 + 0.18 * m)),
        (color.sharpness, lambda image, m: ImageEnhance.Sharpness(image).enhance(0.1 + 0.18 * m)),
        (color.solarize, lambda image, m: ImageOps.solarize(image, int(25.6 * m))),
        (color.equalize, lambda image, m: ImageOps.equalize(image)),
    ],
)
def test_colour_operations_match_pillow_to_a_grey_level(ours, pillows, magnitude):
    image = SceneSource(count=1, size=64, seed=0)[0].image
    expected = np.asarray(pillows(Image.fromarray(image), magnitude), int)
    assert np.abs(ours(tf.constant(image), magnitude).numpy() - expected).max() <= 1


@pytest.mark.parametrize("size", [(1, 1), (2, 5), (30, 30)])
def test_autoaugment_changes_images_as_often_as_its_policy_says(size):
    image = tf.constant(np.random.default_rng(0).integers(60, 200, (*size, 3)), tf.uint8)
    augment = tf.function(lambda seed: color.autoaugment(image, 1.0, seed))
    results = [augment(tf.constant([seed, 0])).numpy() for seed in range(500)]
    assert {result.shape for result in results} == {image.shape}
    if size == (30, 30):
        untouched = np.mean([0.6 * 0.8, 0.8, 0.8 * 0.8, 0.8 * 0.4, 0.8 * 0.8])
        share = np.mean([np.array_equal(result, image) for result in results])
        assert share == pytest.approx(untouched, abs=0.07)


def test_both_frames_of_a_clip_get_what_one_image_gets():
    rng = np.random.default_rng(0)
    image, label = (
        rng.integers(0, 256, (30, 40, 3), np.uint8),
        rng.integers(0, 9, (30, 40), np.int32),
    )
    augment = Augmentation((33, 33), min_scale=0.5, max_scale=2, color_magnitude=1)
    for seed in (tf.constant([n, 0]) for n in range(12)):
        frame = Batch(tf.constant(image), tf.constant(label))
        alone = augment(frame, seed, padding_label=99)
        clip = augment(VideoBatch(*frame, *frame), seed, padding_label=99)
        for together, expected in zip(clip[:4], (*alone, *alone), strict=True):
            np.testing.assert_array_equal(together, expected)
