"""Surveys a dataset, and writes a config that suits it."""

import dataclasses
import posixpath
import shlex
from collections.abc import Sequence

import tensorflow as tf
from google.protobuf import text_format

from deeplab.backbones.pretrained import Pretrained
from deeplab.config.load import parse_config, quote
from deeplab.datasets.annotated import AnnotatedSource
from deeplab.datasets.bands import Bands, InBands, measure_bands
from deeplab.datasets.formats.base import Annotations
from deeplab.datasets.formats.detect import has_validation
from deeplab.datasets.holdout import choose_seed, hold_out
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.source import Source, Subset
from deeplab.datasets.survey import Survey
from deeplab.errors import ConfigError, error_context, some_of, suggest
from deeplab.io.files import require_unused, write_bytes
from deeplab.io.index import FileIndex
from deeplab.methods.base import Method
from deeplab.methods.catalog import DEFAULT_RECIPE, METHODS
from deeplab.methods.starter import Budget, StarterData, budget_for
from deeplab.plugins import load_plugins
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.protos.dataset_pb2 import DatasetOptions
from deeplab.protos.model_pb2 import PhotoOptions
from trainer.reporting.terminal import Terminal
from trainer.starter.dataset_flags import DatasetFlags, anchored
from trainer.starter.origin import Origin
from trainer.starter.template import fill_template


@dataclasses.dataclass(frozen=True)
class _Split:
    options: DatasetOptions
    source: Source


def write_starter_config(
    output: str,
    *,
    train: Sequence[str],
    val: Sequence[str],
    reading: DatasetFlags,
    recipe: str = "",
    bands: Sequence[int] = (),
    backbone: str = "",
    minutes: float | None = None,
    start_from: str = "",
    last_lines: str = "",
) -> None:
    require_unused(output)
    load_plugins()
    with error_context("--start_from"):
        if start_from and (recipe or backbone or bands):
            raise ConfigError("it fixes the model. Remove --recipe, --backbone and --bands.")
        origin = Origin.find(start_from) if start_from else None
    if (recipe := origin.method.name if origin else recipe or DEFAULT_RECIPE) not in METHODS:
        raise ConfigError(f"--recipe: {recipe!r} is not a method. {suggest(recipe, METHODS)}")
    budget = _budget(method := METHODS[recipe], backbone, origin)
    say, flag = Terminal().say, "--val" if val else "--train"
    with error_context("--train"):
        training = _open(reading, reading.options(train, "train"), "train")
        say(f"Read {_title(training)}")
        photos = PhotoOptions(use_bands=bands)
        if origin:  # Its weights go with the range that they have learnt.
            photos.CopyFrom(origin.config.model_options.photos)
        measure_bands(training.source, photos)
        votes = _exif_votes(training.source)
        if not (val := val or [path for path in train if has_validation(anchored(path))]):
            training, evaluation = _hold_out(training)
        survey = Survey.of(InBands(training.source, Bands.of(photos)))
    info = training.source.info
    with error_context(flag):
        if val:
            options = reading.options(val, "val")
            if training.options.mask_kind:  # One tool has written both.
                options.mask_kind = training.options.mask_kind
                if training.options.mask_encoding:
                    options.mask_encoding = training.options.mask_encoding
            evaluation = _open(reading, options, "val", info)
            say(f"Read {_title(evaluation)}")
            votes |= _exif_votes(evaluation.source)
        InBands(evaluation.source, Bands.of(photos))[0]
    for split in (training, evaluation) if len(votes) == 1 else ():
        if _files_of(split.source) or not val:
            split.options.labels_ignore_exif = True in votes

    data = StarterData(training.source, evaluation.source, survey)
    if not (parts := method.recipe(data, budget)):
        raise ConfigError(f"{method.title} has no starter recipe. Choose another --recipe.")
    if backbone and budget.backbone_options not in parts.model:
        raise ConfigError(f"--backbone: {method.title} has its own. Choose another --recipe.")
    if origin:
        parts = parts._replace(model=origin.model_text())
    # Only a table that the config states may overrule what a file calls things and stuff.
    eval_table = f"\n{_table_lines(info)}" if reading.stuff and _states_kinds(evaluation) else ""
    values = {
        "photos": _photo_lines(photos),
        "title": method.title,
        "hardware": budget.hardware,
        "name": quote(posixpath.splitext(posixpath.basename(output))[0]),
        "categories": _table_lines(info),
        "train_source": _source_lines(training.options),
        "eval_source": _source_lines(evaluation.options) + eval_table,
    }
    plan = parts.plan.evaluating(len(evaluation.source))
    if any(method.inputs(ExperimentOptions())):  # Video is never tiled.
        plan = dataclasses.replace(plan, photo_side=0)
    if minutes:
        from trainer.jobs.rehearsal import measure_pace  # It brings in Orbit and all of training.

        say("Timing a few steps on this computer.")
        pace = measure_pace(parse_config(fill_template(parts, plan, values), output))
        plan = plan.lasting(minutes, pace, len(evaluation.source))
    write_bytes(output, (fill_template(parts, plan, values) + last_lines).encode())

    for note in dict.fromkeys(training.source.notes + evaluation.source.notes):
        say(f"Note: {note}")
    say(f"Images: {len(training.source):,} to train on, {len(evaluation.source):,} to evaluate on")
    if not val:
        say("  With no validation split, a share of --train is held out. A photo keeps its side.")
        if origin:
            say(
                "  Photos that the first run has learnt from stay in training, whatever that share."
            )
    if photos.ListFields():
        used = some_of((band + 1 for band in Bands.of(photos).used), 16)
        span = f", from {min(photos.black):g} to {max(photos.white):g}" if photos.white else ""
        say(f"Bands: {used} of {Bands.of(photos).stored}{span}")
    for kind, classes in (("Things", info.thing_classes), ("Stuff", info.stuff_classes)):
        say(f"{kind}: {some_of([info.categories[n].name for n in classes], 12) or 'none'}")
    say(
        f"Plan for {budget.hardware}: {recipe}, images scaled to {plan.image_side} px, "
        f"{plan.steps:,} steps of {plan.batch_size} crops of {plan.crop[0]} x {plan.crop[1]}"
    )
    if plan.uses_tiles:
        say("  The objects are small, so photos keep their detail and are predicted on in tiles.")
    if plan.scored_images:
        say(f"  To keep to the time, {plan.scored_images:,} images are scored: see eval_steps.")
    say(f"Wrote {output}. Look the data over, then train:")
    for command in ("check", "train"):
        say(f"  deeplab {command} --config_file {shlex.quote(output)}")


def _budget(method: type[Method], backbone: str, origin: Origin | None) -> Budget:
    gpus = len(tf.config.list_physical_devices("GPU"))
    if origin:
        shape = origin.config.model_options.backbone.transformer
        return dataclasses.replace(budget_for(origin.backbone, gpus), transformer=shape)
    with error_context("--backbone"):
        found = Pretrained.find(backbone or method.starter_backbones[gpus > 0])
    return budget_for(found._replace(weights=anchored(found.weights)), gpus)


def _open(
    reading: DatasetFlags, options: DatasetOptions, split: str, known: DatasetInfo | None = None
) -> _Split:
    source = reading.open(options, split, known)
    decisions = [file.decisions for file in _files_of(source)]
    if decisions and all(own == decisions[0] for own in decisions):
        options.MergeFrom(DatasetOptions(**decisions[0]))  # So that more data cannot change them.
    return _Split(options, source)


def _hold_out(whole: _Split) -> tuple[_Split, _Split]:
    photos, holdout = whole.source.identify(FileIndex()), whole.options.holdout
    holdout.share = 0.15
    if seed := choose_seed(photos, holdout.share):
        holdout.seed = seed
    held = hold_out(photos, holdout.share, seed)
    rest = sorted(set(range(len(photos))) - set(held))
    return _Split(whole.options, Subset(whole.source, rest)), _Split(
        whole.options, Subset(whole.source, held)
    )


def _files_of(source: Source) -> Sequence[Annotations]:
    return source.files if isinstance(source, AnnotatedSource) else []


def _exif_votes(source: Source) -> set[bool]:
    return set(source.exif_votes) if isinstance(source, AnnotatedSource) else set()


def _photo_lines(photos: PhotoOptions) -> str:
    text = text_format.MessageToString(photos, as_one_line=True, use_short_repeated_primitives=True)
    comment = "# The bands that the model sees, and their values that become black and white."
    return f"\n  {comment}\n  photos {{ {text} }}" if text else ""


def _title(split: _Split) -> str:
    titles = [f"{file.origin} as {file.title}" for file in _files_of(split.source)]
    return ", ".join(titles) or f"{', '.join(split.options.file_pattern)} as TFRecords"


def _states_kinds(split: _Split) -> bool:
    files = _files_of(split.source)
    return not files or any(file.states_kinds for file in files)


def _source_lines(options: DatasetOptions) -> str:
    places = DatasetOptions()
    places.CopyFrom(options)
    places.ClearField("dataset")
    return text_format.MessageToString(places, as_utf8=True, indent=2).rstrip()


def _table_lines(info: DatasetInfo) -> str:
    if info.name:
        return f"  dataset: {quote(info.name)}"
    lines = [
        f"  categories {{ id: {c.id} name: {quote(c.name)} is_thing: {str(c.is_thing).lower()} }}"
        for c in info.categories
    ]
    usual = DatasetInfo.of(info.categories)
    if info.ignore_label != usual.ignore_label:
        lines.append(f"  ignore_label: {info.ignore_label}")
    if info.label_divisor != usual.label_divisor:
        lines.append(f"  panoptic_label_divisor: {info.label_divisor}")
    return "\n".join(lines)
