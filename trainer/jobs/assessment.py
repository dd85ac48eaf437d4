"""`deeplab eval` as a function: scores a model as `predict` would use it, and changes no run."""

import copy
import os
import posixpath
from typing import Any, NamedTuple

import orbit
import tensorflow as tf

from deeplab.config.check import EVAL_SPLIT
from deeplab.datasets.source import Source
from deeplab.datasets.splits import as_split, open_source
from deeplab.errors import ConfigError, DataError, error_context
from deeplab.inference.predictor import Predictor
from deeplab.io.index import FileIndex
from deeplab.metrics.diagnosis import Diagnosis
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.runs.examples import TrainingRecord, read_photos
from deeplab.runs.folder import RunFolder
from trainer.distributed.stopping import StopRequest
from trainer.distributed.workers import Workers
from trainer.evaluation.loop import Evaluator
from trainer.evaluation.scoring import Accumulator
from trainer.jobs.experiment import Experiment
from trainer.jobs.job import without_orbit_log
from trainer.reporting.terminal import Terminal


class Assessment(NamedTuple):
    source: Source
    accumulator: Accumulator
    diagnosis: Diagnosis | None  # None for a model without instances.
    figures: dict[str, Any]  # Those of metrics.jsonl, with `pq_interval` and `classes`.
    notes: list[str]


def assess(
    predictor: Predictor, data: Source | None, run: RunFolder | None, terminal: Terminal
) -> Assessment:
    """Without `data`, on the validation split. `run` is the one that the weights are of."""
    model, config = predictor.model, _plain(predictor.model.config)
    if data is None:
        source, notes = _validation_split(config, predictor, run)
    else:
        source = as_split(data, config.eval_dataset_options, model.bands, training=False)
        notes = list(source.notes)
    if predictor.settings.tiles == "on" and (
        model.tracker or (source.is_video and model.is_panoptic)
    ):
        raise ConfigError("--tiles has no effect on frames, which are seen whole. Remove it.")
    notes += _notes_on_leaks(source, run, is_fitted=bool(model.thresholds)) if run else []
    for note in (notes := list(dict.fromkeys(notes))):
        terminal.say(f"Note: {note}")

    workers = Workers(tf.distribute.get_strategy())
    evaluator = Evaluator(predictor, source, config, "", "", workers, StopRequest())
    evaluator.saves_files = False
    bar = terminal.progress("Evaluating", len(source), quiet_start=True)
    with bar as evaluator.advance, without_orbit_log():
        orbit.Controller(global_step=tf.Variable(0, dtype=tf.int64), evaluator=evaluator).evaluate()

    totals = evaluator.accumulator
    if totals.tiled_images:
        notes.append(f"{totals.tiled_images:,} of {totals.images:,} images were cut into tiles.")
        terminal.say(f"Note: {notes[-1]}")
    diagnosis = Diagnosis(totals.scored_images, model.info) if model.is_panoptic else None
    figures = {
        **totals.scores(detailed_ap=config.evaluator_options.detailed_ap_metrics),
        "validation": totals.validation.hexdigest(),
        "pq_interval": diagnosis and diagnosis.interval(),
        "classes": totals.class_rows(),
    }
    return Assessment(source, totals, diagnosis, figures, notes)


def _plain(config: ExperimentOptions) -> ExperimentOptions:
    """For all images, under the thresholds that the model has, with no pictures on the way."""
    config = copy.deepcopy(config)
    for name in ("eval_steps", "fit_thresholds", "save_raw_predictions"):
        config.evaluator_options.ClearField(name)
    config.evaluator_options.num_vis_samples = 0
    return config


def _validation_split(
    config: ExperimentOptions, predictor: Predictor, run: RunFolder | None
) -> tuple[Source, list[str]]:
    options = config.eval_dataset_options
    if not (options.file_pattern or options.HasField("generated_scenes")):
        raise ConfigError("The model's config names no validation data. Give some with --data.")
    if not options.decode_groundtruth_label:
        raise ConfigError("The model's validation data has no labels. Give some with --data.")
    try:
        if run:  # Which photos are held out is in its record.
            config = copy.deepcopy(config)
            model_dir, config.experiment_name = posixpath.split(
                run.path if "://" in run.path else os.path.abspath(run.path)
            )
            experiment = Experiment(config, "eval", model_dir)
            return experiment.sources[EVAL_SPLIT], experiment.notes
        with error_context(EVAL_SPLIT):
            known, photos = predictor.model.info, config.model_options.photos
            source = open_source(options, training=False, known=known, photos=photos, measure=False)
        return source, source.notes
    except DataError as error:
        raise DataError(
            f"{error}\nTo score other data, or data that has moved, give --data."
        ) from None


def _notes_on_leaks(source: Source, run: RunFolder, *, is_fitted: bool) -> list[str]:
    photos, record = source.identify(FileIndex()), TrainingRecord.read(run.training_record_path)
    uses = {
        "learnt from": record and record.learnt,
        "fitted its thresholds on": is_fitted and read_photos(run.validation_record_path),
    }
    notes = []
    for verb, used in uses.items():
        digests = {photo.digest for photo in used or ()}
        if count := sum(photo.digest in digests for photo in photos):
            notes.append(
                f"The model has {verb} {count:,} of these {len(photos):,} photos, so it will do "
                "less well on new ones."
            )
    return notes
