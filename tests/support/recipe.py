"""Checkpoints in DeepLab2's own layout, with the weights that the model cases were run with."""

import gzip
import json
import re
import zlib

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

from deeplab.architectures.catalog import architecture_of
from deeplab.architectures.validate import check_config
from deeplab.config.load import load_config
from deeplab.config.splits import stated_classes
from tests.support.reference import shared


class ModelCase:
    def __init__(self, name):
        self.folder = shared(f"reference/models/{name}")
        self.variables = json.loads(
            gzip.decompress((self.folder / "variables.json.gz").read_bytes())
        )
        for row in self.variables:
            row["path"] = row["key"].partition("/.ATTRIBUTES")[0]

    def arrays(self, name):
        return dict(np.load(self.folder / f"{name}.npz"))

    def build(self, *overrides):
        config = load_config(str(self.folder / "config.textproto"), overrides)
        check_config(config)
        return architecture_of(config)(config, stated_classes(config.train_dataset_options))

    def write_checkpoint(self, prefix, *, model_garden=False):
        values = {row["key"]: recipe_value(row["key"], row["shape"]) for row in self.variables}
        graph = TrackableObjectGraph.FromString(
            gzip.decompress((self.folder / "object_graph.pb.gz").read_bytes())
        )
        if model_garden:
            values = _wrap_encoder(values, graph)
        values["_CHECKPOINTABLE_OBJECT_GRAPH"] = graph.SerializeToString()
        tf.raw_ops.SaveV2(
            prefix=str(prefix),
            tensor_names=list(values),
            shape_and_slices=[""] * len(values),
            tensors=[tf.constant(value) for value in values.values()],
        )
        return str(prefix)


def recipe_value(key, shape):
    noise = 2 * np.random.RandomState(zlib.crc32(key.encode())).random_sample(shape) - 1
    match key.partition("/.ATTRIBUTES")[0].rpartition("/")[2]:
        case "moving_variance":
            value = 1 + 0.25 * noise
        case "moving_mean" | "beta" | "bias":
            value = 0.05 * noise
        case "depthwise_kernel":
            value = noise * np.sqrt(6 / (shape[0] * shape[1]))
        case "kernel" | "qkv_kernel":
            value = noise * np.sqrt(6 / np.prod(shape[:-1]))
        case "memory_feature" | "cluster_centers":
            value = 4 * noise
        case "gamma":
            value = (1 + 0.25 * noise) / np.prod(
                [by for rule, by in _DAMPING if re.search(rule, key)]
            )
        case _:
            value = noise
    return value.astype(np.float32)


_DAMPING = (
    (r"_block\d.*(conv[23]_bn|_similarity|_retrieved_value)/", 4),
    (r"_kmeans_memory_batch_norm", 8),
    (r"_resized_fuse", 4),
    (r"_decoder_stage.*_similarity/", 16),
)


def _wrap_encoder(values, graph):
    """Keeps the encoder alone, under backbone/_encoder."""
    (encoder,) = (edge.node_id for edge in graph.nodes[0].children if edge.local_name == "encoder")
    graph.nodes.add().children.add(local_name="_encoder", node_id=encoder)
    del graph.nodes[0].children[:]
    graph.nodes[0].children.add(local_name="backbone", node_id=len(graph.nodes) - 1)
    for node in graph.nodes:
        for attribute in node.attributes:
            attribute.checkpoint_key = f"backbone/_{attribute.checkpoint_key}"
    return {f"backbone/_{k}": value for k, value in values.items() if k.startswith("encoder/")}
