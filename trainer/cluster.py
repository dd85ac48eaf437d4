"""Finds the other processes of a job, in TF_CONFIG or in Slurm's variables."""

import json
import os

import tensorflow as tf

from deeplab.errors import ConfigError

_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


def find_cluster() -> tf.distribute.cluster_resolver.ClusterResolver | None:
    """None for a process that works alone."""
    if os.environ.get("TF_CONFIG"):
        return _from_tf_config(os.environ["TF_CONFIG"])
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
        return _from_slurm()
    return None


def _from_tf_config(text: str) -> tf.distribute.cluster_resolver.ClusterResolver | None:
    try:
        settings = json.loads(text)
        if not (jobs := settings.get("cluster")):
            return None
        kind, index = settings["task"]["type"], int(settings["task"]["index"])
        if kind == "evaluator":  # It watches the run's folder, and talks to no one.
            return None
        jobs.pop("evaluator", None)
        spec = tf.train.ClusterSpec(jobs)
        addresses = [address for job in spec.jobs for address in spec.job_tasks(job)]
        spec.task_address(kind, index)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ConfigError(
            f"TF_CONFIG cannot be used ({type(error).__name__}: {error}). Write it as {_EXAMPLE}"
        ) from None
    if others := sorted(jobs.keys() - {"chief", "worker"}):
        raise ConfigError(f'TF_CONFIG: "{others[0]}" tasks are not used. List only workers.')
    ports = (address.rpartition(":")[2] for address in addresses)
    if len(set(addresses)) < len(addresses) or not all(map(str.isdecimal, ports)):
        raise ConfigError(f"TF_CONFIG: each task needs a host:port of its own, not {addresses}.")
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        spec, task_type=kind, task_id=index
    )
    return resolver if len(addresses) > 1 else None


class _Slurm(tf.distribute.cluster_resolver.SlurmClusterResolver):
    def addresses(self, first_port: int) -> list[str]:
        """In the order of the ranks. `cluster_spec` would sort node10 before node9."""
        hosts = self._resolve_task_configuration().items()
        return [f"{host}:{first_port + n}" for host, tasks in hosts for n in range(tasks)]


def _from_slurm() -> tf.distribute.cluster_resolver.ClusterResolver:
    try:
        slurm = _Slurm(gpus_per_node=0, auto_set_gpu=False)  # Slurm itself assigns the GPUs.
        # Jobs that share a node must not share ports.
        addresses = slurm.addresses(20000 + int(os.environ.get("SLURM_JOB_ID", "0")) % 600 * 16)
    except (RuntimeError, ValueError) as error:
        raise ConfigError(f"{error} Start the job with srun, or set TF_CONFIG.") from None
    shares_nodes = len({address.rpartition(":")[0] for address in addresses}) < len(addresses)
    has_gpus = tf.config.list_physical_devices("GPU")
    if shares_nodes and has_gpus and "SLURM_GPUS_PER_TASK" not in os.environ:
        raise ConfigError(
            "Several Slurm tasks would use the same GPUs. Pass --ntasks-per-node=1 to srun: one "
            "task drives all of a node's GPUs."
        )
    spec, rank = tf.train.ClusterSpec({"worker": addresses}), int(os.environ["SLURM_PROCID"])
    return tf.distribute.cluster_resolver.SimpleClusterResolver(
        spec, task_type="worker", task_id=rank
    )
