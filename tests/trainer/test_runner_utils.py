import keras
import numpy as np
import pytest
import tensorflow as tf

from deeplab.errors import ConfigError
from deeplab.weights.checkpoint import checkpoint_of
from deeplab.weights.pretrained_config import PYTORCH_IMAGENET
from tests.support.cli import tiny_config
from tests.support.models import changed_keys, tiny_model, values_of
from tests.support.reference import make_info
from trainer.runner_utils import (
    check_if_variable_in_backbone,
    create_dataset,
    create_loss_metric_dict,
    maybe_load_checkpoint,
)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A checkpoint in which every value differs from a new model's, and those values."""
    network = tiny_model().network
    network.encoder.adopt(PYTORCH_IMAGENET)
    for variable in network.weights:
        variable.assign(variable + 0.5)
    prefix = tmp_path_factory.mktemp("saved") / "ckpt-10"
    return checkpoint_of(network.checkpoint_items).write(str(prefix)), values_of(network)


@pytest.mark.parametrize("path", ["", None])
def test_an_empty_path_loads_nothing(path):
    assert maybe_load_checkpoint(path, {}) is None


def test_an_encoder_is_required():
    with pytest.raises(ValueError, match="encoder"):
        maybe_load_checkpoint("anywhere", {"decoder": object()})


@pytest.mark.parametrize("suffix", ["", ".index"])
def test_weights_and_their_conventions_come_back(saved, suffix, capsys):
    prefix, values = saved
    network = tiny_model().network
    maybe_load_checkpoint(prefix + suffix, network.checkpoint_items)
    np.testing.assert_equal(values_of(network), values)
    assert network.encoder.conventions == PYTORCH_IMAGENET
    assert network.encoder.stem.norm.epsilon == 1e-5
    assert f"{len(values)} of {len(values)} variables loaded" in capsys.readouterr().out


def test_a_folder_means_its_highest_step_even_without_a_state_file(tmp_path):
    variable = tf.Variable(0.0)
    for step in (9, 100, 20):
        variable.assign(step)
        tf.train.Checkpoint(encoder=tf.train.Checkpoint(w=variable)).write(
            f"{tmp_path}/ckpt-{step}"
        )
    maybe_load_checkpoint(str(tmp_path), {"encoder": tf.train.Checkpoint(w=variable)})
    assert variable.numpy() == 100


@pytest.mark.parametrize("wrapped", [False, True])
def test_stock_keras_layers_load_too(tmp_path, wrapped):
    first, second = (keras.Sequential([keras.Input([3]), keras.layers.Dense(2)]) for _ in range(2))
    root = {"backbone": tf.train.Checkpoint(_encoder=first)} if wrapped else {"encoder": first}
    prefix = tf.train.Checkpoint(**root).write(str(tmp_path / "ckpt"))
    assert len(maybe_load_checkpoint(prefix, {"encoder": second}).loaded) == 2
    np.testing.assert_equal(second.get_weights(), first.get_weights())


def test_class_layers_of_another_size_start_fresh(saved, capsys):
    prefix, values = saved
    network = tiny_model(info=make_info(7, things=[0])).network
    before = values_of(network)
    maybe_load_checkpoint(prefix, network.checkpoint_items)
    fresh = values.keys() - changed_keys(before, values_of(network))
    assert fresh == {"semantic_last_layer/kernel", "semantic_last_layer/bias"}
    printed = capsys.readouterr().out
    assert "start fresh" in printed
    assert "semantic_last_layer/bias [5] in the file, [7] here" in printed


def test_missing_and_unused_modules_are_named(saved, capsys):
    maybe_load_checkpoint(saved[0], tiny_model(method="deeplab_v3").network.checkpoint_items)
    missing, unused = capsys.readouterr().out.split("unused in the file")
    assert "deeplab_v3_aspp/" in missing
    assert "instance_decoder/" in unused


@pytest.mark.parametrize(
    "backbone",
    [
        "name: 'mobilenet_v3_small'",
        "name: 'resnet50' backbone_width_multiplier: 0.0625 backbone_layer_multiplier: 0.34",
    ],
)
def test_another_backbones_weights_are_refused_and_change_nothing(saved, backbone):
    network = tiny_model(f"model_options.backbone={{{backbone}}}").network
    before = values_of(network)
    with pytest.raises(ValueError, match="another backbone"):
        maybe_load_checkpoint(saved[0], network.checkpoint_items)
    assert not changed_keys(before, values_of(network))


def test_ruined_and_damaged_checkpoints_are_refused(tmp_path):
    items = {"encoder": tf.train.Checkpoint(w=tf.Variable([np.nan] * 50))}
    prefix = tf.train.Checkpoint(**items).write(str(tmp_path / "ckpt"))
    with pytest.raises(ValueError, match="NaN or infinite values, in encoder/w"):
        maybe_load_checkpoint(prefix, items)
    for path in sorted(tmp_path.iterdir()):
        path.write_bytes(path.read_bytes()[:60])
        with pytest.raises(ValueError, match="ckpt is damaged"):
            maybe_load_checkpoint(prefix, items)


def test_create_dataset_sends_only_a_photo_and_a_label():
    options = tiny_config().train_dataset_options
    dataset = create_dataset(options, is_training=True)
    assert list(dataset.element_spec) == [
        tf.TensorSpec([2, 33, 33, 3], tf.uint8),
        tf.TensorSpec([2, 33, 33], tf.int32),
    ]
    panoptic, semantic = next(iter(dataset)), next(iter(create_dataset(options, True, True)))
    assert (panoptic.label % 1000).numpy().any()
    np.testing.assert_array_equal(semantic.label, panoptic.label // 1000 * 1000)
    assert sum(len(batch.name) for batch in create_dataset(options, is_training=False)) == 10


def test_create_dataset_checks_its_options():
    with pytest.raises(ConfigError, match="crop_size"):
        create_dataset(tiny_config("train_dataset_options.crop_size=").train_dataset_options, True)


def test_loss_metrics_are_named_float32_means():
    metrics = create_loss_metric_dict(["a", "b"], prefix="eval_")
    for value in (1.0, 4.0):
        metrics["a"].update_state(value)
    assert [(m.name, m.dtype) for m in metrics.values()] == [
        ("eval_a", "float32"),
        ("eval_b", "float32"),
    ]
    assert [float(metric.result()) for metric in metrics.values()] == [2.5, 0]


@pytest.mark.parametrize("attribute", ["path", "name"])
def test_backbone_variables_are_told_apart_although_names_repeat(attribute):
    network = tiny_model().network
    names = [getattr(variable, attribute) for variable in network.encoder.trainable_variables]
    for key, variable in network.variables_by_key().items():
        if variable.trainable:
            in_backbone = check_if_variable_in_backbone(variable, "resnet50", names)
            assert in_backbone == key.startswith("encoder/"), key
