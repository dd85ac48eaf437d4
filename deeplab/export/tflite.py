"""A TFLite file of built-in operations, for LiteRT."""

import contextlib
import io

import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from deeplab.export import graph
from deeplab.inference.predictor import Predictor
from deeplab.types import Size


def convert(predictor: Predictor, size: Size) -> bytes:
    module = tf.Module()
    module.weights = [variable.value for variable in predictor.model.network.variables]
    module.predict = graph.trace(predictor, size)
    function = module.predict.get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], module)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    with contextlib.redirect_stdout(io.StringIO()):
        return converter.convert()


def load(content: bytes) -> graph.Runner:
    run = Interpreter(model_content=content).get_signature_runner()
    return lambda image: run(**{graph.INPUT: image})
