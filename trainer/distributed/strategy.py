"""Chooses the devices of a job, and feeds them."""

import signal
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context as eager_context

from deeplab.errors import ConfigError, some_of
from deeplab.io.storage import first_line
from deeplab.ops import gpus
from deeplab.ops.replicas import distribute_values, is_default, local_replicas
from deeplab.ops.xla import native_log_hidden
from trainer.distributed.cluster import Cluster, find_cluster
from trainer.distributed.workers import Workers

MakeDataset = Callable[[tf.distribute.InputContext], tf.data.Dataset]

_BARRIER_MILLISECONDS = 600_000


class Devices:
    def __init__(self, strategy: tf.distribute.Strategy, *, remote: bool = False) -> None:
        """`remote` devices belong to other hosts, which run no Python."""
        self.strategy, self._remote = strategy, remote
        self.replicas = strategy.num_replicas_in_sync
        self.workers = Workers(strategy)
        if is_default(strategy):
            self.kind = "GPU" if tf.config.list_logical_devices("GPU") else "CPU"
        else:
            self.kind = tf.DeviceSpec.from_string(strategy.extended.worker_devices[0]).device_type

    def __str__(self) -> str:
        text, workers = self.kind, self.workers
        if self.kind == "GPU":
            names = {gpus.name_of(gpu) for gpu in tf.config.get_visible_devices("GPU")}
            text += f" ({', '.join(sorted(names))})"
        text = text if self.replicas == 1 else f"{self.replicas} x {text}"
        return f"{text}; worker {workers.index} of {workers.count}" if workers.count > 1 else text

    def distribute(self, make_dataset: MakeDataset) -> Any:
        """An iterable of distributed batches. Each worker reads only those of its own replicas."""
        if not self._remote:
            return self.strategy.distribute_datasets_from_function(make_dataset)
        context = tf.distribute.InputContext(num_replicas_in_sync=self.replicas)
        return self._send(iter(make_dataset(context)))

    def _send(self, batches: Iterator[Any]) -> Iterator[Any]:
        while True:
            yield distribute_values(self.strategy, [next(batches) for _ in range(self.replicas)])


def check_batch_size(batch_size: int, replicas: int, accumulation_steps: int) -> None:
    if spare := batch_size % (unit := replicas * accumulation_steps):
        sizes = [size for size in (batch_size - spare, batch_size - spare + unit) if size]
        parts = [f"{replicas} devices"] * (replicas > 1)
        parts += [f"{accumulation_steps} accumulation_steps"] * (accumulation_steps > 1)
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
        cluster = find_cluster()
        count = _select_gpus(num_gpus, cluster)
    if missing := gpus.missing_kernels():
        if not num_gpus:
            raise ConfigError(
                f"{missing} Install a TensorFlow 2.20 that was built for it, or pass --num_gpus=0 "
                f"for the CPU. --num_gpus={count} tries it all the same."
            )
        say(f"Note: {missing} They are compiled now, which may take half an hour, or fail.")
    if cluster:
        say(f"Waiting for the tasks of {cluster.spec.as_dict()}")
        devices = Devices(_join(cluster, count))
    else:
        with native_log_hidden():
            names = [d.name for d in tf.config.list_logical_devices("GPU" if count else "CPU")]
        alone = len(names) < 2
        devices = Devices(
            tf.distribute.get_strategy() if alone else tf.distribute.MirroredStrategy(names)
        )
    if count and (devices.kind != "GPU" or local_replicas(devices.strategy) < count):
        raise ConfigError(
            f"This task has {count} GPUs, but TensorFlow would train on {devices}. Check "
            "nvidia-smi, or pass --num_gpus=0 for the CPU."
        )
    return devices


def _select_gpus(wanted: int | None, cluster: Cluster | None) -> int:
    """Hides all but this task's own, and returns how many those are."""
    own = tf.config.list_physical_devices("GPU")
    if wanted is None and not own and (present := gpus.count_cuda_devices()):
        raise ConfigError(
            f"This machine has {present} NVIDIA GPUs, but TensorFlow cannot use them. Run "
            '`pip install ".[gpu]"` in the clone, or pass --num_gpus=0 for the CPU.'
        )
    if cluster and wanted != 0:
        share, spare = divmod(len(own), cluster.tasks_on_gpus)
        if spare:
            raise ConfigError(
                f"{cluster.tasks_on_gpus} tasks on a node cannot divide its {len(own)} GPUs. Start "
                "one task for each node, or one for each GPU."
            )
        own = own[cluster.rank_on_node % cluster.tasks_on_gpus * share :][:share]
    if wanted is not None and wanted > len(own):
        raise ConfigError(
            f"--num_gpus={wanted}, but TensorFlow sees {len(own)} GPUs. Check nvidia-smi and "
            "CUDA_VISIBLE_DEVICES, and install the `gpu` extra; or pass --num_gpus=0 for the CPU."
        )
    tf.config.set_visible_devices(own := own[:wanted], "GPU")
    return len(own)


def _join(cluster: Cluster, num_gpus: int) -> tf.distribute.Strategy:
    # The strategy counts GPUs only for its own kind of resolver. Untold, it takes one CPU.
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        cluster.spec,
        task_type=cluster.kind,
        task_id=cluster.number,
        num_accelerators={"GPU": num_gpus},
    )
    try:
        with native_log_hidden():
            strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
            counts = _exchange(cluster, str(num_gpus))
    except (tf.errors.OpError, ValueError) as error:
        raise ConfigError(
            f"{cluster.address} could not join the job: {first_line(error)} Check that its port is "
            "free and that every task was started anew, with the same list."
        ) from None
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # TensorFlow has just made it do nothing.
    if len(set(counts.values())) > 1:
        found = some_of(f"{address} has {count}" for address, count in counts.items())
        raise ConfigError(
            f"Every task needs as many GPUs, but {found}. Check them, or set --num_gpus."
        )
    return strategy


def _exchange(cluster: Cluster, text: str) -> dict[str, str]:
    """Each task's `text`. It takes no collective, which would hang if their devices differ."""
    runtime = eager_context.context()
    runtime.set_config_key_value(f"deeplab/{cluster.address}", text)
    texts = {a: runtime.get_config_key_value(f"deeplab/{a}") for a in cluster.addresses}
    runtime.wait_at_barrier(
        "deeplab", _BARRIER_MILLISECONDS
    )  # The chief holds them, and may leave.
    return texts


def _tpu(master: str) -> Devices:
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(master)
        # Data is read, and results are scored, by Python on this host.
        tf.config.experimental_connect_to_cluster(resolver, make_master_device_default=False)
        tf.tpu.experimental.initialize_tpu_system(resolver)
    except (tf.errors.OpError, ImportError, RuntimeError, ValueError) as error:
        raise ConfigError(
            f"--master={master}: no TPU could be reached. {first_line(error)} A TPU needs the "
            "tensorflow-tpu package in place of tensorflow; docs/distributed.md has the steps."
        ) from None
    return Devices(tf.distribute.TPUStrategy(resolver), remote=master != "local")
