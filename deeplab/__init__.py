"""Panoptic segmentation with the DeepLab family of models.

run = deeplab.train("export")
prediction = run.predictor("photo.jpg")
"""

import importlib
import os
import platform
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from deeplab.inference.predictor import Predictor
    from trainer.api import Run, evaluate, train

__all__ = ["Predictor", "Run", "evaluate", "train"]

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# On gs://, TensorFlow would otherwise fetch 64 MiB for each read, however small.
os.environ.setdefault("GCS_READ_CACHE_BLOCK_SIZE_MB", "0")
if platform.machine() == "x86_64":
    # TensorFlow turns oneDNN on only for the newest processors. Older ones gain several times.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def __getattr__(name: str) -> Any:
    """Puts off TensorFlow's import, which takes seconds, until it is needed."""
    if name not in __all__:
        raise AttributeError(f"module 'deeplab' has no attribute {name!r}")
    module = "deeplab.inference.predictor" if name == "Predictor" else "trainer.api"
    return getattr(importlib.import_module(module), name)
