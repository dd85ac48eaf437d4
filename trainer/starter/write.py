"""Surveys a dataset, and fills a recipe's template in."""

import dataclasses
import os
import posixpath
import shlex
import string
from importlib import resources

from google.protobuf import text_format

from deeplab.config.load import quote
from deeplab.config.splits import open_source
from deeplab.datasets.files import gfile, write_bytes
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.layout import find_annotations
from deeplab.datasets.survey import Survey
from deeplab.errors import ConfigError, blaming, some_of
from deeplab.protos.dataset_pb2 import DatasetOptions
from trainer.starter.plan import Plan, budget_here
from trainer.terminal import Terminal

_WHOLE_IMAGE_RECIPES = ("kmax_deeplab", "max_deeplab")


def write_starter_config(
    output: str, *, train: str, val: str | None, images: str | None, recipe: str
) -> None:
    if gfile.exists(output):
        raise ConfigError(f"{output} exists already. Delete it, or choose another --output.")
    train_split = _split(find_annotations(train, "train"), images)
    eval_split = _split(
        find_annotations(val, "val") if val else train_split.file_pattern[0], images
    )
    if not val:
        for split in (train_split, eval_split):
            split.holdout.share = 0.15
    with blaming("--train"):
        source = open_source(train_split, training=True)
        survey = Survey.of(source)
    with blaming("--val"):
        held_out = open_source(eval_split, training=False, known=source.info)
        held_out[0]

    info, budget = source.info, budget_here()
    if recipe in _WHOLE_IMAGE_RECIPES:
        budget = budget.for_whole_images()
    plan = Plan.fit(survey, budget)
    values = {
        **dataclasses.asdict(budget),
        **dataclasses.asdict(plan),
        "name": quote(posixpath.splitext(posixpath.basename(output))[0]),
        "crop": list(plan.crop),
        "eval_crop": list(plan.eval_crop),
        "warmup_steps": min(plan.steps // 20, 1000),
        "eval_interval": plan.steps // 4,
        "save_steps": min(plan.steps // 4, 1000),
        "half_width": budget.width // 2,
        "three_quarter_width": budget.width * 3 // 4,
        "num_classes": info.num_classes,
        "categories": _category_lines(info),
        "train_source": _indented(train_split),
        "eval_source": _indented(eval_split),
    }
    template = (resources.files(__package__) / f"{recipe}.template").read_text("utf-8")
    write_bytes(output, string.Template(template).substitute(values).encode())

    say = Terminal().say
    say(f"Images: {len(source):,} to train on, {len(held_out):,} to evaluate on")
    if not val:
        say("  With no --val, a seeded share of --train is held out for evaluation.")
    for kind, classes in (("Things", info.thing_classes), ("Stuff", info.stuff_classes)):
        say(f"{kind}: {some_of([info.categories[n].name for n in classes], 12) or 'none'}")
    say(
        f"Plan for {budget.hardware}: {recipe}, images scaled to {plan.image_side} px, "
        f"{plan.steps:,} steps of {budget.batch_size} crops of {plan.crop[0]} x {plan.crop[1]}"
    )
    say(f"Wrote {output}. Train with:\n  deeplab train --config_file {shlex.quote(output)}")


def _split(annotations: str, images: str | None) -> DatasetOptions:
    def anchored(path: str) -> str:  # The config then works from any folder.
        return path if "://" in path else os.path.abspath(path)

    return DatasetOptions(
        file_pattern=[anchored(annotations)], image_dir=images and anchored(images)
    )


def _indented(options: DatasetOptions) -> str:
    return text_format.MessageToString(options, as_utf8=True, indent=2).rstrip()


def _category_lines(info: DatasetInfo) -> str:
    return "\n".join(
        f"  categories {{ id: {c.id} name: {quote(c.name)} is_thing: {str(c.is_thing).lower()} }}"
        for c in info.categories
    )
