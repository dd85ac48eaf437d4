"""Whether this machine's GPUs can be used. TensorFlow says so only in a log that is hidden."""

import ctypes
import re

import tensorflow as tf


def count_cuda_devices() -> int:
    """As NVIDIA's driver counts them, whether or not TensorFlow found its libraries."""
    try:
        driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    except OSError:
        return 0
    has_failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if has_failed else count.value


def name_of(gpu: tf.config.PhysicalDevice) -> str:
    return tf.config.experimental.get_device_details(gpu).get("device_name", "unnamed")


def missing_kernels() -> str:
    """Names a visible GPU for which this build of TensorFlow has no kernels, if there is one."""
    built = tf.sysconfig.get_build_info().get("cuda_compute_capabilities", [])
    majors = {int(re.sub(r"\D", "", name)) // 10 for name in built}  # 9 for "compute_90".
    for gpu in tf.config.get_visible_devices("GPU") if majors else []:
        capability = tf.config.experimental.get_device_details(gpu).get("compute_capability")
        if capability and capability[0] not in majors:
            return (
                f"This TensorFlow has kernels for compute capability {min(majors)} to "
                f"{max(majors)}, and the {name_of(gpu)} has {capability[0]}.{capability[1]}."
            )
    return ""
