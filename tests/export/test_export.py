import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from deeplab.errors import ExportError
from deeplab.export import onnx_file, saved_model, tflite
from deeplab.export.write import export_model
from deeplab.inference.predictor import Predictor
from deeplab.methods.catalog import METHODS
from deeplab.postprocess.thresholds import UNCHANGED, Thresholds
from tests.support.models import lively_predictor, photo
from tests.support.reference import slow_but


def agreement(outputs, prediction):
    maps = prediction.maps
    same = outputs["semantic_pred"][0] == maps.semantic
    assert len(np.unique(maps.semantic)) > 1
    if prediction.is_panoptic:
        assert len(prediction.segments) > 1
        same &= outputs["panoptic_pred"][0] == maps.category * 1000 + maps.instance
    return np.mean(same)


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_model_equals_the_predictor(method, tmp_path):
    predictor = lively_predictor(method=method)
    export_model(predictor, "saved_model", str(tmp_path))
    model = tf.saved_model.load(tmp_path)
    for image in (photo((40, 70)), photo((150, 90))):
        state = [model.initial_state()] if predictor.model.tracker else []
        assert agreement(model(image, *state), predictor(image)) == 1
    table = json.loads((tmp_path / "assets.extra/classes.json").read_text())
    assert len(table["categories"]) == predictor.model.info.num_classes
    if method == "panoptic_deeplab":
        assert model(image)["offset_map"].shape == (1, 150, 90, 2)
        script = f"""import sys; sys.modules["deeplab"] = sys.modules["trainer"] = None
import tensorflow as tf
serve = tf.saved_model.load({str(tmp_path)!r}).signatures["serving_default"]
assert serve(tf.zeros([9, 5, 3], tf.uint8))["panoptic_pred"].shape == (1, 9, 5)"""
        subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.parametrize(
    "backbone", slow_but("toy", ["toy", "resnet18", "mobilenet_v3_small", "tiny_moat0"])
)
def test_tflite_and_onnx_agree_with_the_predictor(backbone, tmp_path):
    predictor = lively_predictor(f'model_options.backbone={{name: "{backbone}"}}')
    image = photo((70, 100))
    for kind in ("tflite", "onnx"):
        export_model(predictor, kind, f"{tmp_path}/model.{kind}", image.shape[:2])
        assert (tmp_path / f"model.{kind}.classes.json").exists()

    lite = Interpreter(f"{tmp_path}/model.tflite").get_signature_runner()
    assert agreement(lite(input_tensor=image), predictor(image)) >= 0.995
    names = ["panoptic_pred", "semantic_pred"]
    maps = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(names, {"input_tensor": image})
    assert agreement(dict(zip(names, maps, strict=True)), predictor(image)) >= 0.995


def test_an_export_that_differs_is_not_written(tmp_path, monkeypatch):
    predictor, convert = lively_predictor(method="deeplab_v3"), tflite.convert

    def convert_and_drift(*arguments):
        content = convert(*arguments)
        predictor.model.network.variables[-1].assign_add([3.0, 0, 0, 0, 0])
        return content

    monkeypatch.setattr(tflite, "convert", convert_and_drift)
    with pytest.raises(ExportError, match="agrees with the trained one on only"):
        export_model(predictor, "tflite", f"{tmp_path}/model.tflite")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", slow_but("onnx", ["onnx", "tflite", "saved_model"]))
def test_the_default_model_exports_with_its_thresholds(kind, tmp_path, tiny_dino):
    raw = lively_predictor('model_options.backbone={name: "dinov2_small"}', method="box_deeplab")
    image, classes = photo((70, 100)), raw.model.info.num_classes
    limit = np.mean(np.sort(raw(image).scores)[-4:-2])
    raw.model.thresholds = Thresholds(
        np.float32([UNCHANGED] * classes), np.full(classes, limit, "f4")
    )
    predictor = Predictor(raw.model, raw.settings)
    path = tmp_path / "model"

    export_model(predictor, kind, str(path), image.shape[:2])

    if kind == "saved_model":
        outputs = saved_model.load(str(path))(image)
    else:
        outputs = {"onnx": onnx_file, "tflite": tflite}[kind].load(path.read_bytes())(image)
    prediction = predictor(image)
    assert len(prediction.segments) < len(raw(image).segments)
    assert agreement(outputs, prediction) >= 0.995
    assert (
        np.mean(abs(outputs["segment_scores"][0] - prediction.maps.segment_score) < 0.01) >= 0.995
    )
