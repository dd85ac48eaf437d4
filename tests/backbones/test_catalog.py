import numpy as np
import pytest
import tensorflow as tf

from deeplab.backbones.base import BackboneSettings
from deeplab.backbones.catalog import BACKBONES
from deeplab.layers.dropout import Dropout
from deeplab.ops.randomness import seeded
from deeplab.pipeline.targets import TargetOptions
from tests.support.models import config_of, tiny_model
from trainer.runner_utils import create_dataset

NARROW = {
    "stem_width_multiplier": 0.0625,
    "backbone_width_multiplier": 0.03125,
    "backbone_layer_multiplier": 0.34,
    "transformer_width_multiplier": 0.03,
}
# These differ from a smaller sibling only by a row of numbers.
LARGE = (
    "resnet101",
    *(f"efficientnet_b{n}" for n in range(1, 8)),
    *(f"convnext_{size}" for size in ("small", "base", "large", "xlarge")),
    *(name for name in BACKBONES if "moat" in name and name != "tiny_moat0"),
    *(name for name in BACKBONES if name.startswith("dino") and not name.endswith("small")),
)


def narrow(name):
    return {key: value for key, value in NARROW.items() if key in BACKBONES[name].settings}


@pytest.mark.parametrize("name", [name for name in BACKBONES if name not in LARGE])
def test_features_have_the_strides_that_are_stated(name):
    family = BACKBONES[name]
    settings = BackboneSettings(output_stride=family.output_strides[0], **narrow(name))
    backbone = family.build(name, settings)
    features = backbone(tf.zeros([1, 33, 48, 3]))
    for key, stride in backbone.strides.items():
        assert features[key].shape[1:3] == (-(-33 // stride), -(-48 // stride)), key
    assert len(backbone.variables_by_key()) == len(backbone.weights)


@pytest.mark.parametrize("method", ["panoptic_deeplab", "kmax_deeplab"])
@pytest.mark.parametrize(
    "name", ["mobilenet_v3_small", "convnext_tiny", "max_deeplab_s", "dinov2_small", "tiny_moat0"]
)
def test_any_backbone_serves_either_head(name, method, tiny_dino):
    options = " ".join(f"{key}: {value}" for key, value in narrow(name).items())
    model = tiny_model(f"model_options.backbone={{name: '{name}' {options}}}", method=method)
    for variable in model.network.trainable_weights:
        if variable.name == "gamma":  # At their initial zeros they would block gradients.
            variable.assign(tf.ones(variable.shape))
    batch = next(iter(create_dataset(config_of(model).train_dataset_options, True)))
    _, backbone = model.parameter_groups(1.0)
    kernels = {key: v for key, v in backbone.variables.items() if key.endswith("kernel")}

    with tf.GradientTape() as tape, seeded(tf.constant([0, 0])):
        outputs = model.forward(batch.image, training=True)
        total = sum(model.losses(model.targets(batch.label, TargetOptions()), outputs).values())

    gradients = tape.gradient(total, kernels, unconnected_gradients="zero")
    assert all(np.isfinite(gradient).all() for gradient in gradients.values())
    assert not [key for key, gradient in gradients.items() if not np.any(gradient)]


def test_drop_path_rises_stage_by_stage_from_stride_16():
    settings = BackboneSettings(drop_path_keep_prob=0.6, drop_path_schedule="linear")
    backbone = BACKBONES["resnet50"].build("resnet50", settings)
    rates = [part.rate for _, part in backbone.walk() if isinstance(part, Dropout)]
    assert rates == pytest.approx([0] * 8 + [0.3] * 6 + [0.4] * 2)


def test_drop_path_drops_whole_examples_and_keeps_the_mean_at_any_batch_size():
    layer = Dropout(0.25, whole_examples=True)
    with seeded(tf.constant([1, 2])):
        run = tf.function(
            lambda x: layer(x, training=True), input_signature=[tf.TensorSpec([None, 2, 2, 1])]
        )
        values = run(tf.ones([4000, 2, 2, 1])).numpy().reshape(4000, -1)
    assert (values == values[:, :1]).all()
    assert (values.mean(), (values == 0).mean()) == pytest.approx((1, 0.25), abs=0.03)
