"""An ONNX file, for ONNX Runtime."""

from typing import Any

import numpy as np
import onnxruntime
import tf2onnx

from deeplab.export import graph
from deeplab.inference.predictor import Predictor
from deeplab.types import Size

_OPSET = 18  # The first in which a scatter can take minima.


def convert(predictor: Predictor, size: Size) -> bytes:
    function = graph.trace(predictor, size)
    model, _ = tf2onnx.convert.from_function(
        function,
        function.input_signature,
        opset=_OPSET,
        custom_op_handlers={
            "UnsortedSegmentSum": (_scatter, ["Identity", "add", 0]),
            "UnsortedSegmentMin": (_scatter, ["Identity", "min", np.iinfo(np.int32).max]),
        },
    )
    del model.graph.value_info[:]  # tf2onnx leaves stale shapes where it has moved a transpose.
    return model.SerializeToString()


def load(content: bytes) -> graph.Runner:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda image: dict(zip(names, session.run(names, {graph.INPUT: image}), strict=True))


def _scatter(model: Any, node: Any, name: str, arguments: list[Any]) -> Any:
    """A segment reduction of int32. tf2onnx's own takes no negative ids, and sorts every pixel."""
    *_, reduction, start = arguments
    count = int(node.inputs[2].get_tensor_value())

    def constant(suffix: str, values: np.ndarray) -> str:
        return model.make_const(f"{node.name}/{suffix}", values).output[0]

    def apply(op: str, *inputs: str, **attributes: str) -> str:
        return model.make_node(op, inputs, attr=attributes).output[0]

    flat = constant("flat", np.array([-1]))
    values, ids = (apply("Reshape", tensor, flat) for tensor in node.input[:2])
    # In ONNX the id -1 counts from the end, so one spare entry takes what TensorFlow would drop.
    totals = constant("totals", np.full(count + 1, start, np.int32))
    totals = apply("ScatterElements", totals, ids, values, reduction=reduction)
    node.type = "Slice"
    model.replace_inputs(node, [totals, constant("first", np.array([0])), flat])
    return node
