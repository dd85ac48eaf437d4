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
            "Erfc": (_erfc, []),
            "ResizeBilinear": (_resize, []),
            "UnsortedSegmentSum": (_scatter, ["Identity", "add", 0]),
            "UnsortedSegmentMin": (_scatter, ["Identity", "min", np.iinfo(np.int32).max]),
        },
    )
    return model.SerializeToString()


def load(content: bytes) -> graph.Runner:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda image: dict(zip(names, session.run(names, {graph.INPUT: image}), strict=True))


def _erfc(model: Any, node: Any, name: str, arguments: list[Any]) -> Any:
    """Part of GELU. ONNX has only its complement."""
    one, erf = _constant(model, np.ones((), np.float32)), _apply(model, "Erf", node.input[0])
    return _replace(model, node, _apply(model, "Sub", one, erf))


def _resize(model: Any, node: Any, name: str, arguments: list[Any]) -> Any:
    """By size. tf2onnx's own goes by a float32 scale, and can come out a pixel short."""
    batch, height, width, channels = model.get_shape(node.output[0])
    inputs = [
        _apply(model, "Transpose", node.input[0], perm=[0, 3, 1, 2]),
        _constant(model, np.zeros(0, np.float32)),  # No region.
        _constant(model, np.zeros(0, np.float32)),  # No scales.
        _constant(model, np.array([batch, channels, height, width])),
    ]
    grid = "align_corners" if node.get_attr_value("align_corners") else "half_pixel"
    resized = _apply(model, "Resize", *inputs, mode="linear", coordinate_transformation_mode=grid)
    return _replace(model, node, _apply(model, "Transpose", resized, perm=[0, 2, 3, 1]))


def _scatter(model: Any, node: Any, name: str, arguments: list[Any]) -> Any:
    """A segment reduction of int32. tf2onnx's own takes no negative ids, and sorts every pixel."""
    *_, reduction, start = arguments
    first, minus_one = (_constant(model, np.array([value])) for value in (0, -1))
    values, ids = (_apply(model, "Reshape", tensor, minus_one) for tensor in node.input[:2])
    # In ONNX the id -1 counts from the end, so one spare entry takes what TensorFlow would drop.
    totals = _constant(model, np.full(node.inputs[2].get_tensor_value() + 1, start, np.int32))
    totals = _apply(model, "ScatterElements", totals, ids, values, reduction=reduction)
    return _replace(model, node, _apply(model, "Slice", totals, first, minus_one))


def _constant(model: Any, values: np.ndarray) -> str:
    return model.make_const(tf2onnx.utils.make_name("constant"), values).output[0]


def _apply(model: Any, op: str, *inputs: str, **attributes: object) -> str:
    return model.make_node(op, inputs, attr=attributes).output[0]


def _replace(model: Any, node: Any, result: str) -> Any:
    node.type = "Identity"
    model.replace_inputs(node, [result])
    return node
