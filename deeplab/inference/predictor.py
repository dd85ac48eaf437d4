"""Runs a model on images of any size through one compiled program."""

import dataclasses
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, ParamSpec, Self, TypeVar

import numpy as np
import tensorflow as tf

from deeplab.errors import error_context
from deeplab.inference.chain import (
    InferenceChain,
    InferenceSettings,
    TrackerState,
    map_present,
    without_repeats,
)
from deeplab.inference.inputs import find_inputs, with_pages
from deeplab.inference.prediction import Prediction
from deeplab.inference.tiles import predict_in_tiles
from deeplab.inference.zoom import choose_zoom, tile_for
from deeplab.io.files import is_folder
from deeplab.io.photos import Photo, as_pixels, read_photo
from deeplab.io.raster import Raster
from deeplab.io.web import is_url
from deeplab.layers.weights import constant_weights
from deeplab.methods.base import Method
from deeplab.models.build import load_model
from deeplab.models.config import load_config
from deeplab.models.described import describe
from deeplab.ops.replicas import distribute_values, local_replicas, on_replicas
from deeplab.ops.xla import start_xla
from deeplab.postprocess.iou_tracker import IouState
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.runs.folder import RunFolder
from deeplab.types import LabelMaps, Size

_LARGE = 4  # An image that is shrunk so many times, if the size of the training photos is unknown.
_FEW_PASSES = 8
_MOST_CONSTANT_WEIGHTS = 50e6  # A graph's constants are copied several times as it is optimised.

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class SequenceState(NamedTuple):
    """What a sequence's next frame needs: the model's own state, or else the IoU tracker's."""

    model: TrackerState | None = None
    by_iou: IouState | None = None


class Inference(NamedTuple):
    """A prediction, with what led to it."""

    prediction: Prediction
    outputs: tuple[object, ...]  # The network's, on the padded input and without the batch axis.
    used_size: tf.Tensor  # The part of that input that the image fills.
    state: SequenceState


class Predictor:
    def __init__(
        self,
        model: Method,
        settings: InferenceSettings,
        *,
        batch_size: int = 1,
        strategy: tf.distribute.Strategy | None = None,
        xla: bool = False,
        eager: bool = False,
        is_final: bool = False,
    ) -> None:
        """`batch_size` images go to each of this process's replicas of `strategy`.

        With `is_final`, later changes to the model's weights may have no effect.
        """
        start_xla()
        self._strategy = strategy = strategy or tf.distribute.get_strategy()
        self._batch_size, self.capacity = batch_size, batch_size * local_replicas(strategy)
        self.model, self.settings = model, settings
        self.checkpoint = ""  # Where its weights came from, if from a file.
        self.chain = chain = InferenceChain(model, settings)

        def traced(
            function: Callable[Arguments, Result], **options: object
        ) -> Callable[Arguments, Result]:
            return function if eager else tf.function(function, autograph=False, **options)

        any_image = tf.TensorSpec([None, None, model.bands.channels], tf.uint8)
        self._prepare = traced(chain.prepare, input_signature=[any_image, chain.state_spec()])
        # Chains of whole-image operations gain from XLA's fusion on a CPU too.
        chain.postprocess = traced(model.postprocess, jit_compile=True)
        is_small = model.network.count_params() < _MOST_CONSTANT_WEIGHTS

        def infer(images: tf.Tensor) -> list[tuple[tuple[object, ...], LabelMaps | None]]:
            with constant_weights(is_final and is_small and not xla):
                return chain.infer(images)

        self._infer = on_replicas(infer, strategy, xla=xla)
        # The same with nothing traced or compiled, which is seconds sooner at its first result.
        self._infer_eagerly = InferenceChain(model, settings).infer
        self._eager_passes = math.inf if eager else 0

        def finish(*arguments: Any) -> tuple[LabelMaps, Sequence[tf.Tensor], TrackerState]:
            maps, used, state = chain.finish(*arguments)
            return *without_repeats(maps, used, arguments[-1], model.grid), state

        self._finish = traced(finish, reduce_retracing=True)

    @classmethod
    def from_run(
        cls, folder: str | os.PathLike[str], overrides: Sequence[str] = (), **settings: Any
    ) -> Self:
        """A run's best checkpoint, else its latest. `overrides` are as for --override.

        `settings` are those of `InferenceSettings`, such as `min_score` and `tiles`.
        """
        run = RunFolder.open(os.fspath(folder))
        return cls.from_config(run.config_path, run.checkpoint_to_use(), overrides, **settings)

    @classmethod
    def from_config(
        cls,
        config_file: str | os.PathLike[str],
        checkpoint: str | os.PathLike[str],
        overrides: Sequence[str] = (),
        **settings: Any,
    ) -> Self:
        """`checkpoint` is any source in docs/weights.md that holds the whole model."""
        return cls._load(load_config(os.fspath(config_file), overrides), checkpoint, settings)

    @classmethod
    def from_checkpoint(
        cls,
        source: str | os.PathLike[str],
        overrides: Sequence[str] = (),
        *,
        stuff: Sequence[str] | None = None,
        classes: str = "",
        **settings: Any,
    ) -> Self:
        """Weights that say what model they are of. `stuff` and `classes` are as the flags."""
        config = describe(os.fspath(source), overrides, stuff=stuff, classes=classes)
        return cls._load(config, source, settings)

    @classmethod
    def _load(
        cls, config: ExperimentOptions, checkpoint: str | os.PathLike[str], settings: dict[str, Any]
    ) -> Self:
        chosen = dataclasses.replace(InferenceSettings.of(config), **settings)
        model = load_model(config, os.fspath(checkpoint))
        predictor = cls(
            model, chosen, xla=bool(tf.config.list_logical_devices("GPU")), is_final=True
        )
        predictor.checkpoint = os.fspath(checkpoint)
        return predictor

    def __call__(self, image: Photo | Sequence[Photo]) -> Any:
        """A `Prediction` of a path, a URL, a PIL image or an array.

        Of a list of those, or of a folder, a list of predictions. `each` needs less memory.
        """
        is_path = isinstance(image, str | os.PathLike) and not is_url(os.fspath(image))
        if isinstance(image, list | tuple) or (is_path and is_folder(_path(image))):
            return list(self.each(image))  # type: ignore[arg-type]
        return self.run([self.pixels_of(image)])[0].prediction  # type: ignore[arg-type]

    def expect(self, photos: int) -> None:
        """Few photos are done before a faster program would be ready, unless they need tiles."""
        self._eager_passes = _FEW_PASSES if photos < _FEW_PASSES else 0

    def whole(self, image: Photo) -> Prediction:
        """In one view, however large it is, as an export does."""
        return self.view(self.pixels_of(image))

    def view(self, pixels: np.ndarray) -> Prediction:
        """The same for what `pixels_of` gives."""
        return self.run_whole([pixels])[0].prediction

    def each(self, images: str | os.PathLike[str] | Iterable[Photo]) -> Iterator[Prediction]:
        """One at a time. A path may be a folder or a glob, as for `deeplab predict`."""
        for image in [images] if isinstance(images, str | os.PathLike) else images:
            if not isinstance(image, str | os.PathLike):
                yield self(image)
                continue
            for file in with_pages(find_inputs([_path(image)])[0], self.model.bands):
                prediction = self.run([self.pixels_of(file.path, file.page)])[0].prediction
                prediction.name = file.name
                yield prediction

    def track(self, frames: Iterable[Photo]) -> Iterator[Prediction]:
        """Predicts on the frames of one sequence, in order. Tracks are numbered from 1."""
        state = SequenceState()
        for frame in frames:
            ((prediction, _, _, state),) = self.run([self.pixels_of(frame)], [state])
            yield prediction

    def pixels_of(self, image: Photo, page: int | None = None) -> np.ndarray:
        """What `run` takes: the model's bands of a photo, from 0 to 255."""
        name = os.fspath(image) if isinstance(image, str | os.PathLike) else "The image"
        pixels = as_pixels(image) if page is None else read_photo(name, page)
        with error_context(name):
            return self.model.bands(pixels)

    def run(
        self, images: Sequence[np.ndarray], states: Sequence[SequenceState] | None = None
    ) -> list[Inference]:
        """Predicts on up to `capacity` images. With `states`, each is from its own sequence."""
        results = self.run_whole(images, states)
        if states or self.settings.tiles == "off" or self.model.tracker:
            return results
        return [
            result._replace(prediction=self._look_closer(image, result))
            for image, result in zip(images, results, strict=True)
        ]

    def choose_tile(self, image: np.ndarray | Raster, whole: Inference) -> Size | None:
        """In the image's own pixels. None if it does not lose too much by being shrunk."""
        if self.settings.tiles == "off":
            return None
        size, frame = image.shape[:2], self.chain.resize.size
        shrink = max(size) / int(np.max(whole.used_size))
        zoom = shrink / self._trained_shrink(size, whole)
        must = self.settings.tiles == "on"
        if (self._is_large(size, whole) and self.model.is_panoptic) or (must and zoom == 1):
            native = max(size) / self.settings.usual_side if self.settings.usual_side else 0
            tried = choose_zoom(
                self.view, image, whole.prediction, frame, shrink, must=must, native=native
            )
            zoom = zoom if tried == 1 else tried
        tile = tile_for(frame, shrink / zoom)
        return tile if zoom > 1 and np.less(tile, size).any() else None

    def _look_closer(self, image: np.ndarray, whole: Inference) -> Prediction:
        tile = self.choose_tile(image, whole)
        prediction = predict_in_tiles(self.view, image, tile) if tile else whole.prediction
        prediction.tile = tile
        prediction.is_large = bool(tile) or self._is_large(image.shape[:2], whole)
        return prediction

    def _trained_shrink(self, size: Sequence[int], whole: Inference) -> float:
        keeps_scale, rule = self.settings.keeps_scale, self.chain.resize.rule
        return max(size) / int(np.max(rule(tf.constant(size)) if keeps_scale else whole.used_size))

    def _is_large(self, size: Sequence[int], whole: Inference) -> bool:
        usual = self.settings.usual_side
        return max(size) > 2 * usual if usual else self._trained_shrink(size, whole) >= _LARGE

    def run_whole(
        self, images: Sequence[np.ndarray], states: Sequence[SequenceState] | None = None
    ) -> list[Inference]:
        befores = states or [SequenceState()] * len(images)
        starts = [before.model or self.chain.start() for before in befores]
        prepared = list(map(self._prepare, images, starts))
        results = []
        for n, (outputs, maps) in enumerate(self._infer_all([p.network_input for p in prepared])):
            size, shown, by_iou = tf.constant(images[n].shape[:2]), images[n][..., :3], None
            coarse, repeats, state = self._finish(prepared[n], outputs, maps, starts[n], size)
            coarse, repeats = map_present(np.asarray, (coarse, repeats))
            prediction = Prediction(self.model.info, coarse, shown, repeats)
            if states and self.model.tracker:
                prediction.tracks = prediction.instances
            elif states:
                prediction.tracks, by_iou = self.settings.iou_tracker(
                    prediction.segmentation,
                    prediction.instances > 0,
                    befores[n].by_iou or IouState(),
                )
            results.append(
                Inference(prediction, outputs, prepared[n].used_size, SequenceState(state, by_iou))
            )
        return results

    def _infer_all(
        self, inputs: list[tf.Tensor]
    ) -> list[tuple[tuple[object, ...], LabelMaps | None]]:
        full = inputs + inputs[:1] * (self.capacity - len(inputs))  # Spares a second compilation.
        size = self._batch_size
        batches = [tf.stack(full[start : start + size]) for start in range(0, self.capacity, size)]
        images = distribute_values(self._strategy, batches)
        self._eager_passes -= 1
        if self._eager_passes < 0:
            answers = self._infer(images)
        else:
            answers = self._strategy.run(self._infer_eagerly, (images,))
        return list(itertools.chain(*self._strategy.experimental_local_results(answers)))[
            : len(inputs)
        ]


def _path(path: Any) -> str:
    return os.path.expanduser(path)
