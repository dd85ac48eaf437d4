"""Saves a training step as XLA's input, with what a machine without TensorFlow needs to run it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf


def save(step: Any, batch: Mapping[str, tf.Tensor], stage: str, prefix: str) -> None:
    """`step` is a compiled `tf.function` of the batch.

    To keep the files small, they hold only two examples, and each variable's mean and deviation.
    """
    function = step.get_concrete_function(batch)
    variables = {id(variable.handle): variable for variable in function.variables}
    arguments: list[dict[str, Any]] = [{"batch": key} for key in sorted(batch)]
    for captured in function.captured_inputs:
        values = np.asarray(variables.get(id(captured), captured))
        moments = [float(np.mean(values)), float(np.std(values))]
        arguments.append({"shape": values.shape, "dtype": values.dtype.name, "moments": moments})
    program = step.experimental_get_compiler_ir(batch)(stage=stage)
    examples: dict[str, Any] = {key: np.asarray(values)[:2] for key, values in batch.items()}
    code = np.frombuffer(program.encode() if isinstance(program, str) else program, np.uint8)
    np.savez_compressed(f"{prefix}.npz", program=code, **examples)
    size = len(next(iter(batch.values())))
    description = {"stage": stage, "batch_size": size, "arguments": arguments}
    Path(f"{prefix}.json").write_text(json.dumps(description))
