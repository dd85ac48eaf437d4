"""`deeplab.train` and `deeplab.evaluate`: what the commands do, for programs and notebooks."""

import functools
import html
import itertools
import json
import os
import posixpath
from collections.abc import Sequence
from typing import Any

from deeplab.datasets.panoptic_writer import safe_name
from deeplab.errors import ConfigError, error_context
from deeplab.inference.predictor import Predictor
from deeplab.io import files
from deeplab.models.config import load_config, set_basics
from deeplab.runs.checkpoints import step_of
from deeplab.runs.folder import RunFolder
from trainer.jobs.assessment import Assessment, assess
from trainer.jobs.comparison import RunSummary
from trainer.jobs.run import run_job
from trainer.reporting.diagnosis_page import Matrix, diagnosis_page
from trainer.reporting.gallery import ScoredExample
from trainer.reporting.overview import describe_model
from trainer.reporting.terminal import Terminal
from trainer.starter.dataset_flags import DatasetFlags, anchored
from trainer.starter.write import write_starter_config

Path = str | os.PathLike[str]
Paths = Path | Sequence[Path]
_CONFIG_SUFFIXES = (".textproto", ".pbtxt", ".txtpb")


class Run:
    """A run's folder. In a notebook it shows its report."""

    def __init__(self, path: Path) -> None:
        self._folder = RunFolder.open(os.fspath(path))
        self.path = self._folder.path

    @property
    def metrics(self) -> dict[str, Any]:
        """The scores of the checkpoint that `predictor` uses, under the keys of metrics.jsonl."""
        scored = RunSummary.of(self._folder).scored
        return json.loads(scored.dump()) if scored else {}

    @functools.cached_property
    def predictor(self) -> Predictor:
        return Predictor.from_run(self.path)

    def __repr__(self) -> str:
        return f"Run({self.path!r})"

    def _repr_html_(self) -> str | None:
        if not files.exists(self._folder.report_path):
            return None
        page = html.escape(files.read_text(self._folder.report_path))
        style = "width: 100%; height: 640px; border: 0"
        return f'<iframe sandbox srcdoc="{page}" style="{style}"></iframe>'


def train(
    config_or_dataset: Paths,
    *,
    steps: int | None = None,
    batch_size: int | None = None,
    name: str | None = None,
    overrides: Sequence[str] = (),
    model_dir: Path = "runs",
    num_gpus: int | None = None,
    **init: Any,
) -> Run:
    """`deeplab train` on a config, or on a dataset `deeplab init` first.

    Args:
        config_or_dataset: A .textproto file, or one or more of what `init --train` takes.
        steps, batch_size, name, overrides, model_dir, num_gpus: As the flags of `train`.
        **init: For a dataset, the flags of `init`: `val`, `stuff`, `minutes` and so on. The config
            is written to `<model_dir>/<name>.textproto`. The same call again resumes the run.
    """
    paths, model_dir = _listed(config_or_dataset), os.fspath(model_dir)
    if len(paths) == 1 and paths[0].endswith(_CONFIG_SUFFIXES):
        config_file = paths[0]
        if init:
            raise ConfigError(f"`{next(iter(init))}` is for a dataset, not a config. Remove it.")
    else:
        name = name or safe_name(
            posixpath.basename(anchored(paths[0]).rstrip("/")).partition(".")[0]
        )
        _init(config_file := f"{model_dir}/{name}.textproto", paths, **init)
    config = load_config(config_file, overrides)
    set_basics(config, steps=steps, batch_size=batch_size, name=name)
    mode = "train_and_eval" if config.HasField("eval_dataset_options") else "train"
    return Run(run_job(config, mode, model_dir, num_gpus=num_gpus).run.path)


def _init(
    config_file: str,
    train: Sequence[str],
    *,
    val: Paths = (),
    stuff: str | Sequence[str] = (),
    images: Path = "",
    masks: str = "",
    classes: str = "",
    class_attribute: str = "",
    start_from: "Path | Run" = "",
    **choices: Any,
) -> None:
    """Keeps a config that the same arguments have led to before, with any edits."""
    names = stuff.split(",") if isinstance(stuff, str) else stuff
    names = [name.strip() for name in names if name.strip()]
    arguments = {
        "train": list(map(anchored, train)),
        "val": list(map(anchored, _listed(val))),
        "reading": DatasetFlags(names, os.fspath(images), masks, classes, class_attribute),
        "start_from": start_from.path if isinstance(start_from, Run) else os.fspath(start_from),
        **dict(sorted(choices.items())),
    }
    origin = f"# From deeplab.train with {arguments!a}\n"
    if not files.exists(config_file):
        write_starter_config(config_file, **arguments, last_lines=origin)
    elif origin not in files.read_text(config_file):
        raise ConfigError(
            f"{config_file} was written for other data or choices. Give another `name`, or train "
            "on that file."
        )


def evaluate(
    model: Path | Run | Predictor, data: Paths = (), *, output: Path = "", **reading: str
) -> dict[str, Any]:
    """What `deeplab eval --json` prints. The report is written only if `output` names a folder.

    `model` is a run, its folder or a `Predictor`. `reading` takes `images`, `masks` and
    `class_attribute`, as the command does.
    """
    if not isinstance(model, Predictor):
        model = (model if isinstance(model, Run) else Run(model)).predictor
    flags = DatasetFlags(**reading)
    return evaluate_into(os.fspath(output), model, _listed(data), flags, Terminal()).figures


def evaluate_into(
    output: str,
    predictor: Predictor,
    data: Sequence[str],
    reading: DatasetFlags,
    terminal: Terminal,
) -> Assessment:
    run, info = RunFolder.holding(predictor.checkpoint), predictor.model.info
    if output and run and f"{anchored(output)}/".startswith(f"{anchored(run.path)}/"):
        raise ConfigError(
            f"{output} is inside the run, which is left alone. Give another --output."
        )
    for name in ("report.html", "metrics.json") if output else ():
        files.require_unused(f"{output}/{name}")
    with error_context("--data"):
        source = reading.open_to_score(data, info) if data else None
    result = assess(predictor, source, run, terminal)
    own = {"step": step_of(predictor.checkpoint), "split": "eval"} if run else {"split": "eval"}
    result = result._replace(figures=own | result.figures)
    if output:
        files.write_bytes(f"{output}/report.html", _report(predictor, result))
        files.write_bytes(f"{output}/metrics.json", json.dumps(result.figures, indent=2).encode())
    return result


def free_report_folder(predictor: Predictor) -> str:
    stem = f"evaluations/{safe_name(predictor.model.config.experiment_name)}"
    folders = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    return next(folder for folder in folders if not files.exists(folder))


def _report(predictor: Predictor, result: Assessment) -> bytes:
    source, totals, diagnosis, figures, notes = result
    model = predictor.model

    @functools.lru_cache(maxsize=1)
    def look_again(number: int) -> ScoredExample:
        name, image, label = source[number]
        prediction = predictor.run([image])[0].prediction
        return ScoredExample(
            0, name, prediction.image, source.truth(number, label), prediction.segmentation
        )

    heading = {
        "name": model.config.experiment_name,
        "model": describe_model(model),
        "data": ", ".join(source.origins),
        "notes": notes,
    }
    counts = diagnosis.confusion if diagnosis else totals.pixel_confusion
    matrix = Matrix.of("segments" if diagnosis else "pixels", counts, model.info)
    worst = totals.gallery.ends()["Worst"]
    return diagnosis_page(
        heading, figures, totals.table(), matrix, worst, model.info, diagnosis, look_again
    )


def _listed(paths: Paths) -> list[str]:
    return [os.fspath(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
