"""Makes TensorFlow's C layer report GPUs, so that all of its Python above believes in them."""

import json
import sys

from tensorflow.python import pywrap_tfe

from deeplab.errors import UserError


def install(count, capability=(9, 0)):
    from tensorflow.python.eager import context

    physical = [b"/physical_device:CPU:0", *(b"/physical_device:GPU:%d" % n for n in range(count))]
    details = {"device_name": "Fake", "compute_capability": "{}.{}".format(*capability)}
    pywrap_tfe.TF_ListPhysicalDevices = lambda: physical
    pywrap_tfe.TF_GetDeviceDetails = lambda index: dict(details)
    real_count, real_name = pywrap_tfe.TF_DeviceListCount, pywrap_tfe.TF_DeviceListName

    def logical(devices):
        names = [real_name(devices, n) for n in range(real_count(devices))]
        visible = context.context().get_visible_devices("GPU")
        return names + [names[0].replace("CPU:0", f"GPU:{n}") for n in range(len(visible))]

    pywrap_tfe.TF_DeviceListCount = lambda devices: len(logical(devices))
    pywrap_tfe.TF_DeviceListName = lambda devices, n: logical(devices)[n]
    pywrap_tfe.TF_DeviceListType = lambda devices, n: logical(devices)[n].split(":")[-2]


def describe_devices():
    """Prints what a job would train on, and ends the process."""
    import tensorflow as tf

    from trainer.distributed.strategy import choose_devices

    try:
        devices = choose_devices(say=lambda text: None)
    except UserError as error:
        sys.exit(str(error))
    own = devices.strategy.extended.worker_devices if devices.replicas > 1 else []
    cards = [gpu.name[-1] for gpu in tf.config.get_visible_devices("GPU")]
    print(json.dumps({"banner": str(devices), "replicas": own, "cards": "".join(cards)}))
    sys.exit()
