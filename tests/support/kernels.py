"""Looks the operations of a traced function up in TensorFlow's registry of kernels."""

import functools

import tensorflow as tf
from tensorflow.python.framework import kernels

from deeplab.ops.xla import start_xla


def without_kernel(function, device):
    """The operations, with their types, that `device` cannot run: "GPU" or "XLA_GPU_JIT"."""
    start_xla()  # XLA registers its kernels when it first compiles.
    graph = function.graph.as_graph_def()
    nodes = [*graph.node, *(node for body in graph.library.function for node in body.node_def)]
    nodes = [node for node in nodes if node.op != "Placeholder"]  # The function's arguments.
    return {_describe(node) for node in nodes if not _has_kernel(node, device)}


@functools.cache
def _kernels_of(op):
    return kernels.get_registered_kernels_for_op(op).kernel


def _has_kernel(node, device):
    def accepts(constraint):
        value = node.attr[constraint.name]
        types = [value.type] if value.HasField("type") else value.list.type
        return set(types) <= set(constraint.allowed_values.list.type)

    devices = (device, "DEFAULT") if device == "GPU" else (device,)
    return any(
        kernel.device_type in devices and all(map(accepts, kernel.constraint))
        for kernel in _kernels_of(node.op)
    )


def _describe(node):
    types = (tf.as_dtype(v.type).name for _, v in sorted(node.attr.items()) if v.HasField("type"))
    return " ".join([node.op, *types])
