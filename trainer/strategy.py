"""Chooses the devices of a job."""

from typing import NamedTuple

import tensorflow as tf

from deeplab.errors import ConfigError


class Devices(NamedTuple):
    strategy: tf.distribute.Strategy
    description: str
    xla: bool
    """Whether networks are compiled. On a CPU, TensorFlow's own kernels are much faster."""

    def check_batch_size(self, batch_size: int) -> None:
        replicas = self.strategy.num_replicas_in_sync
        if spare := batch_size % replicas:
            sizes = [size for size in (batch_size - spare, batch_size - spare + replicas) if size]
            raise ConfigError(
                f"train_dataset_options.batch_size: {batch_size} does not divide among {replicas} "
                f"devices. Use {' or '.join(map(str, sizes))}."
            )


def choose_devices(num_gpus: int | None = None, master: str | None = None) -> Devices:
    if master:
        if num_gpus:
            raise ConfigError("--master selects a TPU, so it cannot be combined with --num_gpus.")
        return _tpu(master)
    gpus = tf.config.list_physical_devices("GPU")
    count = len(gpus) if num_gpus is None else num_gpus
    if count > len(gpus):
        raise ConfigError(
            f"--num_gpus={count}, but TensorFlow sees {len(gpus)} GPUs. Check nvidia-smi and "
            "CUDA_VISIBLE_DEVICES, and install the `gpu` extra; or pass --num_gpus=0 for the CPU."
        )
    if count < len(gpus):
        tf.config.set_visible_devices(gpus[:count], "GPU")
    if not count:
        return Devices(tf.distribute.get_strategy(), "CPU", xla=False)
    model = tf.config.experimental.get_device_details(gpus[0]).get("device_name", "unknown")
    strategy = tf.distribute.MirroredStrategy() if count > 1 else tf.distribute.get_strategy()
    return Devices(strategy, f"{count} x GPU ({model})", xla=True)


def _tpu(master: str) -> Devices:
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(master)
        tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
    except (tf.errors.OpError, ImportError, RuntimeError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ConfigError(f"--master={master}: no TPU could be reached. {cause}") from None
    strategy = tf.distribute.TPUStrategy(resolver)
    return Devices(strategy, f"TPU ({strategy.num_replicas_in_sync} cores)", xla=True)
