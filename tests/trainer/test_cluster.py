"""ImageResult a cluster. Nothing here connects to anything."""

import json
from unittest import mock

import pytest
import tensorflow as tf

from deeplab.errors import ConfigError
from trainer.distributed.cluster import find_cluster
from trainer.distributed.strategy import choose_devices

PAIR = {"chief": ["a:1"], "worker": ["b:1"], "evaluator": ["c:1"]}


def tf_config(jobs, kind="worker", index=0):
    return json.dumps({"cluster": jobs, "task": {"type": kind, "index": index}})


def test_an_evaluator_or_a_single_worker_works_alone(monkeypatch):
    for text in ("", "{}", tf_config(PAIR, "evaluator"), tf_config({"worker": ["a:1"]})):
        monkeypatch.setenv("TF_CONFIG", text)
        assert find_cluster() is None
    monkeypatch.setenv("TF_CONFIG", tf_config(PAIR))
    assert find_cluster().spec.as_dict() == {"chief": ["a:1"], "worker": ["b:1"]}


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("{'cluster': {}}", "JSONDecodeError"),
        (json.dumps({"cluster": PAIR}), "task"),
        (tf_config(PAIR, index=1), "index 1"),
        (tf_config({"worker": ["a:1"], "ps": ["b:1"]}), '"ps" tasks are not used'),
        (tf_config({"worker": ["a", "b"]}), "host:port"),
        (tf_config({"worker": ["a:1", "a:1"]}), "of its own"),
    ],
)
def test_a_faulty_tf_config_is_named(monkeypatch, text, phrase):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(ConfigError, match=f"TF_CONFIG.*{phrase}"):
        find_cluster()


def test_slurm_tasks_are_listed_in_the_order_of_their_ranks(monkeypatch):
    step = {"NUM_TASKS": "3", "NODELIST": "node[9-10]", "TASKS_PER_NODE": "2,1"}
    for name, value in step.items():
        monkeypatch.setenv(f"SLURM_STEP_{name}", value)
    monkeypatch.setenv("SLURM_PROCID", "2")
    monkeypatch.setenv("SLURM_JOB_ID", "601")
    cluster = find_cluster()
    assert cluster.spec.job_tasks("worker") == [
        "node9:20016",
        "node9:20017",
        "node10:20016",
    ]
    assert cluster.number == 2


@pytest.mark.parametrize("master", ["local", "my-pod"])
def test_a_tpu_is_set_up_and_a_remote_one_is_fed_from_this_host(monkeypatch, master):
    steps = mock.Mock()
    steps.strategy.return_value = tf.distribute.get_strategy()
    monkeypatch.setattr(tf.distribute.cluster_resolver, "TPUClusterResolver", steps.resolve)
    monkeypatch.setattr(tf.config, "experimental_connect_to_cluster", steps.connect)
    monkeypatch.setattr(tf.tpu.experimental, "initialize_tpu_system", steps.initialize)
    monkeypatch.setattr(tf.distribute, "TPUStrategy", steps.strategy)

    batches = iter(choose_devices(master=master).distribute(lambda _: tf.data.Dataset.counter()))

    assert [call[0] for call in steps.mock_calls] == [
        "resolve",
        "connect",
        "initialize",
        "strategy",
    ]
    steps.resolve.assert_called_once_with(master)
    assert [int(next(batches)) for _ in range(3)] == [0, 1, 2]
