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
from deeplab.pipeline.augment import Augmentation, scale_choices
from deeplab.pipeline.window import Window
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
    choices = scale_choices(*(float(np.float32(value)) for value in (low, high, step)))
    np.testing.assert_allclose(choices, low + step * np.arange(count), atol=1e-6)


@pytest.mark.parametrize("aligned", [True, False])
@pytest.mark.parametrize("bands", [3, 5])
@given(st.integers(0, 10**6), st.integers(1, 60), st.integers(1, 60), st.floats(0.3, 3))
def test_cutting_a_window_equals_resizing_everything_and_then_cropping(
    aligned, bands, seed, height, width, scale
):
    rng = np.random.default_rng(seed)
    image = rng.integers(0, 256, (height, width, bands), np.uint8)
    label = rng.integers(0, 999, (height, width), np.int32)
    scaled = np.maximum(np.multiply(label.shape, scale).astype(int), 2)
    window, grid = Window.draw(scaled, (17, 23), rng), Grid(32, aligned)

    cut_image, cut_label = window.bilinear(image, grid), window.nearest(label, grid)

    def expected(values, method):
        aligning = functools.partial(tf.compat.v1.image.resize, align_corners=True)
        whole = (aligning if aligned else tf.image.resize)(values, scaled, method).numpy()
        (top, left), (rows, columns) = window.start, window.kept
        return whole[top : top + rows, left : left + columns][:, :: -1 if window.flip else 1]

    assert np.abs(cut_image - expected(image, "bilinear")).max() < 0.55
    np.testing.assert_array_equal(cut_label, expected(label[..., None], "nearest")[..., 0])


def test_small_images_land_anywhere_on_a_void_canvas_and_half_are_mirrored():
    image, label = np.zeros([1, 2, 3], np.uint8), np.array([[1, 2]], np.int32)
    augment = Augmentation((2, 3))
    seen = set()
    for seed in range(100):
        crop, labels = augment((image, label), np.random.default_rng(seed), padding_label=9)
        assert (crop == np.where(labels == 9, 128, 0)[..., None]).all()
        seen.add(labels.tobytes())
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
    assert np.abs(ours(image, magnitude) - expected).max() <= 1


@pytest.mark.parametrize("size", [(1, 1), (2, 5), (30, 30)])
def test_autoaugment_changes_images_as_often_as_its_policy_says(size):
    image = np.random.default_rng(0).integers(60, 200, (*size, 3), np.uint8)
    results = [color.autoaugment(image, 1.0, np.random.default_rng(seed)) for seed in range(500)]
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
    for seed in range(12):
        alone, clip = (
            augment((image, label) * frames, np.random.default_rng(seed), padding_label=99)
            for frames in (1, 2)
        )
        for together, expected in zip(clip[:4], (*alone, *alone), strict=True):
            np.testing.assert_array_equal(together, expected)
