"""Chooses the devices of a job, and feeds them."""

import signal
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from deeplab.errors import ConfigError
from deeplab.ops.quiet import native_log_hidden
from deeplab.ops.replicas import deal
from trainer.cluster import find_cluster
from trainer.workers import Workers

MakeDataset = Callable[[tf.distribute.InputContext], tf.data.Dataset]


class Devices:
    def __init__(
        self, strategy: tf.distribute.Strategy, kind: str, *, remote: bool = False
    ) -> None:
        """`remote` devices belong to other hosts, which run no Python."""
        self.strategy, self.kind, self._remote = strategy, kind, remote
        self.replicas = strategy.num_replicas_in_sync
        self.workers = Workers(strategy)

    def __str__(self) -> str:
        text = self.kind if self.replicas == 1 else f"{self.replicas} x {self.kind}"
        workers = self.workers
        return f"{text}; worker {workers.index} of {workers.count}" if workers.count > 1 else text

    def distribute(self, make_dataset: MakeDataset) -> Any:
        """An iterable of distributed batches. Each worker reads only those of its own replicas."""
        if not self._remote:
            return self.strategy.distribute_datasets_from_function(make_dataset)
        context = tf.distribute.InputContext(num_replicas_in_sync=self.replicas)
        return self._send(iter(make_dataset(context)))

    def _send(self, batches: Iterator[Any]) -> Iterator[Any]:
        while True:
            yield deal(self.strategy, [next(batches) for _ in range(self.replicas)])


def check_batch_size(batch_size: int, replicas: int, passes: int) -> None:
    if spare := batch_size % (unit := replicas * passes):
        sizes = [size for size in (batch_size - spare, batch_size - spare + unit) if size]
        parts = [f"{replicas} devices"] * (replicas > 1)
        parts += [f"{passes} accumulation_steps"] * (passes > 1)
        raise ConfigError(
            f"train_dataset_options.batch_size: {batch_size} does not divide among "
            f"{' times '.join(parts)}. Use {' or '.join(map(str, sizes))}."
        )


def choose_devices(
    num_gpus: int | None = None, master: str | None = None, say: Callable[[str], None] = print
) -> Devices:
    """Call it before TensorFlow has run anything: a cluster cannot be joined later."""
    if master and num_gpus:
        raise ConfigError("--master selects a TPU, so it cannot be combined with --num_gpus.")
    if master:
        return _tpu(master)
    with native_log_hidden():
        kind, cluster = _select_gpus(num_gpus), find_cluster()
    if cluster:
        say(f"Waiting for the tasks of {cluster.cluster_spec().as_dict()}")
        return Devices(_join(cluster), kind)
    with native_log_hidden():
        devices = tf.config.list_logical_devices(kind[:3])
    if len(devices) == 1:
        return Devices(tf.distribute.get_strategy(), kind)
    return Devices(tf.distribute.MirroredStrategy([device.name for device in devices]), kind)


def _select_gpus(wanted: int | None) -> str:
    """Returns the kind of device that is left."""
    gpus = tf.config.list_physical_devices("GPU")
    count = len(gpus) if wanted is None else wanted
    if count > len(gpus):
        raise ConfigError(
            f"--num_gpus={count}, but TensorFlow sees {len(gpus)} GPUs. Check nvidia-smi and "
            "CUDA_VISIBLE_DEVICES, and install the `gpu` extra; or pass --num_gpus=0 for the CPU."
        )
    if count < len(gpus):
        tf.config.set_visible_devices(gpus[:count], "GPU")
    if not count:
        return "CPU"
    return f"GPU ({tf.config.experimental.get_device_details(gpus[0]).get('device_name')})"


def _join(cluster: tf.distribute.cluster_resolver.ClusterResolver) -> tf.distribute.Strategy:
    try:
        with native_log_hidden():
            strategy = tf.distribute.MultiWorkerMirroredStrategy(cluster)
    except (tf.errors.OpError, ValueError) as error:
        address = cluster.cluster_spec().task_address(cluster.task_type, cluster.task_id)
        raise ConfigError(
            f"{address} could not join the job: {_first_line(error)} Check that its port is free "
            "and that every task was started anew, with the same list."
        ) from None
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # TensorFlow has just made it do nothing.
    return strategy


def _tpu(master: str) -> Devices:
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(master)
        # Data is read, and results are scored, by Python on this host.
        tf.config.experimental_connect_to_cluster(resolver, make_master_device_default=False)
        tf.tpu.experimental.initialize_tpu_system(resolver)
    except (tf.errors.OpError, ImportError, RuntimeError, ValueError) as error:
        cause = _first_line(error)
        raise ConfigError(f"--master={master}: no TPU could be reached. {cause}") from None
    return Devices(tf.distribute.TPUStrategy(resolver), "TPU core", remote=master != "local")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
