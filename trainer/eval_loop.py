"""Orbit's inner evaluation loop."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import orbit
import tensorflow as tf
from rich.table import Table

from deeplab.architectures.inputs import create_target_options
from deeplab.datasets.source import Example, Source
from deeplab.inference.predictor import Inference, Predictor, map_present
from deeplab.metrics.average_precision import AveragePrecision
from deeplab.metrics.mean_iou import MeanIoU
from deeplab.metrics.overlap import Overlap
from deeplab.metrics.panoptic_quality import PanopticQuality
from deeplab.ops.randomness import seeded
from deeplab.types import EvalBatch
from trainer import runner_utils, tables
from trainer.pictures import draw_example, save_pictures
from trainer.raw_predictions import RawWriter
from trainer.report.gallery import Exhibit, Gallery
from trainer.step import TOTAL_LOSS
from trainer.terminal import Advance, Terminal


@dataclasses.dataclass
class Tally:
    """What one evaluation has gathered so far."""

    iou: MeanIoU
    quality: PanopticQuality
    precision: AveragePrecision
    losses: dict[str, keras.metrics.Mean] = dataclasses.field(default_factory=dict)
    pictures: list[dict[str, np.ndarray]] = dataclasses.field(default_factory=list)
    gallery: Gallery = dataclasses.field(default_factory=Gallery)
    images: int = 0


class Evaluator(orbit.StandardEvaluator):
    """Scores each image at its own size, and saves what `EvaluatorOptions` asks for."""

    def __init__(
        self, predictor: Predictor, source: Source, save_dir: str, terminal: Terminal
    ) -> None:
        self._predictor, self._source, self._terminal = predictor, source, terminal
        self._architecture = architecture = predictor.architecture
        self._options = architecture.config.evaluator_options
        self._split = architecture.config.eval_dataset_options
        dataset = runner_utils.create_dataset(
            self._split, False, not architecture.is_panoptic, source=source
        )
        super().__init__(dataset, orbit.StandardEvaluatorOptions(use_tf_function=False))
        self.advance: Advance = lambda done, status="": None
        # Of the last evaluation. Scores are fractions, and None where undefined.
        self.scores: dict[str, float | None] = {}
        self.pictures: list[dict[str, np.ndarray]] = []
        self.table: Table | None = None
        self.gallery = Gallery()
        self._save_dir = self._options.override_save_dir or save_dir
        self._raw_writer = None
        if self._options.save_raw_predictions:
            self._raw_writer = RawWriter(
                self._save_dir,
                source.info,
                panoptic_format=self._options.raw_panoptic_format,
                dataset_ids=self._options.convert_raw_to_eval_ids,
            )
        self._losses = self._compute_losses
        if self._options.use_tf_function:
            self._losses = tf.function(self._losses, autograph=False)

    @property
    def total_images(self) -> int:
        limit = self._options.eval_steps * self._split.batch_size
        return min(limit, len(self._source)) if limit > 0 else len(self._source)

    def eval_begin(self) -> Tally:
        info = self._source.info
        return Tally(MeanIoU(info), PanopticQuality(info), AveragePrecision(info))

    def eval_step(self, iterator: Iterator[EvalBatch]) -> list[tuple[int, Example, Inference]]:
        batch = EvalBatch(*(values.numpy() for values in next(iterator)))
        examples = [
            Example(name.decode(), image[:height, :width], label[:height, :width])
            for image, label, (height, width), name, _ in zip(*batch, strict=True)
        ]
        results = self._predictor.run([example.image for example in examples])
        return list(zip(batch.example.tolist(), examples, results, strict=True))

    def eval_reduce(
        self, state: Tally, step_outputs: list[tuple[int, Example, Inference]]
    ) -> Tally:
        labelled = self._split.decode_groundtruth_label
        for index, example, result in step_outputs:
            if labelled:
                self._score(state, index, example, result)
            if self._raw_writer:
                self._raw_writer.write(index, example.name, result.prediction)
            if state.images < self._options.num_vis_samples:
                state.pictures.append(draw_example(self._architecture, example, result, labelled))
                if self._options.save_predictions:
                    save_pictures(self._save_dir, state.images, state.pictures[-1])
            state.images += 1
        self.advance(state.images, "")
        return state

    def eval_end(self, state: Tally) -> dict[str, float]:
        self.pictures, self.gallery = state.pictures, state.gallery
        self.scores = self._summarize(state)
        return {name: value for name, value in self.scores.items() if value is not None}

    def _summarize(self, state: Tally) -> dict[str, float | None]:
        scores: dict[str, float | None] = {**state.quality.result(), **state.iou.result()}
        if not self._split.decode_groundtruth_label:
            return {**scores, "images": state.images}
        if self._architecture.is_panoptic:
            precision = state.precision.result()
            scores |= precision if self._options.detailed_ap_metrics else {"ap": precision["ap"]}
            self.table = tables.quality_table(state.quality, state.iou.per_class())
        else:
            self.table = tables.iou_table(state.iou)
        self._terminal.show(self.table)
        losses = {mean.name: float(mean.result()) for mean in state.losses.values()}
        return {**scores, **losses, "images": state.images}

    def _score(self, state: Tally, index: int, example: Example, result: Inference) -> None:
        info, prediction = self._source.info, result.prediction
        classes = example.label // info.label_divisor
        truth = self._source.truth(index, example.label)
        state.iou.update(classes, prediction.maps.semantic)
        if prediction.is_panoptic:
            overlap, own = Overlap.between(truth, prediction.segmentation), PanopticQuality(info)
            state.quality.update(overlap)
            state.precision.update(overlap, prediction.scores)
            own.update(overlap)
            score = own.result()["pq"]
        else:
            right = (classes == prediction.maps.semantic)[classes != info.ignore_label]
            score = right.mean() if right.size else None
        if score is not None:
            exhibit = Exhibit(score, example.name, example.image, truth, prediction.segmentation)
            state.gallery.offer(exhibit)
        if self._architecture.loss_names:
            label = self._predictor.fit.label(tf.constant(example.label), info.void_label)
            losses = self._losses(label, result.outputs)
            state.losses = state.losses or runner_utils.create_loss_metric_dict(losses, "eval_")
            for name, value in losses.items():
                state.losses[name].update_state(value)

    def _compute_losses(self, label: tf.Tensor, outputs: Any) -> dict[str, tf.Tensor]:
        targets = self._architecture.targets(label[None], create_target_options(self._split))
        with seeded(tf.constant([0, 2])):
            losses = self._architecture.losses(targets, map_present(lambda v: v[None], outputs))
        return {**losses, TOTAL_LOSS: tf.add_n(list(losses.values()))}
