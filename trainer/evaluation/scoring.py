"""Scores: each image's on the worker that saw it, and their sums on the chief."""

import collections
import dataclasses

import numpy as np
import tensorflow as tf
from rich.table import Table

from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.source import Example, Source
from deeplab.datasets.video import read_depth
from deeplab.inference.chain import map_present
from deeplab.inference.predictor import Inference, Predictor
from deeplab.metrics.average_precision import AveragePrecision
from deeplab.metrics.depth import DepthErrors, DepthQuality
from deeplab.metrics.diagnosis import ScoredImage
from deeplab.metrics.mean_iou import MeanIoU, count_confusion
from deeplab.metrics.overlap import Overlap
from deeplab.metrics.panoptic_quality import PanopticQuality
from deeplab.metrics.tubes import Shared, TrackingQuality, VideoPanopticQuality, count_shared
from deeplab.ops.randomness import seeded
from deeplab.pipeline.options import create_target_options
from deeplab.postprocess.thresholds import Thresholds
from deeplab.protos.dataset_pb2 import DatasetOptions
from deeplab.protos.evaluator_pb2 import EvaluatorOptions
from deeplab.types import DEPTH_UNITS
from trainer.evaluation.calibration import Candidates, cross_fit, fit
from trainer.evaluation.digest import ValidationDigest, example_digest
from trainer.evaluation.raw_predictions import RawEncoder
from trainer.reporting import tables
from trainer.reporting.gallery import Gallery, ScoredExample
from trainer.reporting.pictures import draw_example
from trainer.training.step import TOTAL_LOSS


@dataclasses.dataclass
class ImageResult:
    """All that evaluation keeps of one image. Most are a few small tables."""

    index: int
    name: str
    digest: int
    confusion: np.ndarray | None = None
    overlap: Overlap | None = None
    scores: np.ndarray | None = None  # Of the predicted segments.
    candidates: Candidates | None = None  # If thresholds are yet to choose among them.
    is_tiled: bool = False
    sequence: str | None = None
    tubes: Shared | None = None
    depth: DepthErrors | None = None
    losses: dict[str, float] = dataclasses.field(default_factory=dict)
    scored: ScoredExample | None = None
    pictures: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    files: dict[str, bytes] = dataclasses.field(default_factory=dict)


class ImageEvaluator:
    """Several threads may call it at once."""

    def __init__(
        self, predictor: Predictor, source: Source, options: EvaluatorOptions, split: DatasetOptions
    ) -> None:
        self._predictor, self._source = predictor, source
        self._model, self._options, self._split = predictor.model, options, split
        self._encode = None
        if options.save_raw_predictions:
            self._encode = RawEncoder(
                source.info,
                panoptic_format=options.raw_panoptic_format,
                dataset_ids=options.convert_raw_to_eval_ids,
            )
        self._losses = self._compute_losses
        if options.use_tf_function:
            self._losses = tf.function(self._losses, autograph=False)

    def __call__(self, index: int, example: Example, inference: Inference) -> ImageResult:
        result = ImageResult(index, example.name, example_digest(example))
        result.is_tiled = bool(inference.prediction.tile)
        labelled = self._split.decode_groundtruth_label
        if inference.prediction.tracks is not None:
            result.sequence = self._source.frame(index).sequence
        if labelled:
            self._score(result, example, inference)
        if self._encode:
            result.files = self._encode(example.name, inference.prediction)
        if index < self._options.num_vis_samples:
            result.pictures = draw_example(self._model, example, inference, labelled)
        return result

    def _score(self, result: ImageResult, example: Example, inference: Inference) -> None:
        info, prediction = self._source.info, inference.prediction
        truth = self._source.truth(result.index, example.label)
        classes = example.label // info.label_divisor
        result.confusion = count_confusion(classes, prediction.semantic)
        if prediction.is_panoptic:
            result.overlap = Overlap.between(truth, prediction.segmentation)
            result.scores = prediction.scores
            if self._options.fit_thresholds and not self._model.thresholds:
                area_scale = np.prod(inference.used_size) / example.label.size
                if prediction.tile:
                    area_scale = np.prod(self._predictor.chain.resize.size) / np.prod(
                        prediction.tile
                    )
                result.candidates = Candidates.of(result.overlap, result.scores, area_scale)
            if prediction.tracks is not None:
                result.tubes = count_shared(result.overlap, prediction.tracks)
            if prediction.depth is not None:
                depth = read_depth(self._source, result.index, classes.shape) / DEPTH_UNITS
                result.depth = DepthErrors.between(depth, prediction.depth)
            score = _image_quality(result.overlap, info)
        else:
            true, predicted, pixels = result.confusion
            labelled = pixels[true != info.ignore_label].sum()
            right = pixels[(true == predicted) & (true != info.ignore_label)].sum()
            score = right / labelled if labelled else None
        if score is not None:
            segments = (truth, prediction.segmentation)
            result.scored = ScoredExample(
                score, example.name, prediction.image, *segments, result.index
            )
        if self._model.loss_names:
            label = self._predictor.chain.resize.label(tf.constant(example.label), info.void_label)
            losses = self._losses(label, inference.outputs)
            result.losses = {name: float(value[0]) for name, value in losses.items()}

    def _compute_losses(
        self, label: tf.Tensor, outputs: tuple[object, ...]
    ) -> dict[str, tf.Tensor]:
        targets = self._model.targets(label[None], create_target_options(self._split))
        with seeded(tf.constant([0, 2])):
            losses = self._model.losses(targets, map_present(lambda v: v[None], outputs))
        return {**losses, TOTAL_LOSS: tf.add_n(list(losses.values()))}


class Accumulator:
    """What one evaluation has gathered so far."""

    def __init__(self, info: DatasetInfo, validation: ValidationDigest) -> None:
        self.images, self.tiled_images, self.validation = 0, 0, validation
        self.pictures: dict[int, dict[str, np.ndarray]] = {}
        self.gallery, self.scored_images = Gallery(), list[ScoredImage]()
        self._iou, self._quality = MeanIoU(info), PanopticQuality(info)
        self._precision = AveragePrecision(info)
        self._losses: dict[str, float] = collections.defaultdict(float)
        self._tracking, self._video = TrackingQuality(info), VideoPanopticQuality(info)
        self._depth = DepthQuality()
        self._info, self._undecided = info, list[ImageResult]()
        self.thresholds: Thresholds | None = None
        self._has_classes = self._has_tubes = self._has_depth = False

    def add(self, result: ImageResult) -> None:
        self.images += 1
        self.tiled_images += result.is_tiled
        self.validation.add(result.digest)
        if result.confusion is not None:
            self._has_classes = True
            self._iou.update(result.confusion)
        if result.candidates:
            self._undecided.append(dataclasses.replace(result, scored=None, pictures={}, files={}))
        elif result.overlap and result.scores is not None:
            self._add_segments(
                ScoredImage(result.index, result.name, result.overlap, result.scores)
            )
        if result.tubes is not None and result.sequence is not None:
            self._has_tubes = True
            self._tracking.update(result.sequence, result.tubes)
            self._video.update(result.sequence, result.tubes)
        if result.depth:
            self._has_depth = True
            self._depth.update(result.depth)
        for name, value in result.losses.items():
            self._losses[f"eval_{name}"] += value
        if result.scored:
            self.gallery.offer(result.scored)
        if result.pictures:
            self.pictures[result.index] = result.pictures

    def fit_thresholds(self) -> None:
        """Once all images are in. Each is scored under thresholds that others have set."""
        results = sorted(self._undecided, key=lambda result: result.index)
        if not (images := [result.candidates for result in results if result.candidates]):
            return
        self.thresholds, fits = fit(images, self._info), cross_fit(images, self._info)
        for result, image, thresholds in zip(results, images, fits, strict=True):
            assert result.overlap
            chances = image.chances(thresholds)
            kept = chances >= thresholds.least_chance[image.classes]
            overlap = result.overlap.keeping(kept)
            self._add_segments(ScoredImage(result.index, result.name, overlap, chances[kept]))
            self.gallery.revise(result.index, kept, _image_quality(overlap, self._info))

    def _add_segments(self, image: ScoredImage) -> None:
        self.scored_images.append(image)
        self._quality.update(image.overlap)
        self._precision.update(image.overlap, image.scores, image.number)

    def scores(self, *, detailed_ap: bool) -> dict[str, float | None]:
        """Fractions, and None where undefined."""
        scores = {**self._quality.result(), **self._iou.result()}
        if self.scored_images:
            precision = self._precision.result()
            scores |= precision if detailed_ap else {"ap": precision["ap"]}
        if self._has_tubes:
            scores |= self._tracking.result() | self._video.result()
        if self._has_depth:
            scores |= self._depth.result(scores["stq"])
        losses = {name: total / self.images for name, total in self._losses.items()}
        return {**scores, **losses, "images": self.images}

    @property
    def pixel_confusion(self) -> np.ndarray:
        return self._iou.confusion

    def class_rows(self) -> list[dict[str, object]]:
        """For each class that was in the truth or predicted."""
        quality, ious = self._quality, self._iou.per_class()
        return [
            {
                **category._asdict(),
                **dict(zip(("pq", "sq", "rq"), quality.quality([number]), strict=False)),
                "iou": ious.get(number),
                "found": int(quality.true_positives[number]),
                "missed": int(quality.false_negatives[number]),
                "invented": int(quality.false_positives[number]),
            }
            for number, category in enumerate(self._info.categories)
            if (quality.weights[number] if self.scored_images else number in ious)
        ]

    def table(self) -> Table | None:
        if self.scored_images:
            return tables.quality_table(self._quality, self._iou.per_class())
        return tables.iou_table(self._iou) if self._has_classes else None


def _image_quality(overlap: Overlap, info: DatasetInfo) -> float | None:
    (quality := PanopticQuality(info)).update(overlap)
    return quality.result()["pq"]
