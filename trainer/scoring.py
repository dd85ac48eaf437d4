"""Scores: a `Finding` for each image on the worker that saw it, and their `Tally` on the chief."""

import collections
import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf
from rich.table import Table

from deeplab.architectures.inputs import create_target_options
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.source import Example, Source
from deeplab.datasets.video import read_depth
from deeplab.inference.predictor import Inference, Predictor, map_present
from deeplab.metrics.average_precision import AveragePrecision
from deeplab.metrics.depth import DepthErrors, DepthQuality
from deeplab.metrics.mean_iou import MeanIoU, count_confusion
from deeplab.metrics.overlap import Overlap
from deeplab.metrics.panoptic_quality import PanopticQuality
from deeplab.metrics.tubes import Shared, TrackingQuality, VideoPanopticQuality, count_shared
from deeplab.ops.randomness import seeded
from deeplab.types import DEPTH_UNITS
from trainer import tables
from trainer.pictures import draw_example
from trainer.raw_predictions import RawEncoder
from trainer.report.gallery import Exhibit, Gallery
from trainer.step import TOTAL_LOSS
from trainer.validation_digest import ValidationDigest, example_digest


@dataclasses.dataclass
class Finding:
    """All that evaluation keeps of one image. Most are a few small tables."""

    index: int
    name: str
    digest: int
    confusion: np.ndarray | None = None
    overlap: Overlap | None = None
    scores: np.ndarray | None = None  # Of the predicted segments.
    sequence: str | None = None
    tubes: Shared | None = None
    depth: DepthErrors | None = None
    losses: dict[str, float] = dataclasses.field(default_factory=dict)
    exhibit: Exhibit | None = None
    pictures: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    files: dict[str, bytes] = dataclasses.field(default_factory=dict)


class Examiner:
    """Several threads may call it at once."""

    def __init__(self, predictor: Predictor, source: Source) -> None:
        self._predictor, self._source = predictor, source
        self._architecture = architecture = predictor.architecture
        self._options = options = architecture.config.evaluator_options
        self._split = architecture.config.eval_dataset_options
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

    def __call__(self, index: int, example: Example, result: Inference) -> Finding:
        finding = Finding(index, example.name, example_digest(example))
        labelled = self._split.decode_groundtruth_label
        if result.prediction.tracks is not None:
            finding.sequence = self._source.frame(index).sequence
        if labelled:
            self._score(finding, example, result)
        if self._encode:
            finding.files = self._encode(example.name, result.prediction)
        if index < self._options.num_vis_samples:
            finding.pictures = draw_example(self._architecture, example, result, labelled)
        return finding

    def _score(self, finding: Finding, example: Example, result: Inference) -> None:
        info, prediction = self._source.info, result.prediction
        truth = self._source.truth(finding.index, example.label)
        classes = example.label // info.label_divisor
        finding.confusion = count_confusion(classes, prediction.maps.semantic)
        if prediction.is_panoptic:
            finding.overlap = Overlap.between(truth, prediction.segmentation)
            finding.scores = prediction.scores
            if prediction.tracks is not None:
                finding.tubes = count_shared(finding.overlap, prediction.tracks)
            if prediction.depth is not None:
                depth = read_depth(self._source, finding.index, classes.shape) / DEPTH_UNITS
                finding.depth = DepthErrors.between(depth, prediction.depth)
            (own := PanopticQuality(info)).update(finding.overlap)
            score = own.result()["pq"]
        else:
            true, predicted, pixels = finding.confusion
            labelled = pixels[true != info.ignore_label].sum()
            right = pixels[(true == predicted) & (true != info.ignore_label)].sum()
            score = right / labelled if labelled else None
        if score is not None:
            segments = (truth, prediction.segmentation)
            finding.exhibit = Exhibit(score, example.name, prediction.image, *segments)
        if self._architecture.loss_names:
            label = self._predictor.fit.label(tf.constant(example.label), info.void_label)
            losses = self._losses(label, result.outputs)
            finding.losses = {name: float(value[0]) for name, value in losses.items()}

    def _compute_losses(self, label: tf.Tensor, outputs: Any) -> dict[str, tf.Tensor]:
        targets = self._architecture.targets(label[None], create_target_options(self._split))
        with seeded(tf.constant([0, 2])):
            losses = self._architecture.losses(targets, map_present(lambda v: v[None], outputs))
        return {**losses, TOTAL_LOSS: tf.add_n(list(losses.values()))}


class Tally:
    """What one evaluation has gathered so far."""

    def __init__(self, info: DatasetInfo, validation: ValidationDigest) -> None:
        self.images, self.validation = 0, validation
        self.pictures: dict[int, dict[str, np.ndarray]] = {}
        self.gallery = Gallery()
        self._iou, self._quality = MeanIoU(info), PanopticQuality(info)
        self._precision = AveragePrecision(info)
        self._losses: dict[str, float] = collections.defaultdict(float)
        self._tracking, self._video = TrackingQuality(info), VideoPanopticQuality(info)
        self._depth = DepthQuality()
        self._has_classes = self._has_segments = self._has_tubes = self._has_depth = False

    def add(self, finding: Finding) -> None:
        self.images += 1
        self.validation.add(finding.digest)
        if finding.confusion is not None:
            self._has_classes = True
            self._iou.update(finding.confusion)
        if finding.overlap and finding.scores is not None:
            self._has_segments = True
            self._quality.update(finding.overlap)
            self._precision.update(finding.overlap, finding.scores, finding.index)
        if finding.tubes is not None and finding.sequence is not None:
            self._has_tubes = True
            self._tracking.update(finding.sequence, finding.tubes)
            self._video.update(finding.sequence, finding.tubes)
        if finding.depth:
            self._has_depth = True
            self._depth.update(finding.depth)
        for name, value in finding.losses.items():
            self._losses[f"eval_{name}"] += value
        if finding.exhibit:
            self.gallery.offer(finding.exhibit)
        if finding.pictures:
            self.pictures[finding.index] = finding.pictures

    def scores(self, *, detailed_ap: bool) -> dict[str, float | None]:
        """Fractions, and None where undefined."""
        scores = {**self._quality.result(), **self._iou.result()}
        if self._has_segments:
            precision = self._precision.result()
            scores |= precision if detailed_ap else {"ap": precision["ap"]}
        if self._has_tubes:
            scores |= self._tracking.result() | self._video.result()
        if self._has_depth:
            scores |= self._depth.result(scores["stq"])
        losses = {name: total / self.images for name, total in self._losses.items()}
        return {**scores, **losses, "images": self.images}

    def table(self) -> Table | None:
        if self._has_segments:
            return tables.quality_table(self._quality, self._iou.per_class())
        return tables.iou_table(self._iou) if self._has_classes else None
