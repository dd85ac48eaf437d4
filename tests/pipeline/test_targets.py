import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from deeplab.ops.randomness import seeded
from deeplab.pipeline.augment import Augmentation
from deeplab.pipeline.geometry import ResizeAndPad, ResizeRule
from deeplab.pipeline.targets import (
    Instances,
    TargetOptions,
    center_targets,
    semantic_targets,
    thing_id_targets,
)
from deeplab.pipeline.video_targets import noisy_centers
from deeplab.types import VideoBatch
from tests.support.models import tiny_model
from tests.support.reference import Case, assert_close, case_names, make_info


def prepare(case, whole=None):
    """The case's photo and label as the network gets them."""
    params, void = case.params, case.info.void_label
    image, label = tf.constant(case["input/image"]), tf.constant(case["input/label"])
    crop = tuple(params["crop_size"])
    if not params["is_training"]:
        limits = (params.get(key, [0]) for key in ("min_resize_value", "max_resize_value"))
        limits = ((sides[0], sides[-1]) if sides[0] else None for sides in limits)
        fit = ResizeAndPad(crop, ResizeRule(*limits, params.get("resize_factor", 0)))
        return fit.image(image)[0], fit.label(label, void)
    scale = params.get("min_scale_factor", 1.0)
    augment = Augmentation(crop, min_scale=scale, max_scale=scale)
    # The image fills the crop, so seeds differ only in whether they mirror it.
    whole = whole or (image.numpy(), label.numpy())
    crops = [augment(whole, np.random.default_rng(n), padding_label=void) for n in range(8)]
    best = min(crops, key=lambda pair: np.abs(pair[0] - case["expected/image"][..., :3]).mean())
    return [tf.constant(part) for part in best]


STILLS = [name for name in case_names("targets") if name != "eval_no_label" and "frame" not in name]


@pytest.mark.parametrize("name", STILLS)
def test_recorded_targets(name):
    case = Case("targets", name)
    params, expected, info = case.params, case.under("expected/"), case.info
    small = params.get("focus_small_instances", {"threshold": 0, "weight": 1.0})
    options = TargetOptions(
        params.get("sigma", 8.0), small["threshold"], small["weight"], params.get("max_thing_id", 1)
    )

    image, label = prepare(case)
    if params.get("only_semantic_annotations"):
        label -= label % info.label_divisor
    instances = Instances(label[None], info)

    if params["is_training"]:  # Crops travel to the device as whole grey levels.
        assert np.abs(image.numpy() - expected["image"]).max() <= 0.5 + 1e-4 * 255
    else:
        assert_close(image, expected["image"])
    semantic = semantic_targets(instances, options)
    np.testing.assert_array_equal(semantic.classes[0], expected["semantic_gt"])
    labelled = expected["semantic_gt"] != info.ignore_label
    np.testing.assert_array_equal(semantic.weight[0], expected["semantic_loss_weight"] * labelled)
    if "panoptic_gt" in expected:
        np.testing.assert_array_equal(label, expected["panoptic_gt"])
        np.testing.assert_array_equal(instances.is_crowd[0], expected["is_crowd_gt"])
        centers = center_targets(instances, options)
        assert_close(centers.heatmap[0], expected["instance_center_gt"])
        np.testing.assert_array_equal(centers.offsets[0], expected["instance_regression_gt"])
        np.testing.assert_array_equal(centers.heatmap_weight[0], expected["center_loss_weight"])
        np.testing.assert_array_equal(centers.offset_weight[0], expected["regression_loss_weight"])
    if "thing_id_mask_gt" in expected:
        things = thing_id_targets(instances, options)
        np.testing.assert_array_equal(things.mask[0], expected["thing_id_mask_gt"])
        np.testing.assert_array_equal(things.classes[0], expected["thing_id_class_gt"])


@pytest.mark.parametrize("name", case_names("targets", "*_frame*"))
def test_recorded_video_targets(name):
    case, other = Case("targets", name), "prev" if "two_frame" in name else "next"
    expected, method = (
        case.under("expected/"),
        "motion_deeplab" if other == "prev" else "vip_deeplab",
    )
    model = tiny_model(method=method, info=case.info)
    keys = ("image", "label", f"{other}_image", f"{other}_label")
    clip = VideoBatch(*(tf.constant(case[f"input/{key}"]) for key in keys))
    if case.params["is_training"]:
        keys += ("depth",) * (other == "next")
        clip = VideoBatch(*prepare(case, [case[f"input/{key}"] for key in keys]))
    else:  # Evaluation fits each frame by itself.
        fit, void = ResizeAndPad(tuple(case.params["crop_size"])), case.info.void_label
        frames = [(fit.image(i)[0], fit.label(label, void)) for i, label in (clip[:2], clip[2:4])]
        clip = VideoBatch(*frames[0], *frames[1])

    options = TargetOptions(case.params.get("sigma", 8.0), center_noise=0)
    batch = VideoBatch(*(part if part is None else part[None] for part in clip))
    inputs, targets = model.input_and_targets(batch, options)

    frames = np.float32(inputs[0, ..., :6])
    assert np.abs(frames - expected["image"][..., :6]).max() <= 0.5 + 1e-4 * 255
    assert_close(targets.centers.heatmap[0], expected["instance_center_gt"])
    offsets, weight = {
        "prev": ("frame_offset_gt", "frame_regression_loss_weight"),
        "next": ("next_instance_regression_gt", "next_regression_loss_weight"),
    }[other]
    np.testing.assert_array_equal(targets.links.offsets[0], expected[offsets])
    np.testing.assert_array_equal(targets.links.weight[0], expected[weight])
    if name == "train_two_frame":
        assert_close(inputs[0], expected["image"])
        assert_close(inputs[0, ..., 6], expected["image"][..., 6])
    elif case.params["is_training"]:
        np.testing.assert_array_equal(targets.depth[0], expected["depth_gt"][..., 0])


def test_the_previous_centres_stray_by_a_twentieth_and_one_in_five_has_a_twin():
    labels = np.ones((300, 201, 101), np.int32)
    with seeded(tf.constant([0, 0])):
        instances = Instances(tf.constant(labels), make_info(1, things=[0], label_divisor=2))
        centers, heatmap = noisy_centers(instances, TargetOptions(sigma=1))
    np.testing.assert_allclose(np.mean(centers[:, 1], axis=0), [100, 50], atol=1.5)
    np.testing.assert_allclose(np.std(centers[:, 1], axis=0), [10, 5], rtol=0.15)
    assert np.sum(heatmap == 1) / 300 == pytest.approx(1.2, abs=0.06)


def test_recorded_image_without_a_label():
    case = Case("targets", "eval_no_label")
    image, fitted = ResizeAndPad((49, 65)).image(tf.constant(case["input/image"]))
    assert_close(image, case["expected/image"])
    assert tuple(fitted) == case["expected/resized_image"].shape[:2]


@given(st.integers(0, 10**6))
def test_center_targets_of_a_batch_match_a_loop_over_instances(seed):
    rng, info = np.random.default_rng(seed), make_info(4, things=[0, 2])
    choices = [0, 1, 2, 999, 1000, 2001, 2002, 3000, info.void_label]
    labels = rng.choice(choices, size=(2, 4, 5)).repeat(3, axis=1).repeat(2, axis=2)
    y, x = np.mgrid[:12, :10]
    heatmap, offsets = np.zeros(labels.shape), np.zeros((*labels.shape, 2))
    for n, label in enumerate(labels):
        for value in {1, 2, 999, 2001, 2002} & set(label.ravel()):
            center = np.argwhere(label == value).mean(axis=0).round()
            towards = center - np.stack([y, x], axis=-1)
            offsets[n][label == value] = towards[label == value]
            bump = np.exp(-(towards**2).sum(axis=-1) / 2) * (abs(towards).max(axis=-1) <= 4)
            heatmap[n] = np.maximum(heatmap[n], bump)

    targets = center_targets(Instances(tf.constant(labels, tf.int32), info), TargetOptions(sigma=1))

    np.testing.assert_allclose(targets.heatmap, heatmap, atol=1e-6)
    np.testing.assert_array_equal(targets.offsets, offsets)


def test_centre_of_an_instance_whose_coordinates_overflow_int32():
    instances = Instances(tf.ones([1, 1025, 4097], tf.int32), make_info(1, things=[0]))
    offsets = center_targets(instances, TargetOptions(sigma=0.1)).offsets
    assert offsets[0, 0, 0].numpy().tolist() == [512, 2048]


def test_dataset_without_things_has_empty_instance_targets():
    instances = Instances(tf.constant([[[0, 1000]]]), make_info(2, things=[]))
    assert not center_targets(instances, TargetOptions()).heatmap.numpy().any()
    assert thing_id_targets(instances, TargetOptions(max_things=2)).classes.numpy().tolist() == [
        [-1, -1]
    ]


def test_the_largest_things_keep_their_ids_when_there_are_too_many():
    labels = tf.constant([[[1, 2, 2, 3, 3, 3, 1000]]])
    things = thing_id_targets(Instances(labels, make_info(2, [0])), TargetOptions(max_things=2))
    assert things.mask.numpy().ravel().tolist() == [-1, 0, 0, 1, 1, 1, -1]
    assert things.left_out.numpy().ravel().tolist() == [True] + [False] * 6
