"""Runs an imported backbone as the ImageNet classifier that it was, to prove the import."""

import numpy as np
import tensorflow as tf
from PIL import Image

from deeplab.backbones.base import BackboneSettings
from deeplab.backbones.catalog import BACKBONES
from deeplab.backbones.identify import require_backbone
from deeplab.errors import WeightsError
from deeplab.layers.activations import hard_swish
from deeplab.weights.load import load_weights
from deeplab.weights.mapping import map_tensors
from deeplab.weights.sources import open_weights

# DeepLab2's encoders were trained inside the Model Garden's classifier.
_GARDEN_HEAD = [("linear", "model/layer_with_weights-1")]
_EPSILONS = {"layer_norm": 1e-6, "keras_layer_norm": 1e-5}
_KERAS_NORM_LEAVES = {"keras_layer_norm": ("/gamma", "/beta")}


class Classifier:
    """The backbone is the very one that training uses; only the few layers after it are extra."""

    def __init__(self, source: str) -> None:
        file = open_weights(source)
        name = require_backbone(file, source)
        self.card, self.backbone = file.card, BACKBONES[name].build(name, BackboneSettings())
        self.backbone(tf.zeros([1, *[self.backbone.grid.snap(32)] * 2, 3]))
        self.report = load_weights(file, {"encoder": self.backbone})
        scheme = map_tensors(file, self.backbone, ()).scheme
        if scheme and not scheme.classifier:
            raise WeightsError(f"{source} is a {name}, which has learnt no classes to tell.")
        self._head = []
        for kind, layer in scheme.classifier if scheme else _GARDEN_HEAD:
            leaves = ("/kernel", "/bias") if "/" in layer else (".weight", ".bias")
            names = [layer + leaf for leaf in _KERAS_NORM_LEAVES.get(kind, leaves)]
            if not file.shapes.keys() >= set(names):
                raise WeightsError(
                    f"{source} is a {name} without a classifier: it has no {names[0]}."
                )
            weight, bias = (file.read(tensor).astype(np.float32) for tensor in names)
            if kind not in _EPSILONS:  # Keras puts the outputs last, and PyTorch first.
                weight = (weight.T if "/" in layer else weight).reshape(len(bias), -1).T
            self._head.append((kind, weight, bias))

    @property
    def num_classes(self) -> int:
        """The Model Garden has a background class before ImageNet's thousand."""
        count = len(self._head[-1][2])
        return 1000 if count == 1001 else count

    def prepare(self, photo: np.ndarray) -> np.ndarray:
        """The centre square of uint8 [H, W, 3], as ImageNet models are evaluated."""
        height, width, _ = photo.shape
        half = min(height, width) * self.card.crop_share / 2
        box = (width / 2 - half, height / 2 - half, width / 2 + half, height / 2 + half)
        size = (self.card.image_side,) * 2
        return np.asarray(Image.fromarray(photo).resize(size, Image.Resampling.BICUBIC, box))

    def logits(self, images: np.ndarray) -> np.ndarray:
        """[B, classes] for uint8 [B, H, W, 3]."""
        features = self.backbone(self.backbone.normalize(images))[self.backbone.classifier_input]
        values = np.mean(features, axis=(1, 2))
        for kind, weight, bias in self._head:
            if kind in _EPSILONS:
                centered = values - values.mean(axis=1, keepdims=True)
                variance = centered.var(axis=1, keepdims=True) + _EPSILONS[kind]
                values = centered / np.sqrt(variance) * weight + bias
            else:
                values = values @ weight + bias
            if kind == "hard_swish":
                values = hard_swish(tf.constant(values)).numpy()
        return values[:, -self.num_classes :]
