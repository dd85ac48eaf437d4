"""A transformer that is frozen, partly tuned or fully tuned."""

import re

import numpy as np
import orbit
import pytest
import tensorflow as tf

from deeplab.backbones.dino import Dino
from deeplab.errors import ConfigError
from tests.support.cli import journal, tensors, tiny_flags
from tests.support.models import config_of, tiny_model, values_of
from trainer.training.step import TrainingStep

pytestmark = pytest.mark.usefixtures("tiny_dino")

SOLVER = "trainer_options.solver_options"
DINO = 'model_options.backbone={name: "dinov2_small"}'
FROZEN = f"{SOLVER}.backbone_learning_rate_multiplier=0"


@pytest.mark.parametrize(
    ("overrides", "shares"),  # Of the embedding, and of the three blocks.
    [
        ([f"{SOLVER}.backbone_layer_decay=0.5"], [0.125, 0.25, 0.5, 1]),
        ([f"{SOLVER}.backbone_tuned_blocks=2"], [0, 0, 1, 1]),
        ([FROZEN], [0, 0, 0, 0]),
    ],
)
def test_each_block_learns_at_its_rate_and_a_frozen_one_has_no_state(overrides, shares):
    model = tiny_model(DINO, *overrides, method="box_deeplab")
    step = TrainingStep(model, config_of(model), orbit.utils.create_global_step())
    before = values_of(model.network)
    for optimizer in step.optimizers:  # Adam's first step is the rate itself.
        optimizer.update([tf.ones(v.shape) for v in optimizer.variables], tf.constant(0))

    for key, values in values_of(model.network).items():
        if "moving" in key:
            continue
        block = re.match(r"encoder/blocks/(\d)", key)
        share = shares[int(block[1]) + 1] if block else 1
        share = {"encoder/embedding": shares[0], "encoder/norm": shares[-1]}.get(
            "/".join(key.split("/")[:2]), share
        )
        np.testing.assert_allclose(before[key] - values, 0.01 * share, atol=1e-6, err_msg=key)
        assert any(name.endswith(f"/m/{key}") for name in step.state()) == bool(share), key


def test_layerwise_fields_need_a_transformer_that_learns():
    decay = f"{SOLVER}.backbone_layer_decay=0.5"
    with pytest.raises(ConfigError, match="not a transformer"):
        tiny_model(decay)
    with pytest.raises(ConfigError, match="frozen backbone"):
        tiny_model(DINO, FROZEN, decay)
    with pytest.raises(ConfigError, match="at most the depth, 3"):
        tiny_model(f"{SOLVER}.backbone_tuned_blocks=4", method="eomt")


def test_rotary_positions_have_no_table_to_size():
    with pytest.raises(ConfigError, match="trained_side: has no effect"):
        tiny_model("model_options.backbone.name=dinov3_small", method="eomt")


def test_kept_features_teach_what_the_backbone_would_and_resume_exactly(deeplab, monkeypatch):
    def train(name, *overrides):
        flags = tiny_flags(
            *(DINO, FROZEN, f"{SOLVER}.optimizer=sgd", f"experiment_name={name}"),
            *("train_dataset_options.echo={steps: 1 times: 3}", *overrides),
            method="box_deeplab",
        )
        return deeplab("train", *flags, "--mode=train").succeeded().out

    assert "The first 1 of every 3 steps run the backbone" in train("kept")
    whole = tensors("runs/kept/ckpt-4")
    for path in tf.io.gfile.glob("runs/kept/ckpt-4.*"):
        tf.io.gfile.remove(path)
    assert "Restored step 2" in train("kept", "train_dataset_options.echo.cache_megabytes=0")
    np.testing.assert_equal(tensors("runs/kept/ckpt-4"), whole)

    monkeypatch.setattr(Dino, "encode", None)
    train("plain")
    kept, plain = (
        [e["train_total_loss"] for e in journal("train", f"runs/{n}")] for n in ("kept", "plain")
    )
    assert kept == pytest.approx(plain, rel=1e-3)  # Kept features are float16.
