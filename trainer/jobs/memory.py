"""Running out of memory, as a message that names the settings to change."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf

from deeplab.errors import TrainingError

TRAINING = """Training ran out of memory. These need less, the first three at the same batch size:
  trainer_options.precision: "bfloat16"
  trainer_options.recompute_gradients: true
  trainer_options.accumulation_steps: 2, or more
  a smaller train_dataset_options.batch_size or crop_size"""

EVALUATION = """Evaluation ran out of memory. It runs on whole images. These need less:
  eval_dataset_options.batch_size: 1
  a smaller eval_dataset_options.crop_size, to which larger images are shrunk
  fewer evaluator_options.eval_scales"""


@contextlib.contextmanager
def explaining_memory(advice: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, tf.errors.ResourceExhaustedError):
        raise TrainingError(advice) from None
