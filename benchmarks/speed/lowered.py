"""Saves a training step as XLA's input, with what a machine without TensorFlow needs to run it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf


def save(step: Any, batch: Mapping[str, tf.Tensor], prefix: str) -> None:
    """`step` is a compiled `tf.function` of the batch.

    To keep the files small, they hold only two examples, and each variable's mean and deviation.
    """
    arguments: list[dict[str, Any]] = [{"batch": key} for key in sorted(batch)]
    for captured in step.get_concrete_function(batch).captured_inputs:
        if captured.dtype == tf.resource:
            dtype = captured._handle_data.shape_and_type[0].dtype
            captured = tf.raw_ops.ReadVariableOp(resource=captured, dtype=dtype)
        values = np.asarray(captured)
        moments = [float(np.mean(values)), float(np.std(values))]
        arguments.append({"shape": values.shape, "dtype": values.dtype.name, "moments": moments})
    program = step.experimental_get_compiler_ir(batch)(
        stage="hlo_serialized"
    )  # Both sides' TensorFlows have it.
    examples: dict[str, Any] = {key: np.asarray(values)[:2] for key, values in batch.items()}
    np.savez_compressed(f"{prefix}.npz", program=np.frombuffer(program, np.uint8), **examples)
    size = len(next(iter(batch.values())))
    description = {"batch_size": size, "arguments": arguments}
    Path(f"{prefix}.json").write_text(json.dumps(description))
