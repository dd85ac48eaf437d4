"""Finds the other processes of a job, in TF_CONFIG or in Slurm's variables."""

import json
import os
from typing import NamedTuple

import tensorflow as tf

from deeplab.errors import ConfigError

_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


class Cluster(NamedTuple):
    """The tasks of a job, and this process's place among them."""

    spec: tf.train.ClusterSpec
    kind: str
    number: int
    rank_on_node: int = 0
    tasks_on_gpus: int = 1  # How many tasks see the same GPUs as this one, and must divide them.

    @property
    def address(self) -> str:
        return self.spec.task_address(self.kind, self.number)

    @property
    def addresses(self) -> list[str]:
        return [address for job in self.spec.jobs for address in self.spec.job_tasks(job)]


def find_cluster() -> Cluster | None:
    """None for a process that works alone."""
    if os.environ.get("TF_CONFIG"):
        return _from_tf_config(os.environ["TF_CONFIG"])
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
        return _from_slurm()
    return None


def _from_tf_config(text: str) -> Cluster | None:
    try:
        settings = json.loads(text)
        if not (jobs := settings.get("cluster")):
            return None
        kind, index = settings["task"]["type"], int(settings["task"]["index"])
        if kind == "evaluator":  # It watches the run's folder, and talks to no one.
            return None
        jobs.pop("evaluator", None)
        cluster = Cluster(tf.train.ClusterSpec(jobs), kind, index)
        addresses, _ = cluster.addresses, cluster.address
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ConfigError(
            f"TF_CONFIG cannot be used ({type(error).__name__}: {error}). Write it as {_EXAMPLE}"
        ) from None
    if others := sorted(jobs.keys() - {"chief", "worker"}):
        raise ConfigError(f'TF_CONFIG: "{others[0]}" tasks are not used. List only workers.')
    ports = (address.rpartition(":")[2] for address in addresses)
    if len(set(addresses)) < len(addresses) or not all(map(str.isdecimal, ports)):
        raise ConfigError(f"TF_CONFIG: each task needs a host:port of its own, not {addresses}.")
    return cluster if len(addresses) > 1 else None


class _Slurm(tf.distribute.cluster_resolver.SlurmClusterResolver):
    def addresses(self, first_port: int) -> list[str]:
        """In the order of the ranks. `cluster_spec` would sort node10 before node9."""
        hosts = self._resolve_task_configuration().items()
        return [f"{host}:{first_port + n}" for host, tasks in hosts for n in range(tasks)]


def _from_slurm() -> Cluster:
    try:
        slurm = _Slurm(gpus_per_node=0, auto_set_gpu=False)  # Slurm itself assigns the GPUs.
        # Jobs that share a node must not share ports.
        addresses = slurm.addresses(20000 + int(os.environ.get("SLURM_JOB_ID", "0")) % 600 * 16)
    except (RuntimeError, ValueError) as error:
        raise ConfigError(f"{error} Start the job with srun, or set TF_CONFIG.") from None
    rank, hosts = int(os.environ["SLURM_PROCID"]), [a.rpartition(":")[0] for a in addresses]
    sharing = 1 if _has_own_gpus() else hosts.count(hosts[rank])
    spec = tf.train.ClusterSpec({"worker": addresses})
    return Cluster(spec, "worker", rank, hosts[:rank].count(hosts[rank]), sharing)


def _has_own_gpus() -> bool:
    """Whether Slurm shows each task only its share of the node's GPUs."""
    visible = len(tf.config.list_physical_devices("GPU"))
    if per_task := os.environ.get("SLURM_GPUS_PER_TASK"):  # Such as "2" or "a100:2".
        return per_task.rpartition(":")[2] == str(visible)
    return visible < int(os.environ.get("SLURM_GPUS_ON_NODE", "0"))
