"""`deeplab check`: everything that is wrong with a config's data, and what the data is like."""

from collections.abc import Iterator, Sequence

import numpy as np
from rich.table import Table
from rich.text import Text

from deeplab.config.check import EVAL_SPLIT, TRAIN_SPLIT
from deeplab.datasets.audit import Audit
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.splits import open_source
from deeplab.errors import DataError, UserError, some_of
from deeplab.models.validate import check_config, match_class_count
from deeplab.protos.config_pb2 import ExperimentOptions
from trainer.reporting.sample_sheet import write_sample_sheet
from trainer.reporting.tables import percent, plain_table
from trainer.reporting.terminal import Terminal


def check_data(config: ExperimentOptions, sheet: str) -> None:
    terminal = Terminal()
    splits = [split for split in (TRAIN_SPLIT, EVAL_SPLIT) if config.HasField(split)]
    notes, problems = check_config(config, splits or [TRAIN_SPLIT]), []
    audits: dict[str, Audit] = {}
    for split in splits:
        known = audits[TRAIN_SPLIT].source.info if audits else None
        try:
            options, training = getattr(config, split), split == TRAIN_SPLIT
            photos = config.model_options.photos
            source = open_source(
                options,
                training=training,
                known=known,
                photos=photos,
                measure=not audits,
                strict=False,
            )
        except UserError as error:
            problems.append(f"{split}: {error}")
            continue
        with terminal.progress(f"Reading {split}", len(source), quiet_start=True) as advance:
            audits[split] = audit = Audit(source, advance)
        problems += audit.faults
        notes += [note for note in source.notes if note not in source.flaws]
        _describe(split, audit, terminal)

    if len(audits) == 2:
        problems += _between_splits(
            *audits.values(), divided=config.train_dataset_options.HasField("holdout")
        )
    if train := audits.get(TRAIN_SPLIT):
        notes += _notes_on_training(train)
        try:
            check_config(config, splits)  # Now that the bands are known.
            match_class_count(config, train.source.info)
        except UserError as error:
            problems.append(str(error))
        if train.sound:
            write_sample_sheet(sheet, config, train.source, train.sound)
            terminal.say(f"Augmented samples, with their targets: {sheet}")
    for note in dict.fromkeys(notes):
        terminal.say(f"Note: {note}")
    if problems:
        count = "1 problem" if len(problems) == 1 else f"{len(problems):,} problems"
        raise DataError("\n  ".join([f"The data has {count}.", *problems]))
    terminal.say("No problems found.")


def _between_splits(train: Audit, evaluation: Audit, *, divided: bool) -> Iterator[str]:
    if differences := train.source.info.differences(evaluation.source.info):
        yield (
            f"{EVAL_SPLIT}: its classes are not those of {TRAIN_SPLIT} ({some_of(differences)}). "
            "Leave them out to use the same."
        )
    is_on_purpose = set(evaluation.source.origins) <= set(train.source.origins) and not divided
    for first, second in [] if is_on_purpose else train.shared_with(evaluation):
        which = first if first == second else f"{first}, which is the same photo as {second},"
        yield f"{which} is in both splits. Remove it from one."


def _notes_on_training(audit: Audit) -> Iterator[str]:
    info = audit.source.info
    classes = info.thing_classes + info.stuff_classes
    if unseen := [info.categories[n].name for n in classes if not audit.images[n]]:
        yield f"no training image shows {some_of(unseen)}, so that cannot be learnt."
    if crowded := [n for n in info.thing_classes if audit.crowds[n] and not audit.segments[n]]:
        names = some_of(info.categories[n].name for n in crowded)
        yield f"{names} occurs only as crowds, so no instance of it can be learnt."


def _describe(split: str, audit: Audit, terminal: Terminal) -> None:
    terminal.say(f"\n{split}: {len(audit.source):,} images")
    if not audit.sound:
        return
    by_area = sorted(audit.sizes.elements(), key=np.prod)
    sizes = (" x ".join(map(str, by_area[n])) for n in (0, len(by_area) // 2, -1))
    terminal.say("  Height x width: smallest {}, median {}, largest {}".format(*sizes))
    mean, deviation = (", ".join(f"{v:.1f}" for v in row) for row in audit.channel_moments())
    terminal.say(f"  Red, green, blue: mean {mean}; standard deviation {deviation}")
    void = percent(1 - audit.pixels.sum() / audit.all_pixels)
    terminal.say(f"  Most instances in an image: {audit.most_things}. Void pixels: {void}%")
    terminal.show(_class_table(audit, audit.source.info))


def _class_table(audit: Audit, info: DatasetInfo) -> Table:
    table = plain_table(["", "Id", "Kind", "Images", "Segments", "Crowds", "% of pixels"])
    counts: Sequence[np.ndarray] = (audit.images, audit.segments, audit.crowds)
    for number in np.flatnonzero(audit.images):
        category = info.categories[number]
        table.add_row(
            Text(category.name),
            str(category.id),
            "thing" if category.is_thing else "stuff",
            *(f"{values[number]:,}" for values in counts),
            percent(audit.pixels[number] / audit.all_pixels),
        )
    return table
