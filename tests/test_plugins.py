"""A method, a backbone and a format from tests/plugins, found through their entry points."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import tensorflow as tf
from PIL import Image

from deeplab import Predictor
from tests.support.cli import journal, reading, tiny_flags
from tests.support.models import lively_predictor, photo


def landscape(side, horizon):
    is_land = np.mgrid[:side, :side][0] >= horizon
    noise = np.random.default_rng(horizon).integers(0, 30, (side, side, 3))
    colours = np.where(is_land[..., None], [40, 160, 30], [90, 130, 220])
    return (colours + noise).astype(np.uint8), is_land


def write_horizons(name, horizons):
    for horizon in horizons:
        Image.fromarray(landscape(32, horizon)[0]).save(f"{horizon}.png")
    Path(name).write_text("".join(f"{horizon}.png 32 {horizon}\n" for horizon in horizons))
    return name


def test_the_toys_train_predict_and_export(deeplab):
    flags = tiny_flags(
        *reading("train", write_horizons("train.horizons", [6, 10, 14, 18, 22, 26])),
        *reading("eval", write_horizons("val.horizons", [8, 20])),
        "train_dataset_options.crop_size=[32, 32]",
        "eval_dataset_options.crop_size=[32, 32]",
        "trainer_options.solver_options.training_number_of_steps=150",
        "trainer_options.solver_options.batchnorm_momentum=0.9",
        "trainer_options.save_checkpoints_steps=150",
        method="toy",
    )
    image, is_land = landscape(64, 24)  # Twice the size that the model runs at.
    Image.fromarray(image).save("new.png")

    deeplab("train", *flags).succeeded()
    deeplab("predict", "--run=runs/tiny", "--input=new.png", "--output=out").succeeded()
    export = ["export", "--run=runs/tiny", "--output"]
    deeplab(*export, "saved", "--format=saved_model").succeeded()
    deeplab(*export, "a.onnx", "--format=onnx", "--size=64,64").succeeded()

    assert journal("eval")[-1]["miou"] == 1
    (row,) = json.loads(Path("out/panoptic.json").read_text())["annotations"]
    assert {s["category_id"]: s["area"] for s in row["segments_info"]} == {1: 24 * 64, 2: 40 * 64}
    session = onnxruntime.InferenceSession("a.onnx")
    for classes in (
        Predictor.from_run("runs/tiny")(image).maps.semantic,
        tf.saved_model.load("saved")(image)["semantic_pred"][0],
        session.run(["semantic_pred"], {"input_tensor": image})[0][0],
    ):
        np.testing.assert_array_equal(classes, is_land)


def test_a_built_in_method_takes_on_the_grid_of_its_backbone():
    """On an even grid, a network of symmetric kernels gives a mirrored photo mirrored outputs."""
    model = lively_predictor('model_options.backbone={name: "toy"}').model
    for variable in model.network.weights:
        if len(variable.shape) == 4:
            variable.assign(variable + variable[:, ::-1])
    images = tf.constant(photo((64, 96))[None], tf.float32)
    logits = model.forward(images).semantic_logits
    mirrored = model.forward(images[:, :, ::-1]).semantic_logits[:, :, ::-1]
    np.testing.assert_allclose(mirrored, logits, atol=1e-4 * np.ptp(logits))

    decoder, coarse = model.network.semantic_decoder, tf.constant([[[[0.0], [4.0]]]])
    assert decoder.grid.bilinear(coarse, (1, 4)).numpy().ravel().tolist() == [0, 1, 3, 4]
