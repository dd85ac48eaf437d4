"""Checkpoints in DeepLab2's own layout, with the weights that the model cases were run with."""

import gzip
import json
import re
import zlib

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

from deeplab.datasets.splits import stated_classes
from deeplab.methods.catalog import method_of
from deeplab.models.config import load_config
from deeplab.models.validate import check_config
from deeplab.types import MaskOutputs
from tests.support.reference import assert_close, shared
from trainer.runner_utils import maybe_load_checkpoint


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
        return method_of(config)(config, stated_classes(config.train_dataset_options))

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


def by_recorded_name(outputs):
    if not isinstance(outputs, MaskOutputs):
        named = {name: values for name, values in outputs._asdict().items() if values is not None}
        return {k: v[..., None] if k == "depth_pred" else v for k, v in named.items()}
    return {
        "semantic_logits": outputs.semantic_logits,
        "pixel_space_mask_logits": outputs.masks.mask_logits,
        "pixel_space_normalized_feature": outputs.masks.embeddings,
        "transformer_class_logits": outputs.masks.class_logits,
    }


def load(case, tmp_path, *overrides):
    model = case.build(*overrides)
    prefix = case.write_checkpoint(tmp_path / "ckpt-1")
    report = maybe_load_checkpoint(prefix, model.network.checkpoint_items)
    for path in tmp_path.iterdir():
        path.unlink()
    assert sorted(report.loaded) == sorted(row["path"] for row in case.variables)
    assert len(report.loaded) == len(model.network.weights)
    assert not report.not_loaded
    assert not report.unused
    return model


def assert_outputs_match(outputs, recorded, tolerance):
    """`name@s` holds every s-th row and column."""
    keys = {key.partition("@")[0]: key for key in recorded}
    for name, actual in outputs.items():
        expected, step = recorded[keys[name]], int(keys[name].partition("@")[2] or 1)
        assert_close(np.asarray(actual)[:1, ::step, ::step], expected, tolerance, name)
