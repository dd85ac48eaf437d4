"""A SavedModel, for TensorFlow and TensorFlow Serving."""

import tensorflow as tf

from deeplab.export import graph
from deeplab.inference.predictor import Predictor


def save(predictor: Predictor, folder: str) -> None:
    """The signature leaves out the logits, which for a large photo would run to gigabytes."""
    module = tf.Module()
    module.weights = [variable.value for variable in predictor.architecture.network.variables]
    module.__call__ = graph.trace(predictor, pixel_outputs=True)
    tf.saved_model.save(module, folder, signatures=graph.trace(predictor))


def load(folder: str) -> graph.Runner:
    model = tf.saved_model.load(folder)

    def run(image: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = model.signatures["serving_default"](**{graph.INPUT: tf.constant(image)})
        return {name: values.numpy() for name, values in outputs.items()}

    return run
