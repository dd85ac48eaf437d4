import pytest
import tensorflow as tf

from deeplab.ops.precision import resolve_precision


@pytest.mark.parametrize(
    ("gpus", "tpus", "expected"),
    [
        ([], [], "float32"),
        ([(7, 5)], [], "float32"),
        ([(9, 0), (7, 0)], [], "float32"),
        ([(8, 0), (9, 0)], [], "bfloat16"),
        ([], ["core"], "bfloat16"),
    ],
)
def test_auto_is_bfloat16_only_where_every_device_has_it(monkeypatch, gpus, tpus, expected):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: gpus)
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda _: tpus)
    monkeypatch.setattr(
        tf.config.experimental, "get_device_details", lambda gpu: {"compute_capability": gpu}
    )
    assert resolve_precision("auto") == expected
    assert resolve_precision("float16") == "float16"
