"""Runs a model on images of any size through one compiled program."""

import itertools
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

from deeplab.architectures.base import Architecture
from deeplab.architectures.trained import TrainedModel
from deeplab.data.geometry import InputFit
from deeplab.inference.prediction import Prediction
from deeplab.inference.views import average_views
from deeplab.io.images import Photo, as_pixels
from deeplab.ops.quiet import start_xla
from deeplab.ops.replicas import deal, local_replicas, on_replicas
from deeplab.ops.resize import resize_nearest
from deeplab.postprocess.iou_tracker import IouState, IouTracker
from deeplab.runs.folder import RunFolder
from deeplab.types import LabelMaps


class Inference(NamedTuple):
    """A prediction, with what led to it."""

    prediction: Prediction
    outputs: Any  # The network's, on the padded input and without the batch axis.
    fitted_size: tf.Tensor  # The part of that input that the image fills.
    state: Any = None  # In video, what the sequence's next frame needs.


def undo_fit(maps: LabelMaps, fitted_size: tf.Tensor, size: tf.Tensor) -> LabelMaps:
    """Cuts the padding off, and resizes to the image's own `size`."""
    return map_present(lambda m: resize_nearest(m[: fitted_size[0], : fitted_size[1]], size), maps)


def state_spec(start: Any) -> Any:
    """The specs of a tracker's state. What is empty at the start may have any length later."""
    return tf.nest.map_structure(
        lambda tensor: tf.TensorSpec([side or None for side in tensor.shape], tensor.dtype), start
    )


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
        self.tracker = tracker = architecture.tracker
        if tracker:
            frame, state = tf.TensorSpec([*fit.size, 3]), state_spec(tracker.start(fit.size))
            self._network_input = traced(tracker.network_input, input_signature=[frame, state])
            self._track = traced(tracker.track, reduce_retracing=True)
        options = architecture.config.evaluator_options.iou_tracker
        self._track_by_iou = IouTracker(options.iou_threshold, options.patience)

    @classmethod
    def from_run(cls, folder: str | os.PathLike[str], overrides: Sequence[str] = ()) -> Self:
        """A run's best checkpoint, else its latest. `overrides` are as for --override."""
        run = RunFolder.open(os.fspath(folder))
        return cls.from_config(run.config_path, run.checkpoint_to_use(), overrides)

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

    def track(self, frames: Iterable[Photo]) -> Iterator[Prediction]:
        """Predicts on the frames of one sequence, in order. Tracks are numbered from 1."""
        state = None
        for frame in frames:
            (result,) = self.run([as_pixels(frame)], [state])
            state = result.state
            yield result.prediction

    def forward(self, images: tf.Tensor) -> Any:
        if self._scales == (1.0,) and not self._flip:
            return self.architecture.forward(images)
        return average_views(self.architecture.forward, images, self._scales, self._flip)

    def run(
        self, images: Sequence[np.ndarray], states: Sequence[Any] | None = None
    ) -> list[Inference]:
        """Predicts on up to `capacity` images together.

        With `states` they are frames, each of a sequence of its own. A state is the one that came
        back for the frame before, or None for a first frame.
        """
        frames, fitted_sizes = zip(*(self._fit_image(image) for image in images), strict=True)
        inputs, are_frames = frames, states is not None
        states = list(states or [None] * len(images))
        if self.tracker:
            states = [state or self.tracker.start(self.fit.size) for state in states]
            inputs = tuple(map(self._network_input, frames, states))
        results = []
        for n, (outputs, maps) in enumerate(self._infer_all(inputs)):
            if self.tracker:
                maps, states[n] = self._track(frames[n], outputs, maps, states[n])
            maps = self._undo_fit(maps, fitted_sizes[n], tf.shape(images[n])[:2])
            prediction = Prediction(
                self.architecture.info, map_present(np.asarray, maps), images[n]
            )
            if are_frames and self.tracker:
                prediction.tracks = prediction.instances
            elif are_frames:
                prediction.tracks, states[n] = self._track_by_iou(
                    prediction.segmentation, prediction.instances > 0, states[n] or IouState()
                )
            results.append(Inference(prediction, outputs, fitted_sizes[n], states[n]))
        return results

    def _infer_all(self, inputs: tuple[tf.Tensor, ...]) -> list[tuple[Any, LabelMaps]]:
        full = inputs + inputs[:1] * (self.capacity - len(inputs))  # Spares a second compilation.
        starts = range(0, self.capacity, self.batch_size)
        batches = deal(self._strategy, [tf.stack(full[n : n + self.batch_size]) for n in starts])
        answers = self._strategy.experimental_local_results(self._infer_on_replicas(batches))
        return list(itertools.chain(*answers))[: len(inputs)]

    def _infer(self, images: tf.Tensor) -> list[tuple[Any, LabelMaps]]:
        batch = self.forward(images)
        each = (map_present(operator.itemgetter(n), batch) for n in range(self.batch_size))
        return [(outputs, self._postprocess(outputs, self.fit.size)) for outputs in each]
