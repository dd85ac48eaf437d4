"""Which GPUs a job takes. TensorFlow's own strategies run, over GPUs that are only reported."""

import contextlib
import json
import platform
import random
from unittest import mock

import pytest
import tensorflow as tf

from deeplab.errors import ConfigError
from deeplab.ops import gpus
from deeplab.ops.replicas import distribute_values, on_replicas
from tests.support.processes import Process, cluster
from trainer.distributed.cluster import Cluster
from trainer.distributed.strategy import _select_gpus, choose_devices


def with_gpus(count, capability=(9, 0), then=""):
    install = f"from tests.support import fake_gpus as f; f.install({count}, {capability})"
    return f"{install}\n{then}\nf.describe_devices()"


def assert_two_gpus_each(workers, cards):
    for number, worker in enumerate(workers):
        assert json.loads(worker.result().succeeded().out) == {
            "banner": f"4 x GPU (Fake); worker {number} of 2",
            "replicas": [f"/job:worker/replica:0/task:{number}/device:GPU:{n}" for n in (0, 1)],
            "cards": cards[number],
        }


@pytest.mark.slow
def test_under_tf_config_each_worker_gets_its_gpus(deeplab):
    with cluster([], [], preludes=[with_gpus(2)] * 2) as workers:
        assert_two_gpus_each(workers, ["01", "01"])


@pytest.mark.slow
def test_a_worker_that_has_lost_its_gpus_stops_the_job(deeplab):
    with cluster([], [], preludes=[with_gpus(2), with_gpus(0)]) as workers:
        for worker in workers:
            worker.result().refused("Every task needs as many GPUs", "has 2", "has 0")


# Both nodes are this machine, so the second needs another port.
OTHER_PORT = """from trainer.distributed.cluster import _Slurm
listed = _Slurm.addresses
_Slurm.addresses = lambda self, port: [listed(self, port + n)[n] for n in (0, 1)]"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("nodes", "tasks", "prelude", "more", "cards"),
    [
        ("localhost,127.0.0.1", "1(x2)", with_gpus(2, then=OTHER_PORT), {}, ["01", "01"]),
        ("localhost", "2", with_gpus(4), {}, ["01", "23"]),
        ("localhost", "2", with_gpus(2), {"SLURM_GPUS_PER_TASK": "h100:2"}, ["01", "01"]),
    ],
    ids=["a task for each node", "tasks that see all of a node", "tasks with their own GPUs"],
)
def test_under_slurm_each_task_gets_its_gpus(deeplab, nodes, tasks, prelude, more, cards):
    step = {"NUM_TASKS": "2", "NODELIST": nodes, "TASKS_PER_NODE": tasks}
    variables = {f"SLURM_STEP_{name}": value for name, value in step.items()} | more
    variables |= {"SLURM_JOB_ID": str(random.randrange(600)), "no_proxy": "localhost,127.0.0.1"}
    with contextlib.ExitStack() as stack:
        processes = (Process([], prelude, SLURM_PROCID=rank, **variables) for rank in "01")
        assert_two_gpus_each([stack.enter_context(process) for process in processes], cards)


@pytest.fixture
def cards(monkeypatch):
    """Eight of them, of which `set_visible_devices` notes the chosen."""
    chosen = list(range(8))
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: list(range(8)))
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: chosen)
    monkeypatch.setattr(
        tf.config, "set_visible_devices", lambda own, kind: chosen.__setitem__(slice(None), own)
    )
    return chosen


def test_a_task_for_each_gpu_takes_one_and_an_uneven_share_is_refused(cards):
    assert _select_gpus(None, Cluster(None, "worker", 13, rank_on_node=5, tasks_on_gpus=8)) == 1
    assert cards == [5]
    with pytest.raises(ConfigError, match="3 tasks on a node cannot divide its 8 GPUs"):
        _select_gpus(None, Cluster(None, "worker", 0, tasks_on_gpus=3))


@pytest.mark.parametrize(
    ("capability", "message"),
    [((12, 0), "6 to 9, and the RTX has 12.0.*--num_gpus=0"), ((8, 6), "would train on CPU")],
)
def test_gpus_that_cannot_or_would_not_be_used_stop_the_job(cards, capability, message):
    details = {"device_name": "RTX", "compute_capability": capability}
    built = {"cuda_compute_capabilities": ["sm_60", "sm_70", "sm_80", "sm_89", "compute_90"]}
    with (
        mock.patch.object(tf.config.experimental, "get_device_details", return_value=details),
        mock.patch.object(tf.sysconfig, "get_build_info", return_value=built),
        pytest.raises(ConfigError, match=message),
    ):
        choose_devices()


def test_gpus_that_tensorflow_does_not_see_stop_the_job_unless_the_cpu_is_asked_for(monkeypatch):
    monkeypatch.setattr(gpus, "count_cuda_devices", lambda: 2)
    with pytest.raises(ConfigError, match=r"2 NVIDIA GPUs.*\[gpu\]"):
        choose_devices()
    assert str(choose_devices(num_gpus=0)) == "CPU"


@pytest.mark.parametrize(
    ("system", "machine", "phrase"), [("Windows", "AMD64", "WSL 2"), ("Darwin", "x86_64", "Colab")]
)
def test_a_system_without_a_build_is_told_the_way_round(deeplab, system, machine, phrase):
    with mock.patch.multiple(platform, system=lambda: system, machine=lambda: machine):
        deeplab("train", "--config_file=a").refused(phrase)


def test_a_strategy_of_one_replica_still_runs_the_function_itself():
    """As it must on a TPU of one core, where the function would otherwise run on the host."""
    strategy, seen = tf.distribute.MirroredStrategy(["CPU:0"]), []

    def double(value):
        seen.append(tf.distribute.get_strategy())
        return 2 * value

    assert (
        on_replicas(double, strategy, xla=False)(distribute_values(strategy, [tf.constant(3)])) == 6
    )
    assert seen == [strategy]
