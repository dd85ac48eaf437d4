"""Photo -> resize and pad -> network -> post-processing -> thresholds -> tracking -> own size.

Its three stages are plain TensorFlow. A `Predictor` traces each by itself, so that one compiled
network serves photos of every size; an export traces them together.
"""

import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, Self, TypeVar

import tensorflow as tf

from deeplab.config import check
from deeplab.config.validator import ConfigValidator
from deeplab.errors import ConfigError
from deeplab.methods.base import Method, Outputs
from deeplab.ops.resize import Grid
from deeplab.pipeline.geometry import ResizeAndPad
from deeplab.pipeline.options import create_resize_and_pad
from deeplab.postprocess.iou_tracker import IouTracker
from deeplab.postprocess.thresholds import Thresholds
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.types import TILE_MODES, LabelMaps, Size

_MOST_POSTPROCESSED_SIDE = 2048  # Masks have no detail that would show beyond it.

Nest = TypeVar("Nest")
TrackerState = tuple[object, ...]
"""A NamedTuple of tensors. It is empty for a model that does not track."""


@dataclasses.dataclass(frozen=True)
class InferenceSettings:
    resize: ResizeAndPad
    scales: Sequence[float] = ()
    flip: bool = False
    iou_tracker: IouTracker = dataclasses.field(default_factory=IouTracker)
    min_score: float = 0.0
    tiles: str = "auto"  # Or "on" or "off".
    keeps_scale: bool = False  # Whether the resize rule's scale holds, if need be by tiles.
    usual_side: int = 0  # Of the training photos, if it is known.

    def __post_init__(self) -> None:
        if self.tiles not in TILE_MODES:
            raise ConfigError(f"tiles is {self.tiles!r}. Use one of: {', '.join(TILE_MODES)}.")

    @classmethod
    def of(cls, config: ExperimentOptions) -> Self:
        """As in evaluation. Without that, whole images at the scale that training saw them."""
        evaluates, validator = config.HasField("eval_dataset_options"), ConfigValidator(config)
        check.check_sizes(split := validator[check.EVAL_SPLIT if evaluates else check.TRAIN_SPLIT])
        validator.raise_errors()
        resize, options = create_resize_and_pad(split.options), config.evaluator_options
        if not evaluates:
            resize = dataclasses.replace(resize, size=resize.rule.largest or resize.size)
        tracker = IouTracker(options.iou_tracker.iou_threshold, options.iou_tracker.patience)
        return cls(
            resize,
            options.eval_scales,
            options.add_flipped_images,
            tracker,
            keeps_scale=options.use_tiles,
            usual_side=options.usual_photo_side,
        )


class Prepared(NamedTuple):
    frame: tf.Tensor  # The photo, resized and padded.
    network_input: tf.Tensor
    used_size: tf.Tensor  # The part of the frame that is not padding.


class InferenceChain(Generic[Outputs]):
    def __init__(self, model: Method[Outputs, Any], settings: InferenceSettings) -> None:
        self._model, self._tracker = model, model.tracker
        self._thresholds = _thresholds(model, settings.min_score)
        self.resize = model.resizing(settings.resize)
        self._scales, self._flip = tuple(settings.scales) or (1.0,), settings.flip
        self.postprocess: Callable[[Outputs, Size], LabelMaps] = model.postprocess

    def start(self) -> TrackerState:
        return self._tracker.start(self.resize.size) if self._tracker else ()

    def state_spec(self) -> TrackerState:
        """What is empty at the start may have any length later."""
        return tf.nest.map_structure(
            lambda part: tf.TensorSpec([side or None for side in part.shape], part.dtype),
            self.start(),
        )

    def prepare(self, image: tf.Tensor, state: TrackerState) -> Prepared:
        frame, used_size = self.resize.image(image)
        stacked = self._tracker.network_input(frame, state) if self._tracker else frame
        return Prepared(frame, stacked, used_size)

    def infer(self, inputs: tf.Tensor) -> list[tuple[Outputs, LabelMaps | None]]:
        """For each of a batch of `network_input`s, without the batch axis.

        There are no maps yet if the model needs the photo's size for them.
        """
        if self._scales == (1.0,) and not self._flip:
            batch = self._model.forward(inputs)
        else:
            batch = self._model.merge_views(inputs, self._scales, self._flip)
        each = (map_present(operator.itemgetter(n), batch) for n in range(inputs.shape[0]))
        if self._model.postprocesses_for_photo:
            return [(outputs, None) for outputs in each]
        return [(outputs, self.postprocess(outputs, self.resize.size)) for outputs in each]

    def finish(
        self,
        prepared: Prepared,
        outputs: Outputs,
        maps: LabelMaps | None,
        state: TrackerState,
        size: tf.Tensor,
    ) -> tuple[LabelMaps, tf.Tensor, TrackerState]:
        """The final labels, and the size of their part that shows the photo, which has `size`."""
        used, area_scale = prepared.used_size, 1.0
        if maps is None:
            used = _at_most(size, _MOST_POSTPROCESSED_SIDE)
            frame = self.resize.size
            maps = self._model.postprocess_for_photo(outputs, frame, prepared.used_size, used)
            areas = (tf.cast(tf.reduce_prod(s), tf.float32) for s in (prepared.used_size, used))
            area_scale = operator.truediv(*areas)
        if self._thresholds:
            maps = self._thresholds(maps, used, self._model.info, area_scale)
        if self._tracker:
            maps, state = self._tracker.track(prepared.frame, outputs, maps, state)
        return maps, used, state


def _at_most(size: Size | tf.Tensor, side: int) -> Size | tf.Tensor:
    """Plain numbers stay so, as an export needs constant shapes."""
    if isinstance(size, tuple):
        return min(size[0], side), min(size[1], side)
    return tf.minimum(size, side)


def _thresholds(model: Method, min_score: float) -> Thresholds | None:
    if not min_score:
        return model.thresholds
    if not 0 < min_score <= 1:
        raise ConfigError(f"min_score is {min_score:g}, but scores run from 0 to 1.")
    if model.tracker or not model.is_panoptic:
        raise ConfigError(f"min_score has no effect on this {model.title}. Remove it.")
    return (model.thresholds or Thresholds.unchanged(model.info)).at_least(min_score)


def restore_size(maps: LabelMaps, used_size: tf.Tensor, size: tf.Tensor, grid: Grid) -> LabelMaps:
    """Cuts the padding off, and resizes to the photo's own `size`."""
    return map_present(lambda m: grid.nearest(m[: used_size[0], : used_size[1]], size), maps)


def without_repeats(
    maps: LabelMaps, used_size: tf.Tensor, size: tf.Tensor, grid: Grid
) -> tuple[LabelMaps, Sequence[tf.Tensor]]:
    """`restore_size` with each row and column only once, and how often each is repeated."""
    nearest = (grid.nearest_indices(tf.range(size[i]), used_size[i], size[i]) for i in (0, 1))
    (rows, columns), _, repeats = zip(*map(tf.unique_with_counts, nearest), strict=True)
    return map_present(lambda m: tf.gather(tf.gather(m, rows), columns, axis=1), maps), repeats


def map_present(function: Callable[[tf.Tensor], object], values: Nest) -> Nest:
    """Maps over the tensors of a nested structure, and leaves its Nones as they are."""
    return tf.nest.map_structure(lambda value: None if value is None else function(value), values)
