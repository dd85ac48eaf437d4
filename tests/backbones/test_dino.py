import json

import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import save_file

from deeplab.backbones import dino
from deeplab.backbones.base import BackboneSettings
from deeplab.backbones.loading import load_for_config
from deeplab.errors import WeightsError
from tests.backbones.record_dino import REAL, REAL_SIZES, TINY, draw, sample, tiny_sizes
from tests.support.reference import Case, assert_close, hub_file, slow_but

RECORDED = Case("pytorch", "dino")


def loaded(variant, source):
    backbone = dino.Dino(variant, BackboneSettings())
    backbone(tf.zeros([1, 32, 32, 3]))
    return backbone, load_for_config(source, {"encoder": backbone})


def features(backbone, size):
    tokens = backbone.transform(tf.constant(draw("image", (*size, 3)))[None]).numpy()
    width = dino.VARIANTS[backbone.variant].width
    return sample(tokens[..., -width:].reshape(-1, width))


@pytest.fixture
def tiny_file(monkeypatch, tmp_path):
    """Shrinks every variant, and writes a library's file of that size."""

    def write(name):
        for variant, shape in dino.VARIANTS.items():
            gate = TINY[name][1] if shape.gated else 0
            tiny = shape._replace(width=32, depth=2, heads=2, hidden_width=gate, trained_side=5)
            monkeypatch.setitem(dino.VARIANTS, variant, tiny)
        shapes = json.loads(str(RECORDED[f"{name}/shapes"]))
        save_file({k: draw(k, shape) for k, shape in shapes.items()}, tmp_path / "a.safetensors")
        return str(tmp_path / "a.safetensors")

    return write


@pytest.mark.parametrize("name", TINY)
def test_every_naming_gives_its_librarys_features(name, tiny_file):
    backbone, report = loaded(TINY[name][0], tiny_file(name))
    assert report.unused == []
    assert all("detail" in key for key in report.not_loaded)
    for size, expected in zip(tiny_sizes(backbone.variant), RECORDED[name], strict=True):
        assert_close(features(backbone, size), expected)


@pytest.mark.parametrize("name", slow_but("facebook/dinov2-small", REAL))
def test_published_weights_give_their_librarys_features(name):
    hub_file(name)
    backbone, _ = loaded(REAL[name], f"hf://{name}")
    for size, expected in zip(REAL_SIZES, RECORDED[name], strict=True):
        np.testing.assert_allclose(features(backbone, size), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("library", ["transformers", "timm"])
@pytest.mark.parametrize(
    ("file", "variant"),
    [("v2", "dinov2_small_registers"), ("v2 registers", "dinov2_small"), ("v3", "dinov2_small")],
)
def test_a_sibling_is_refused_and_named(library, file, variant, tiny_file):
    name = f"{library} {file}"
    with pytest.raises(WeightsError, match=f'They fit name: "{TINY[name][0]}"'):
        loaded(variant, tiny_file(name))
