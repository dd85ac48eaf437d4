"""A SavedModel, for TensorFlow and TensorFlow Serving."""

import tensorflow as tf

from deeplab.export import graph
from deeplab.inference.chain import InferenceChain
from deeplab.inference.predictor import Predictor


def save(predictor: Predictor, folder: str) -> None:
    """The signature leaves out the logits, which for a large photo would run to gigabytes."""
    module = tf.Module()
    module.weights = [variable.value for variable in predictor.model.network.variables]
    infer = tf.function(InferenceChain(predictor.model, predictor.settings).infer, autograph=False)
    module.__call__ = graph.trace(predictor, pixel_outputs=True, infer=infer)
    signatures = {"serving_default": graph.trace(predictor, infer=infer)}
    if predictor.model.tracker:
        start = tf.function(
            lambda: graph.initial_state(predictor), input_signature=[], autograph=False
        )
        signatures["initial_state"] = module.initial_state = start
    tf.saved_model.save(module, folder, signatures=signatures)


def load(folder: str) -> graph.Runner:
    model = tf.saved_model.load(folder)
    state = model.signatures["initial_state"]() if "initial_state" in model.signatures else {}

    def run(image: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = model.signatures["serving_default"](**{graph.INPUT: tf.constant(image)}, **state)
        state.update({name: outputs.pop(name) for name in state})
        return {name: values.numpy() for name, values in outputs.items()}

    return run
