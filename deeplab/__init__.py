"""Panoptic segmentation with the DeepLab family of models.

prediction = deeplab.Predictor.from_run("runs/mine")("photo.jpg")
"""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from deeplab.inference.predictor import Predictor

__all__ = ["Predictor"]

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def __getattr__(name: str) -> Any:
    """Puts off TensorFlow's import, which takes seconds, until it is needed."""
    if name != "Predictor":
        raise AttributeError(f"module 'deeplab' has no attribute {name!r}")
    from deeplab.inference.predictor import Predictor

    return Predictor
