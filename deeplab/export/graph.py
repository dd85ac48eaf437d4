"""The whole of a `Predictor` as one TensorFlow function."""

import operator
from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf

from deeplab.inference.predictor import Predictor, map_present, undo_fit
from deeplab.ops.resize import resize_bilinear, resize_offsets
from deeplab.types import Size

INPUT = "input_tensor"

Runner = Callable[[np.ndarray], Mapping[str, np.ndarray]]
"""An exported model in its own runtime."""


def trace(
    predictor: Predictor, size: Size | None = None, *, pixel_outputs: bool = False
) -> tf.types.experimental.PolymorphicFunction:
    """From uint8 [H, W, 3] to [1, H, W] maps under DeepLab2's names."""
    architecture = predictor.architecture

    def predict(input_tensor: tf.Tensor) -> dict[str, tf.Tensor]:
        image_size = size or tf.shape(input_tensor)[:2]
        image, fitted = predictor.fit.image(tf.cast(input_tensor, tf.float32))
        if size:
            fitted = fixed_fit
        outputs = map_present(operator.itemgetter(0), predictor.forward(image[None]))
        maps = undo_fit(architecture.postprocess(outputs, predictor.fit.size), fitted, image_size)
        named = {"semantic_pred": maps.semantic, "semantic_scores": maps.class_score}
        if maps.category is not None and maps.instance is not None:
            divisor = architecture.info.label_divisor
            named["panoptic_pred"] = maps.category * divisor + maps.instance % divisor
            named |= {"instance_pred": maps.instance, "instance_scores": maps.instance_score}
        for name, values in architecture.pixel_outputs(outputs).items() if pixel_outputs else []:
            named[name] = _unfit_pixels(name, values[: fitted[0], : fitted[1]], image_size)
        return {name: values[None] for name, values in named.items()}

    fixed_fit = size and tuple(predictor.fit.fitted_size(tf.constant(size)).numpy().tolist())
    spec = tf.TensorSpec([*(size or (None, None)), 3], tf.uint8, INPUT)
    return tf.function(predict, input_signature=[spec], autograph=False)


def _unfit_pixels(name: str, values: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    if values.shape.rank == 2:
        return resize_bilinear(values[None, ..., None], size)[0, ..., 0]
    return (resize_offsets if name == "offset_map" else resize_bilinear)(values[None], size)[0]
