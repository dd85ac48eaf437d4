"""Chooses the devices of a job."""

import contextlib
import os
from collections.abc import Iterator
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
    with _stderr_closed():
        devices = _find_devices(num_gpus, master)
        tf.function(tf.negative, jit_compile=True)(1.0)  # XLA announces its first compilation.
    return devices


@contextlib.contextmanager
def _stderr_closed() -> Iterator[None]:
    """Hides start-up lines of TensorFlow's C++ that do not heed TF_CPP_MIN_LOG_LEVEL=3."""
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "3":
        yield
        return
    with open(os.dup(2), "w") as original, open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)


def _find_devices(num_gpus: int | None, master: str | None) -> Devices:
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
