"""Records what DeepLab2 computes for tiny MOATs, so that tests need no DeepLab2.

Run `python -m tests.backbones.record_moat` where it can be imported. It rewrites
tests/reference/moat.npz.
"""

import json
from pathlib import Path
from unittest import mock

import numpy as np

from tests.weights.record_namings import draw
from tests.weights.record_pytorch import SIZES, make_image, sample

MODELS = {
    "tiny_moat0": "tiny_moat0_pretrain_256_1k",
    "tiny_moat1_no_pe": "tiny_moat1_pretrain_256_no_pe_1k",
}


def weight(name, shape):
    """Kernels have their outputs last here."""
    return draw(name, shape[::-1]).T


def record(name, size):
    import tensorflow as tf
    from deeplab2.model.pixel_encoder import moat

    options = {"build_classification_head_with_class_num": 7}
    model = moat.get_model(name, [*size, 3], override_config=options)
    variables = {v.name.removesuffix(":0"): v for v in model.variables}
    for key, variable in variables.items():
        variable.assign(weight(key, tuple(variable.shape)))
    for block in model._blocks[2] + model._blocks[3]:  # It reads its positions only as it builds.
        layer = block._attention
        table = getattr(layer, "relative_position_embedding", None)
        with mock.patch.object(layer, "add_weight", return_value=table):
            layer.build(tf.TensorShape([1, block._window_height, block._window_width, 1]))
    images = np.float32(make_image(size) / 127.5 - 1)
    logits = model(images)
    model._config.build_classification_head_with_class_num = None
    recorded = {key: sample(maps.numpy()) for key, maps in model(images).items()}
    shapes = {key: list(variable.shape) for key, variable in variables.items()}
    paths = tf.train.TrackableView(model)._descendants_with_paths()[1]
    keys = ["/".join(edge.name for edge in paths[variable]) for variable in variables.values()]
    return {**recorded, "logits": logits, "shapes": json.dumps(shapes), "keys": json.dumps(keys)}


if __name__ == "__main__":
    everything = {
        f"{ours}/{kind}/{key}": values
        for (ours, theirs), (kind, size) in zip(MODELS.items(), SIZES.items(), strict=True)
        for key, values in record(theirs, size).items()
    }
    np.savez_compressed(Path(__file__).parents[1] / "reference/moat.npz", **everything)
