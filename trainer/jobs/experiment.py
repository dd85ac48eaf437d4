"""Everything that can be checked before a model is built: the config, the data, the run."""

import copy
import hashlib
import posixpath
import re
from collections.abc import Mapping, Sequence

from deeplab.config import fields
from deeplab.config.check import EVAL_SPLIT, TRAIN_SPLIT
from deeplab.datasets.bands import measure_bands
from deeplab.datasets.holdout import marks_of
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.panoptic_writer import safe_name
from deeplab.datasets.source import sequences_of
from deeplab.datasets.splits import open_files, stated_classes
from deeplab.datasets.video import find_gaps
from deeplab.errors import ConfigError, error_context, some_of
from deeplab.io.index import FileIndex, read_entries
from deeplab.io.placeholders import PLACEHOLDER
from deeplab.models.build import inherit_photo_options
from deeplab.models.validate import check_config, match_class_count
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.protos.dataset_pb2 import DatasetOptions
from deeplab.runs.examples import read_photos
from deeplab.runs.folder import RunFolder
from trainer.jobs.splits import SplitChooser, place_of

SPLITS_OF_MODE = {
    "train": (TRAIN_SPLIT,),
    "eval": (EVAL_SPLIT,),
    "train_and_eval": (TRAIN_SPLIT, EVAL_SPLIT),
    "continuous_eval": (EVAL_SPLIT,),
}

# Fields of `ModelOptions` that may change while a run's checkpoints keep their meaning.
_FREE_FIELDS = (
    "initial_checkpoint",
    "pretrained_weights",
    "backbone.weight_",
    "drop_path",
    "dropout",
    "_sample_",
    "max_objects",
    "seed_quality",
    "_threshold",
    "num_points",
    "oversample_ratio",
    "no_object_weight",
)
_RANGE = r"model_options\.photos\.(black|white)"
_PLACES = ("file_pattern", "image_dir", "label_dir", "initial_checkpoint", "pretrained_weights")


class Experiment:
    """Reads and checks; writes nothing."""

    def __init__(
        self, config: ExperimentOptions, mode: str, model_dir: str, index: FileIndex | None = None
    ) -> None:
        self.config = config = copy.deepcopy(config)  # It gets the class table and class count.
        self._mode, self._config_notes = mode, check_config(config, SPLITS_OF_MODE[mode])
        self.folder = folder = RunFolder(posixpath.join(model_dir, config.experiment_name))
        folder.require_writable()
        self.index = index or FileIndex(read_entries(folder.index_path))
        has_weights = folder.latest_checkpoint() or folder.best_checkpoint()
        earlier = folder.read_config() if has_weights else None

        known = stated_classes(config.train_dataset_options)
        if not known and earlier and "train" not in mode:
            known = stated_classes(earlier.train_dataset_options)
        self._chooser = SplitChooser(config, SPLITS_OF_MODE[mode], known, self.index)
        self.info, *others = self._chooser.tables
        for other in others:
            _require_same_table(self.info, other)
        match_class_count(config, self.info)
        self._settle_photo_options(earlier)
        if earlier:
            _require_same_model(config, self.info, earlier, folder)
        self.choose_examples()

    def choose_examples(self) -> None:
        """By the run's record as it is now."""
        self.splits = self._chooser.choose(self.folder)
        self.sources = {name: photos.source for name, photos in self.splits.chosen.items()}
        self.scores_path = self.folder.path
        if "train" not in self._mode and not self._scores_own_validation():
            photos = self.splits.chosen[EVAL_SPLIT]
            digest = hashlib.sha256(repr(photos.origins).encode(errors="replace")).hexdigest()[:6]
            name = safe_name("_".join(photos.origins[0].split("/")[-2:]))
            self.scores_path += f"/other_data/{name}-{digest}"

    @property
    def notes(self) -> list[str]:
        notes = [*self._config_notes, *(n for s in self.sources.values() for n in s.notes)]
        if (evaluation := self.sources.get(EVAL_SPLIT)) and evaluation.is_video:
            notes += list(find_gaps(evaluation, sequences_of(evaluation)).values())[:2]
        return list(dict.fromkeys([*notes, *self.splits.notes]))

    def _settle_photo_options(self, earlier: ExperimentOptions | None) -> None:
        """A new run measures its photos. Trained weights keep the range that they know."""
        model = self.config.model_options
        if earlier or self._mode == "eval":
            owner = self.folder if earlier else RunFolder.holding(model.initial_checkpoint)
            inherit_photo_options(self.config, owner)
            return
        photos = copy.deepcopy(model.photos)
        measure_bands(self._chooser.first_source, photos)
        if photos == model.photos:
            return
        if self._mode == "continuous_eval":  # It is ahead of the trainer, and must find the same.
            with error_context(TRAIN_SPLIT):
                training = open_files(self.config.train_dataset_options, "train", index=self.index)
            measure_bands(training, photos := copy.deepcopy(model.photos))
        model.photos.CopyFrom(photos)
        check_config(self.config, SPLITS_OF_MODE[self._mode])

    def _scores_own_validation(self) -> bool:
        """Whether it is where the run's config says, or has the photos that were scored last."""
        stored, own = self.folder.read_config(), self.config.eval_dataset_options
        split = stored.eval_dataset_options if stored else DatasetOptions()
        if (place_of(split), split.holdout) == (place_of(own), own.holdout):
            return True
        if scored := read_photos(self.folder.validation_record_path):
            return marks_of(scored) == marks_of(self.splits.chosen[EVAL_SPLIT].ids)
        # An evaluator beside the trainer may have the same files mounted elsewhere.
        names_data = split.HasField("generated_scenes") or split.file_pattern
        is_unfilled = PLACEHOLDER.search(" ".join(split.file_pattern))
        return self._mode == "continuous_eval" or not names_data or bool(is_unfilled)

    def fingerprint(self) -> dict[str, str]:
        """What the workers of one job must agree on. Each may mount the files elsewhere."""
        settings = {
            path: str(getattr(owner, field.name))
            for path, owner, field in fields.walk(self.config)
            if field.name not in _PLACES
        }
        return settings | {f"images in {k}": str(len(v)) for k, v in self.sources.items()}


def require_same_job(fingerprints: Sequence[Mapping[str, str]]) -> None:
    chiefs, *others = fingerprints
    for number, own in enumerate(others, start=1):
        if keys := sorted({key for key, _ in chiefs.items() ^ own.items()}):
            raise ConfigError(
                f"Worker {number} and the chief differ in {keys[0]}: {own.get(keys[0])} and "
                f"{chiefs.get(keys[0])}. Give every worker the same config, flags and data."
            )


def _require_same_table(train: DatasetInfo, evaluation: DatasetInfo) -> None:
    if differences := train.differences(evaluation):
        raise ConfigError(
            f"{EVAL_SPLIT}: its classes are not those of {TRAIN_SPLIT} "
            f"({some_of(differences, 2)}). Leave them out to use the same."
        )


def _require_same_model(
    config: ExperimentOptions, info: DatasetInfo, earlier: ExperimentOptions, folder: RunFolder
) -> None:
    changes = [
        f"model_options.{path}: {fields.show(old)} there, {fields.show(new)} here"
        for path, old, new in fields.differences(earlier.model_options, config.model_options)
        if not any(mark in path for mark in _FREE_FIELDS)
    ]
    if not earlier.model_options.HasField("photos"):  # A range may be stated for deep photos.
        changes = [change for change in changes if not re.match(_RANGE, change)]
    if trained := stated_classes(earlier.train_dataset_options):
        changes += trained.class_differences(info)
    if changes:
        raise ConfigError(
            f"{folder.path} holds a run of another model. Choose another experiment_name or "
            "--model_dir.\n  " + "\n  ".join(changes[:6])
        )
