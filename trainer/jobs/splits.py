"""Chooses a job's examples, so that no photo that the weights have learnt from is ever scored."""

import dataclasses
import os
from collections.abc import Sequence
from typing import NamedTuple

from deeplab.config.check import TRAIN_SPLIT
from deeplab.datasets.bands import Bands
from deeplab.datasets.formats.base import READING_FIELDS
from deeplab.datasets.holdout import hold_out, marks_of
from deeplab.datasets.identity import PhotoId
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.source import Source, Subset
from deeplab.datasets.splits import as_split, folder_for, open_files, record_classes, stated_classes
from deeplab.errors import ConfigError, DataError, error_context, some_of
from deeplab.io.index import FileIndex
from deeplab.io.storage import is_remote
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.protos.dataset_pb2 import DatasetOptions
from deeplab.runs import format_1
from deeplab.runs.examples import TrainingRecord, sample_photos
from deeplab.runs.folder import RunFolder

_PLACE_FIELDS = ("file_pattern", "generated_scenes", "labels_ignore_exif", *READING_FIELDS)


class Photos(NamedTuple):
    """Examples, and which photo each one is."""

    source: Source
    ids: Sequence[PhotoId]

    def only(self, indices: Sequence[int]) -> "Photos":
        return Photos(Subset(self.source, indices), [self.ids[n] for n in indices])

    def without(self, indices: Sequence[int]) -> "Photos":
        return self.only(sorted(set(range(len(self.ids))) - set(indices)))

    @property
    def origins(self) -> list[str]:
        return [path if is_remote(path) else os.path.realpath(path) for path in self.source.origins]


@dataclasses.dataclass
class Splits:
    chosen: dict[str, Photos]  # By the name of the split's options.
    before: TrainingRecord
    record: TrainingRecord  # As it will be once a step has been taken.
    new_photos: int  # In training, that the run has not learnt from yet.
    notes: list[str]


class SplitChooser:
    """Opens the data once. `choose` may be asked again, as a trainer changes the run."""

    def __init__(
        self,
        config: ExperimentOptions,
        names: Sequence[str],
        known: DatasetInfo | None,
        index: FileIndex,
    ) -> None:
        """Writes the class table into the splits of `config`."""
        self._config, self._index = config, index
        self._opened: dict[tuple[str, ...], Photos] = {}
        self._wholes: dict[str, Photos] = {}
        for name in names:
            options = getattr(config, name)
            with error_context(name):
                self._wholes[name] = whole = self._open(options, name == TRAIN_SPLIT, known)
            record_classes(options, known := whole.source.info)

    @property
    def tables(self) -> list[DatasetInfo]:
        return [whole.source.info for whole in self._wholes.values()]

    @property
    def first_source(self) -> Source:
        return next(iter(self._wholes.values())).source

    def choose(self, run: RunFolder) -> Splits:
        first = next(iter(self._wholes.values()))
        record = self._record_for(run, first)
        splits = Splits({}, record, record, 0, [])
        for name, whole in self._wholes.items():
            options, training = getattr(self._config, name), name == TRAIN_SPLIT
            with error_context(name):
                choose = _choose_training if training else _choose_validation
                photos = choose(splits, whole, options)
                bands = Bands.of(self._config.model_options.photos)
                source = as_split(photos.source, options, bands, training=training)
                for n in {0, len(source) // 2, len(source) - 1}:  # A wrong encoding shows at once.
                    source.clip(n)
                if training:
                    samples = sample_photos(photos.source, photos.ids, record.samples)
                    splits.record = dataclasses.replace(splits.record, samples=samples)
            splits.chosen[name] = photos._replace(source=source)
        return splits

    def _open(self, options: DatasetOptions, training: bool, known: DatasetInfo | None) -> Photos:
        """With a holdout, both splits are parts of the same files."""
        folder, info = folder_for(options, training=training), stated_classes(options) or known
        key = (folder, str(options.decode_groundtruth_label), *place_of(options))
        if key not in self._opened or self._opened[key].source.info != info:
            source = open_files(options, folder, known=known, index=self._index)
            self._opened[key] = Photos(source, source.identify(self._index))
        return self._opened[key]

    def _record_for(self, run: RunFolder, whole: Photos) -> TrainingRecord:
        """What the weights that this job starts from have seen."""
        model = self._config.model_options
        is_resumed = bool(run.latest_checkpoint() or run.best_checkpoint())
        first_weights = model.initial_checkpoint or model.backbone.pretrained_weights
        owner = run if is_resumed else RunFolder.holding(first_weights)
        if not (record := owner and self._read_record(owner)):
            return TrainingRecord()
        if record.is_about(*whole):
            return record
        if is_resumed and TRAIN_SPLIT in self._wholes:
            raise ConfigError(
                f"{run.path} was trained on {some_of(record.origins, 2)}, and "
                f"{some_of(whole.origins, 2)} holds other photos. To learn them as a new run that "
                "starts from these weights, pass\n  --override experiment_name=NEW --override "
                f"model_options.initial_checkpoint={run.path}\nTo start afresh, pass only the "
                "first. To learn both datasets in this run, list both as file_pattern."
            )
        return record.among(whole.ids)

    def _read_record(self, run: RunFolder) -> TrainingRecord | None:
        if record := TrainingRecord.read(run.training_record_path):
            return record
        if run.format() != 1 or not (config := run.read_config()):
            return None
        options = config.train_dataset_options
        if not (options.file_pattern or options.HasField("generated_scenes")):
            return None
        try:
            whole = self._open(options, True, None)
        except (ConfigError, DataError):  # It has moved, so today's data is all there is to go by.
            holdouts = (n for n in self._wholes if getattr(self._config, n).HasField("holdout"))
            if not (name := next(holdouts, None)):
                return None
            whole = self._wholes[name]
        held: list[int] = []
        if holdout := _holdout_of(options):
            held = format_1.held_out_by(run, *whole, options.holdout.share, options.holdout.seed)
        learnt = whole.without(held)
        return TrainingRecord(
            frozenset(learnt.ids), frozenset(whole.only(held).ids), whole.origins, holdout
        )


def place_of(options: DatasetOptions) -> list[str]:
    """What says where a split's files are."""
    return [str(getattr(options, name)) for name in _PLACE_FIELDS]


def _choose_training(splits: Splits, whole: Photos, options: DatasetOptions) -> Photos:
    before, held = splits.before, _held_out(whole, options, splits.before)
    photos, holdout = whole.without(held), _holdout_of(options)
    if not photos.ids:
        raise DataError("this run holds all of these photos out. Add some to learn from.")
    if before.holdout and holdout and list(before.holdout) != holdout:
        splits.notes.append("The holdout has changed. It divides only photos that are new.")
    learnt = marks_of(before.learnt)
    splits.new_photos = sum(photo.digest not in learnt for photo in photos.ids)
    record = before.extended(photos.ids, whole.only(held).ids)
    splits.record = dataclasses.replace(record, origins=whole.origins, holdout=holdout)
    return photos


def _choose_validation(splits: Splits, whole: Photos, options: DatasetOptions) -> Photos:
    record, photos = splits.record, whole
    if options.HasField("holdout"):
        photos = whole.only(_held_out(whole, options, record))
    elif not options.decode_groundtruth_label:
        return photos
    elif _is_the_training_data(whole, splits):
        splits.notes.append(
            "The model is scored on its own training data, as the config asks. That shows how well "
            "it fits, and nothing about new photos."
        )
        return photos
    learnt = marks_of(record.learnt)
    seen = [n for n, photo in enumerate(photos.ids) if not learnt.isdisjoint(photo.marks)]
    if len(seen) == len(photos.ids):
        raise DataError(
            "the model learns, or has learnt, from every one of these photos, so none can score "
            "it. Add new ones, take these out of the training data of a new run, or use "
            "--mode train."
        )
    if seen:
        splits.notes.append(
            f"{len(seen):,} of {len(photos.ids):,} validation photos are left out of the score, as "
            f"the model learns from them or from copies: {some_of(map(photos.source.place, seen))}"
        )
    return photos.without(seen)


def _is_the_training_data(whole: Photos, splits: Splits) -> bool:
    """Whether the same data was given twice: the same files, or just the same photos."""
    training = splits.chosen.get(TRAIN_SPLIT)
    if {p.digest for p in whole.ids} == {
        p.digest for p in (training.ids if training else splits.record.learnt)
    }:
        return True
    return not splits.record.holdout and set(whole.origins) <= set(splits.record.origins)


def _held_out(whole: Photos, options: DatasetOptions, record: TrainingRecord) -> list[int]:
    if not options.HasField("holdout"):
        return []
    return hold_out(whole.ids, options.holdout.share, options.holdout.seed, record)


def _holdout_of(options: DatasetOptions) -> list[float]:
    return [options.holdout.share, options.holdout.seed] if options.HasField("holdout") else []
