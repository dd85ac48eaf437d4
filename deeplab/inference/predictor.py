"""Runs a model on images of any size through one compiled program."""

import itertools
import operator
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

from deeplab.architectures.base import Architecture
from deeplab.architectures.trained import TrainedModel, find_in_run
from deeplab.data.geometry import InputFit
from deeplab.datasets.images import Photo, as_pixels
from deeplab.inference.prediction import Prediction
from deeplab.inference.views import average_views
from deeplab.ops.quiet import start_xla
from deeplab.ops.replicas import deal, local_replicas, on_replicas
from deeplab.ops.resize import resize_nearest
from deeplab.types import LabelMaps


class Inference(NamedTuple):
    """A prediction, with what led to it."""

    prediction: Prediction
    outputs: Any  # The network's, on the padded input and without the batch axis.
    fitted_size: tf.Tensor  # The part of that input that the image fills.


def undo_fit(maps: LabelMaps, fitted_size: tf.Tensor, size: tf.Tensor) -> LabelMaps:
    """Cuts the padding off, and resizes to the image's own `size`."""
    return map_present(lambda m: resize_nearest(m[: fitted_size[0], : fitted_size[1]], size), maps)


def map_present(function: Callable[[Any], Any], values: Any) -> Any:
    """Maps over the tensors of a nested structure, and leaves its Nones as they are."""
    return tf.nest.map_structure(lambda value: None if value is None else function(value), values)


class Predictor:
    """Image -> fit -> network -> post-processing -> the image's own size."""

    def __init__(
        self,
        architecture: Architecture,
        fit: InputFit,
        *,
        scales: Sequence[float] = (),
        flip: bool = False,
        batch_size: int = 1,
        strategy: tf.distribute.Strategy | None = None,
        xla: bool = False,
        eager: bool = False,
        checkpoint: str = "",
    ) -> None:
        """`batch_size` images go to each of this process's replicas of `strategy`."""
        start_xla()
        self._strategy = strategy = strategy or tf.distribute.get_strategy()
        self.capacity = batch_size * local_replicas(strategy)
        self.checkpoint = checkpoint  # Where the weights came from.
        self.architecture, self.fit, self.batch_size = architecture, fit, batch_size
        self._scales, self._flip = tuple(scales) or (1.0,), flip

        def traced(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
            return function if eager else tf.function(function, autograph=False, **options)

        any_image = [tf.TensorSpec([None, None, 3], tf.uint8)]
        self._fit_image = traced(fit.image, input_signature=any_image)
        self._infer_on_replicas = (
            (lambda images: strategy.run(self._infer, (images,)))
            if eager
            else on_replicas(self._infer, strategy, xla=xla)
        )
        # Chains of whole-image operations gain from XLA's fusion on a CPU too.
        self._postprocess = traced(architecture.postprocess, jit_compile=True)
        self._undo_fit = traced(undo_fit)

    @classmethod
    def from_run(cls, folder: str | os.PathLike[str], overrides: Sequence[str] = ()) -> Self:
        """A run's best checkpoint, else its latest. `overrides` are as for --override."""
        return cls.from_config(*find_in_run(os.fspath(folder)), overrides)

    @classmethod
    def from_config(
        cls,
        config_file: str | os.PathLike[str],
        checkpoint: str | os.PathLike[str],
        overrides: Sequence[str] = (),
    ) -> Self:
        """`checkpoint` is any source in docs/weights.md that holds the whole model."""
        model = TrainedModel.load(os.fspath(config_file), os.fspath(checkpoint), overrides)
        return cls(
            model.architecture,
            model.fit,
            scales=model.scales,
            flip=model.flip,
            xla=bool(tf.config.list_logical_devices("GPU")),
            checkpoint=model.checkpoint,
        )

    def __call__(self, image: Photo) -> Prediction:
        """Predicts on a path, a URL, a PIL image or a uint8 array."""
        return self.run([as_pixels(image)])[0].prediction

    def forward(self, images: tf.Tensor) -> Any:
        if self._scales == (1.0,) and not self._flip:
            return self.architecture.forward(images)
        return average_views(self.architecture.forward, images, self._scales, self._flip)

    def run(self, images: Sequence[np.ndarray]) -> list[Inference]:
        """Predicts on up to `capacity` images together."""
        inputs, fitted_sizes = zip(*(self._fit_image(image) for image in images), strict=True)
        inputs += inputs[:1] * (self.capacity - len(images))  # Spares a second compilation.
        starts = range(0, self.capacity, self.batch_size)
        batches = deal(self._strategy, [tf.stack(inputs[n : n + self.batch_size]) for n in starts])
        answers = self._strategy.experimental_local_results(self._infer_on_replicas(batches))
        results = []
        for image, fitted, (outputs, maps) in zip(
            images, fitted_sizes, itertools.chain(*answers), strict=False
        ):
            maps = map_present(np.asarray, self._undo_fit(maps, fitted, tf.shape(image)[:2]))
            prediction = Prediction(self.architecture.info, maps, image)
            results.append(Inference(prediction, outputs, fitted))
        return results

    def _infer(self, images: tf.Tensor) -> list[tuple[Any, LabelMaps]]:
        batch = self.forward(images)
        each = (map_present(operator.itemgetter(n), batch) for n in range(self.batch_size))
        return [(outputs, self._postprocess(outputs, self.fit.size)) for outputs in each]
