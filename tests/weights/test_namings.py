import json

import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import save_file

from deeplab.inference.classifier import Classifier
from deeplab.models.config import complete_config
from tests.backbones import record_moat
from tests.support.cli import tiny_config
from tests.support.reference import RECORDED, slow_but
from tests.weights.record_namings import MODELS, draw
from tests.weights.record_pytorch import SIZES, make_image, sample


@pytest.mark.parametrize("name", slow_but("efficientnet_pytorch efficientnet-b0", MODELS))
def test_a_naming_gives_its_librarys_features_and_logits(name, tmp_path):
    recorded, image = np.load(RECORDED / "pytorch/namings.npz"), make_image(SIZES["even"])
    shapes = json.loads(str(recorded[f"{name}/shapes"]))
    tensors = {key: np.asarray(draw(key, shape)) for key, shape in shapes.items()}
    for key, factor in json.loads(str(recorded[f"{name}/variances"])).items():
        tensors[key] *= np.float32(factor)
    save_file(tensors, tmp_path / "a.safetensors")

    classifier = Classifier(str(tmp_path / "a.safetensors"))

    backbone = classifier.backbone
    assert backbone.variant == MODELS[name]
    assert not classifier.report.not_loaded + classifier.report.unused

    def features(image):
        return backbone(backbone.normalize(image))[backbone.classifier_input][..., :32].numpy()

    expected = recorded[f"{name}/features"]
    np.testing.assert_allclose(features(image), expected, rtol=0, atol=1e-4)
    np.testing.assert_allclose(classifier.logits(image), recorded[f"{name}/logits"], atol=1e-4)
    assert abs(features(np.roll(image, 1, axis=1)) - expected).max() > 1e-3  # A shift would show.


@pytest.mark.parametrize(("name", "size"), list(zip(record_moat.MODELS, SIZES, strict=True)))
def test_a_moat_gives_deeplab2s_features_from_a_checkpoint_by_names(name, size, tmp_path):
    recorded, image = np.load(RECORDED / "moat.npz"), make_image(SIZES[size])
    tensors = {}
    for key, shape in json.loads(str(recorded[f"{name}/{size}/shapes"])).items():
        stored = key if key.startswith("moat/") else f"moat/stem/{key}"
        tensors[stored] = record_moat.weight(key, tuple(shape))
        tensors[f"{stored}/ExponentialMovingAverage"] = tensors[stored] * 0
    tf.raw_ops.SaveV2(
        prefix=f"{tmp_path}/model-ckpt-0",
        tensor_names=list(tensors),
        shape_and_slices=[""] * len(tensors),
        tensors=list(tensors.values()),
    )

    classifier = Classifier(str(tmp_path))

    backbone = classifier.backbone
    assert backbone.variant == name
    assert not classifier.report.not_loaded + classifier.report.unused
    for key, maps in backbone(backbone.normalize(image)).items():
        expected = recorded[f"{name}/{size}/{key.replace('backbone_output', 'res5')}"]
        np.testing.assert_allclose(sample(maps.numpy()), expected, rtol=0, atol=1e-4, err_msg=key)
    np.testing.assert_allclose(
        classifier.logits(image), recorded[f"{name}/{size}/logits"], atol=1e-4
    )
    keys = json.loads(str(recorded[f"{name}/{size}/keys"]))  # Of its own trained models.
    assert backbone.variables_by_key().keys() == {k for k in keys if k.startswith(("_s", "_b"))}


@pytest.mark.parametrize(("ours", "theirs"), record_moat.MODELS.items())
def test_deeplab2s_names_for_moats_are_understood(ours, theirs):
    config = tiny_config(f'model_options.backbone={{name: "kmax_{theirs}"}}', method="max_deeplab")
    model = complete_config(config).model_options
    assert (model.backbone.name, model.WhichOneof("meta_architecture")) == (ours, "kmax_deeplab")
