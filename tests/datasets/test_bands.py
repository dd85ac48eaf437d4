"""Photos of more than 8 bits, or of other bands than three."""

import io
import json
from pathlib import Path

import imagecodecs
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
import tifffile
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from deeplab import Predictor
from deeplab.datasets.bands import Bands
from deeplab.datasets.scenes import SceneSource
from deeplab.errors import DataError
from deeplab.io.photos import decode_photo, read_photo
from deeplab.models.config import load_config
from deeplab.weights.checkpoint import checkpoint_of
from tests.support.cli import journal, reading, tiny_config, tiny_flags
from tests.support.datasets import read_set
from tests.support.exports import put
from tests.support.models import tiny_model
from trainer.jobs.experiment import Experiment
from trainer.runner_utils import maybe_load_checkpoint

pytestmark = pytest.mark.usefixtures("scratch")

VALUES = np.random.default_rng(0).integers(0, 4096, (40, 56, 6)).astype(np.uint16)
PLANES = np.moveaxis(VALUES, -1, 0)


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (VALUES, {"planarconfig": "contig", "photometric": "minisblack", "compression": "lzw"}),
        (PLANES, {"planarconfig": "separate", "photometric": "minisblack", "tile": (16, 16)}),
        (PLANES, {"imagej": True, "metadata": {"axes": "CYX"}}),
        (PLANES, {"ome": True, "metadata": {"axes": "CYX"}}),
        (PLANES, {"byteorder": ">", "bigtiff": True}),
        (VALUES, {}),
    ],
)
def test_every_layout_of_a_tiff_gives_the_same_bands(stored, options):
    tifffile.imwrite("a.tif", stored, **options)
    np.testing.assert_array_equal(read_photo("a.tif"), VALUES)


def test_a_png_of_16_bit_colour_keeps_its_low_bits():
    colors = np.ascontiguousarray(VALUES[..., :3])
    np.testing.assert_array_equal(decode_photo(imagecodecs.png_encode(colors), "a").pixels, colors)


def test_a_damaged_tiff_is_read_or_named():
    tifffile.imwrite("a.tif", VALUES[:8, :8], planarconfig="contig", compression="zlib")
    sound, rng, messages = Path("a.tif").read_bytes(), np.random.default_rng(0), []
    for _ in range(300):
        content = bytearray(sound)
        content[rng.integers(4, 250)] = rng.integers(256)
        try:
            decode_photo(bytes(content), "a.tif")
        except DataError as error:
            messages.append(str(error))
    assert len(messages) > 30
    assert all(message.startswith("a.tif") for message in messages)


def write_set(convert, root="set", count=12, seed=0):
    Path(root, "images").mkdir(parents=True)
    for number, (_, image, label) in enumerate(SceneSource(count=count, size=32, seed=seed)):
        tifffile.imwrite(f"{root}/images/{number}.tif", convert(image))
        put(f"{root}/class_masks/{number}.png", np.uint8(np.minimum(label // 1000, 2)))


@pytest.mark.parametrize(
    "convert",
    [
        lambda grey: grey * np.uint16(16) + np.uint16(300),
        lambda grey: np.float32(grey) / 1e5,
        lambda grey: np.int16(grey) - 1000,
    ],
)
def test_one_range_for_all_photos_keeps_their_contrast_and_their_differences(convert):
    ramp = np.tile(np.uint8(np.arange(32) * 8), (32, 1))
    greys = iter([ramp] * 11 + [ramp // 2])
    write_set(lambda _: convert(next(greys)))
    found = {example.name: example.image for example in read_set()}
    for name, grey in (("0.tif", ramp), ("11.tif", ramp // 2)):
        np.testing.assert_allclose(found[name], np.dstack([grey] * 3) / 248 * 255, atol=0.51)


def test_holes_in_a_map_are_black_and_do_not_count_towards_its_range():
    heights = np.tile(np.linspace(100, 200, 32, dtype=np.float32), (32, 1))
    heights[:4], heights[4:8] = np.nan, -3.4e38
    write_set(lambda _: heights)
    image = read_set()[0].image
    assert (image[:8].max(), image[8:].min(), image[8:].max()) == (0, 0, 255)


def test_an_opaque_fourth_band_is_alpha_and_any_other_is_data():
    write_set(lambda image: np.dstack([image, np.full_like(image[..., 0], 255)]), "opaque")
    write_set(lambda image: np.dstack([image, image[..., 0] // 2]), "infrared")
    assert [read_set(name)[0].image.shape[2] for name in ("opaque", "infrared")] == [3, 4]


def test_an_8_bit_model_refuses_what_it_would_see_as_black():
    with pytest.raises(DataError, match=r"uint16.*0 to 4095 here.*black: 0 white: MAX"):
        Bands()(VALUES[..., :3])
    with pytest.raises(DataError, match="has 6 bands"):
        Bands()(VALUES)


def test_a_widened_stem_starts_as_the_pretrained_one():
    colours, wide = (
        tiny_model(),
        tiny_model("model_options.photos.bands=5", "trainer_options.seed=1"),
    )
    checkpoint_of(colours.network.checkpoint_items).write("ckpt-1")
    maybe_load_checkpoint("ckpt-1", wide.network.checkpoint_items)
    images = tf.random.stateless_uniform([1, 33, 33, 5], [0, 0], 0, 255)
    expected = colours.forward(images[..., :3]).semantic_logits
    np.testing.assert_allclose(wide.forward(images).semantic_logits, expected, atol=1e-5)


def test_init_writes_the_chosen_bands_and_their_range(deeplab):
    write_set(lambda image: np.dstack([image, image[..., :2]]) * np.uint16([1, 1, 1, 1, 16]))
    deeplab("init", "--train=set", "--bands=6", "--output=a.textproto").refused("band 6", "have 5")
    deeplab("init", "--train=set", "--bands=5,2", "--output=a.textproto").succeeded()
    deeplab("check", "--config_file=a.textproto").succeeded()
    photos = load_config("a.textproto").model_options.photos
    assert (photos.bands, photos.use_bands) == (5, [5, 2])
    assert photos.white[0] == pytest.approx(16 * photos.white[1], rel=1e-4)


def test_an_evaluator_that_starts_first_takes_the_training_photos_range():
    write_set(lambda image: image * np.uint16(16))
    write_set(lambda image: image * np.uint16(4), "dim", seed=1)
    config = tiny_config(*reading("train", "set"), *reading("eval", "dim"), method="toy")
    trainer, evaluator = (
        Experiment(config, mode, "runs").config.model_options.photos
        for mode in ("train", "continuous_eval")
    )
    assert evaluator == trainer
    assert max(trainer.white) > 4 * 255


def test_a_deep_four_band_model_learns_from_its_fourth_band_and_exports(deeplab):
    rng = np.random.default_rng(0)
    for root, count in (("set", 8), ("val", 2)):
        Path(root, "images").mkdir(parents=True)
        for number in range(count):
            mask = np.kron(rng.integers(0, 2, (2, 2), np.uint8), np.ones((16, 16), np.uint8))
            photo = rng.integers(0, 1000, (32, 32, 4), np.uint16)
            photo[..., 3] += mask * np.uint16(3000)
            tifffile.imwrite(f"{root}/images/{number}.tif", photo)
            put(f"{root}/masks/{number}.png", mask)
    flags = tiny_flags(
        *reading("train", "set"),
        *reading("eval", "val"),
        *(f"{split}_dataset_options.crop_size=[32, 32]" for split in ("train", "eval")),
        "trainer_options.solver_options.training_number_of_steps=150",
        "trainer_options.solver_options.batchnorm_momentum=0.9",
        "trainer_options.save_checkpoints_steps=150",
        "evaluator_options.save_predictions=true",
        method="toy",
    )
    deeplab("train", *flags).succeeded()
    deeplab("train", *flags, "--mode=eval").succeeded()
    by_hand = [*flags, "--checkpoint=runs/tiny"]  # This config states no range.
    deeplab("predict", *by_hand, "--input=val/images/1.tif", "--output=out").succeeded()
    for kind in ("saved_model", "tflite", "onnx"):
        said = deeplab("export", "--run=runs/tiny", "--format", kind, "--output", kind).succeeded()
        assert "takes float32" in said.out

    assert [entry["miou"] for entry in journal("eval")] == pytest.approx([1, 1], abs=0.01)
    (row,) = json.loads(Path("out/panoptic.json").read_text())["annotations"]
    assert [s["area"] for s in row["segments_info"]][-1] == pytest.approx(int(mask.sum()), abs=40)
    expected, feed = (
        Predictor.from_run("runs/tiny")(photo).maps,
        {"input_tensor": np.float32(photo)},
    )
    for scores in (
        tf.saved_model.load("saved_model")(**feed)["semantic_scores"],
        Interpreter("tflite").get_signature_runner()(**feed)["semantic_scores"],
        onnxruntime.InferenceSession("onnx").run(["semantic_scores"], feed)[0],
    ):
        np.testing.assert_allclose(scores[0], expected.class_score, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("JPEG", {"subsampling": 2}),
        ("JPEG", {"subsampling": 1, "progressive": True}),
        ("JPEG", {"keep_rgb": True}),
        ("PNG", {}),
        ("PNG", {"transparency": (1, 2, 3)}),
    ],
)
def test_the_quick_decoders_give_pillows_pixels_and_refuse_half_a_file(kind, options):
    pixels = np.random.default_rng(0).integers(0, 256, (75, 101, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    content = file.getvalue()
    np.testing.assert_array_equal(decode_photo(content, "a").pixels, Image.open(file))
    with pytest.raises(DataError, match="a is damaged"):
        decode_photo(content[: len(content) // 2], "a")
