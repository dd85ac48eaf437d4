"""Everything that can be checked before a model is built: the config, the data, the run."""

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Self

from deeplab.architectures.trained import require_known_format
from deeplab.architectures.validate import check_config, match_class_count
from deeplab.config import fields
from deeplab.config.check import EVAL_SPLIT, TRAIN_SPLIT
from deeplab.config.splits import open_source, record_classes, stated_classes
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.source import Source, sequences_of
from deeplab.datasets.video import find_gaps
from deeplab.errors import ConfigError, blaming, some_of
from deeplab.protos.config_pb2 import ExperimentOptions
from trainer.run_folder import RunFolder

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
)
_PLACES = ("file_pattern", "image_dir", "label_dir", "initial_checkpoint", "pretrained_weights")


@dataclasses.dataclass(frozen=True)
class Experiment:
    config: ExperimentOptions  # Resolved: it has the class table and the class count.
    info: DatasetInfo
    sources: dict[str, Source]  # By the name of the split's options.
    folder: RunFolder
    notes: list[str]

    @classmethod
    def prepare(cls, config: ExperimentOptions, mode: str, model_dir: str) -> Self:
        """Reads and checks; writes nothing."""
        config = copy.deepcopy(config)
        notes = check_config(config, SPLITS_OF_MODE[mode])
        folder = RunFolder(model_dir, config.experiment_name)
        require_known_format(folder.path)
        earlier = folder.read_config() if folder.latest_checkpoint() else None

        known = stated_classes(config.train_dataset_options)
        if not known and earlier and "train" not in mode:
            known = stated_classes(earlier.train_dataset_options)
        sources: dict[str, Source] = {}
        for split in SPLITS_OF_MODE[mode]:
            sources[split] = _open_split(config, split, known)
            known = sources[split].info
        info, *others = (source.info for source in sources.values())
        for other in others:
            _require_same_table(info, other)
        notes += dict.fromkeys(note for source in sources.values() for note in source.notes)
        notes += _overlap_notes(sources)
        if (evaluation := sources.get(EVAL_SPLIT)) and evaluation.is_video:
            notes += list(find_gaps(evaluation, sequences_of(evaluation)).values())[:2]
        match_class_count(config, info)
        if earlier:
            _require_same_model(config, info, earlier, folder)
        return cls(config, info, sources, folder, notes)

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


def _open_split(config: ExperimentOptions, split: str, known: DatasetInfo | None) -> Source:
    options = getattr(config, split)
    with blaming(split):
        source = open_source(options, training=split == TRAIN_SPLIT, known=known)
        for index in {0, len(source) // 2, len(source) - 1}:  # A wrong encoding shows at once.
            source.clip(index)
    record_classes(options, source.info)
    return source


def _require_same_table(train: DatasetInfo, evaluation: DatasetInfo) -> None:
    if differences := train.differences(evaluation):
        raise ConfigError(
            f"{EVAL_SPLIT}: its classes are not those of {TRAIN_SPLIT} "
            f"({some_of(differences, 2)}). Leave them out to use the same."
        )


def _overlap_notes(sources: Mapping[str, Source]) -> list[str]:
    places = [set(map(source.place, range(len(source)))) for source in sources.values()]
    if len(places) < 2 or not (both := sorted(set.intersection(*places))):
        return []
    return [f"{some_of(both, 2)}: in both splits, so the scores will flatter the model."]


def _require_same_model(
    config: ExperimentOptions, info: DatasetInfo, earlier: ExperimentOptions, folder: RunFolder
) -> None:
    changes = [
        f"model_options.{path}: {fields.show(old)} there, {fields.show(new)} here"
        for path, old, new in fields.differences(earlier.model_options, config.model_options)
        if not any(mark in path for mark in _FREE_FIELDS)
    ]
    if trained := stated_classes(earlier.train_dataset_options):
        changes += trained.class_differences(info)
    if changes:
        raise ConfigError(
            f"{folder.path} holds a run of another model. Choose another experiment_name or "
            "--model_dir.\n  " + "\n  ".join(changes[:6])
        )
