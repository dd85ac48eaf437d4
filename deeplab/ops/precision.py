"""The type that activations are computed in."""

import tensorflow as tf

POLICIES = {"float32": "float32", "bfloat16": "mixed_bfloat16", "float16": "mixed_float16"}
AUTO = "auto"

_FIRST_GPU_WITH_BFLOAT16 = (8, 0)  # Ampere.


def resolve_precision(name: str) -> str:
    """`AUTO` is bfloat16 on TPUs and on GPUs that have it, and otherwise float32."""
    if name != AUTO:
        return name
    gpus = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    recent = [gpu.get("compute_capability", (0, 0)) >= _FIRST_GPU_WITH_BFLOAT16 for gpu in gpus]
    has_it = tf.config.list_logical_devices("TPU") or (recent and all(recent))
    return "bfloat16" if has_it else "float32"
