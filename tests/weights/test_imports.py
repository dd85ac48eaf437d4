"""Other libraries' weights give those libraries' outputs here."""

import dataclasses
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
from PIL import Image

from deeplab.backbones.base import BackboneSettings
from deeplab.backbones.catalog import BACKBONES
from deeplab.backbones.identify import identify_backbone
from deeplab.backbones.loading import load_for_config
from deeplab.errors import WeightsError
from deeplab.inference.classifier import Classifier
from deeplab.protos.model_pb2 import ModelOptions
from deeplab.weights.checkpoint import checkpoint_of
from deeplab.weights.load import load_weights
from deeplab.weights.tensor_file import ModelCard, TensorFile
from tests.support.models import values_of
from tests.support.reference import Case, assert_close, hub_file, shared, slow_but
from tests.weights.record_pytorch import MODELS, SIZES, make_image, sample

RESNET18 = "timm/resnet18.a1_in1k"


def built(name):
    backbone = BACKBONES[name].build(name, BackboneSettings())
    backbone(tf.zeros([1, 33, 33, 3]))
    return backbone


def errors(backbone, recorded, size):
    features = backbone(backbone.normalize(make_image(SIZES[size])))[backbone.classifier_input]
    expected = recorded[f"{size}/features"]
    return np.abs(sample(features.numpy()) - expected).max() / np.abs(expected).max()


@pytest.mark.parametrize("repository", slow_but(RESNET18, MODELS))
def test_features_and_logits_equal_pytorchs(repository, tmp_path):
    hub_file(repository)
    classifier = Classifier(f"hf://{repository}")
    backbone, recorded = classifier.backbone, Case("pytorch", repository.replace("/", "_"))

    assert backbone.variant == MODELS[repository]
    assert not classifier.report.not_loaded + classifier.report.unused
    for size in SIZES:
        assert errors(backbone, recorded, size) <= 1e-4
        assert_close(classifier.logits(make_image(SIZES[size])), recorded[f"{size}/logits"], 1e-4)

    # The conventions travel in our own checkpoints.
    restored = built(backbone.variant)
    load_weights(
        checkpoint_of({"encoder": backbone}).write(str(tmp_path / "ckpt")), {"encoder": restored}
    )
    assert errors(restored, recorded, "odd") <= 1e-4

    # The comparison is sharp enough to see a wrong padding, or two kernels swapped.
    restored.adopt(dataclasses.replace(backbone.conventions, padding="same"))
    assert errors(restored, recorded, "even") > 1e-2
    kernels = [v for v in backbone.weights if v.name == "kernel"]
    first, second = next(
        (a, b) for a in kernels for b in kernels if a is not b and a.shape == b.shape
    )
    swapped = first.numpy(), second.numpy()
    first.assign(swapped[1]), second.assign(swapped[0])
    assert errors(backbone, recorded, "odd") > 1e-2


class Zeros(TensorFile):
    def __init__(self, name, card=None):
        rows = [str(row).split() for row in Case("pytorch", "timm_shapes")[name]]
        self.path, self.shapes = name, {key: tuple(map(int, shape)) for key, *shape in rows}
        self.card = card or ModelCard()

    def read(self, name):
        return np.zeros(self.shapes[name], np.float32)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*(f"efficientnet_b{n}" for n in range(8)), "resnet34"])
def test_larger_timm_models_are_recognised(name):
    assert identify_backbone(Zeros(name)) == name


@pytest.mark.slow
@pytest.mark.parametrize("name", ["efficientnet_b3", "mobilenet_v3_large"])
def test_larger_timm_models_load_whole(name):
    report = load_weights(Zeros(name), {"encoder": built(name)})
    assert not report.not_loaded + report.unused


def test_timms_ports_from_tensorflow_get_its_padding_and_epsilon():
    card = ModelCard("tf_efficientnet_b0", mean=(0.5,) * 3)
    found = load_weights(
        Zeros("efficientnet_b0", card), {"encoder": built("efficientnet_b0")}
    ).conventions
    assert (found.padding, found.batchnorm_epsilon, found.mean) == ("same", 1e-3, (0.5,) * 3)


def test_related_networks_that_would_fill_every_variable_are_refused():
    gated, blurred = Zeros("resnet34"), Zeros("resnet34", ModelCard("resnetblur34"))
    gated.shapes["layer1.0.se.fc1.weight"] = (4, 64, 1, 1)
    cases = [
        (Zeros("resnet34"), "resnet18", "unused"),
        (gated, "resnet34", "se.fc1"),
        (blurred, "resnet34", "blur"),
    ]
    for file, name, cause in cases:
        with pytest.raises(WeightsError, match=f"(?s)another backbone.*{cause}"):
            load_weights(file, {"encoder": built(name)})


@pytest.mark.slow
def test_the_two_resnet50s_do_not_take_each_others_weights(tmp_path):
    hub_file("timm/resnet50.a1_in1k")
    deeplab2s, standard = built("resnet50"), built("resnet50_standard")
    assert values_of(deeplab2s).keys() == values_of(standard).keys()
    with pytest.raises(WeightsError, match='They fit name: "resnet50_standard"'):
        load_for_config("hf://timm/resnet50.a1_in1k", {"encoder": deeplab2s})
    prefix = checkpoint_of({"encoder": deeplab2s}).write(str(tmp_path / "ckpt"))
    with pytest.raises(WeightsError, match='They fit name: "resnet50"'):
        load_for_config(prefix, {"encoder": standard})


def test_renames_and_conventions_come_from_the_config(tmp_path):
    tensors = safetensors.numpy.load_file(hub_file(RESNET18))
    renamed = {f"trunk.{name}": values for name, values in tensors.items()}
    safetensors.numpy.save_file(renamed | {"neck.weight": np.ones(1)}, path := tmp_path / "mine")
    backbone = built("resnet18")
    with pytest.raises(WeightsError, match="another backbone"):
        load_for_config(str(path), {"encoder": backbone})
    options = ModelOptions.BackboneOptions(
        weight_renames=[{"pattern": r"^trunk\.(.*)", "replacement": r"\1"}, {"pattern": "neck.*"}],
        weight_conventions={"batchnorm_epsilon": 0.25},
    )

    report = load_for_config(str(path), {"encoder": backbone}, options)

    assert (report.unused, "neck.weight" in report.skipped) == ([], True)
    np.testing.assert_array_equal(
        backbone.stem.conv.kernel, tensors["conv1.weight"].transpose(2, 3, 1, 0)
    )
    assert backbone.stem.norm.epsilon == 0.25


GARDEN = """
import sys, numpy as np, tensorflow as tf
from official.vision.modeling.backbones.resnet import ResNet
from official.vision.modeling.classification_model import ClassificationModel
model = ClassificationModel(ResNet(50), num_classes=1001)
rng = np.random.default_rng(0)
for variable in model.variables:
    if "kernel" not in variable.name:
        variable.assign(rng.uniform(0.4, 0.7, variable.shape) if "gamma" in variable.name or
                        "variance" in variable.name else rng.normal(0, 0.1, variable.shape))
tf.train.Checkpoint(model=model, **model.checkpoint_items).write("trainer/ckpt-1")
tf.train.Checkpoint(model=model).write("model_only/ckpt-1")
outputs = {}
for name, image in np.load("images.npz").items():
    pixels = ((image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).astype("f4")
    outputs |= {f"{name}/res{level}": maps for level, maps in model.backbone(pixels).items()}
    outputs[f"{name}/logits"] = model(pixels)
np.savez("outputs.npz", **outputs)
"""


@pytest.mark.slow
def test_a_checkpoint_of_the_real_model_garden_gives_its_features(tmp_path):
    images = {name: make_image(size) for name, size in SIZES.items()}
    np.savez(tmp_path / "images.npz", **images)
    subprocess.run([sys.executable, "-c", GARDEN], cwd=tmp_path, check=True, capture_output=True)
    expected = np.load(tmp_path / "outputs.npz")
    for layout in ("trainer", "model_only"):
        classifier = Classifier(str(tmp_path / layout))
        for name, image in images.items():
            features = classifier.backbone(classifier.backbone.normalize(image))
            for key in ("res2", "res3", "res4", "res5"):
                assert_close(features[key], expected[f"{name}/{key}"], 1e-4, key)
            assert_close(classifier.logits(image), expected[f"{name}/logits"][:, 1:], 1e-4)


def test_classify_names_real_photos_and_scores_a_folder(deeplab):
    hub_file(RESNET18)
    photos = shared("data/coco-panoptic-mini/train2017")
    zebra = photos / "000000000034.jpg"
    printed = deeplab("classify", zebra, f"--weights=hf://{RESNET18}").succeeded().out.splitlines()
    assert printed[-6] == str(zebra)
    assert printed[-5].endswith("zebra")

    for folder in ("zebra", "n02391049", "340", "goldfish"):
        Path("set", folder).mkdir(parents=True)
        Image.open(zebra).save(f"set/{folder}/a.PNG")
    scored = deeplab("classify", f"--weights=hf://{RESNET18}", "set").succeeded()
    assert "4 images, top-1 75.0%, top-5 75.0%" in scored.out
    Path("set/340").rename("set/zebar")
    deeplab("classify", f"--weights=hf://{RESNET18}", "set").refused("Did you mean 'zebra'")
