"""Fills the page's template in. Jinja escapes every value, so names stay text."""

import base64
import io
import itertools
import math
from collections.abc import Mapping, Sequence

import jinja2
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image
from rich.table import Table

from deeplab.errors import redact
from deeplab.io.files import exists, read_bytes, write_bytes
from deeplab.methods.base import Method
from deeplab.runs.folder import RunFolder
from deeplab.runs.journal import Entry
from trainer.reporting.gallery import Gallery
from trainer.reporting.overview import describe_model
from trainer.reporting.tables import SCORE_TITLES, percent


def write_report(
    path: str,
    folder: RunFolder,
    name: str,
    model: Method,
    entries: Sequence[Entry],
    table: Table | None,
    gallery: Gallery,
) -> None:
    """`entries` are those of metrics.jsonl. The other arguments are of the last evaluation."""
    latest = next(entry for entry in reversed(entries) if entry.split == "eval")
    losses = {key for entry in entries for key in entry.figures if key.endswith("_loss")}
    losses -= {key for key in losses if key.startswith("train_aux_")}  # They would fill the chart.
    shown = sorted(key for key in losses if key.startswith("train") or "total" in key)
    charts = {
        "Losses": _chart(entries, {key: key.replace("_", " ")[:-5] for key in shown}, log=True),
        "Validation scores, %": _chart(entries, SCORE_TITLES, factor=100),
    }
    page = render_page(
        "page.html",
        name=name,
        model=describe_model(model),
        latest=latest,
        scores={t: v for k, t in SCORE_TITLES.items() if (v := latest.figures.get(k)) is not None},
        changes=[entry.step for entry in _changes(entries)],
        charts={title: chart for title, chart in charts.items() if chart},
        classes=cells_of(table),
        measure="PQ" if model.is_panoptic else "Pixel accuracy",
        gallery=gallery.ends(),
        info=model.info,
        texts={
            "First weights": _text_of(folder.load_report_path) or "Random.",
            "Config": _text_of(folder.config_path),
        },
    )
    write_bytes(path, page)


def render_page(template: str, **values: object) -> bytes:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.globals |= {"percent": percent, "jpeg": _jpeg}
    return pages.get_template(template).render(values).encode(errors="replace")


def cells_of(table: Table | None) -> list[Sequence[object]]:
    """Its headings, and then its rows."""
    return list(zip(*([c.header, *c.cells] for c in table.columns), strict=True)) if table else []


def _changes(entries: Sequence[Entry]) -> list[Entry]:
    """The evaluations whose scores do not compare with the ones before."""
    evaluations = itertools.pairwise(entry for entry in entries if entry.split == "eval")
    return [
        new
        for old, new in evaluations
        if old.validation not in ("", new.validation)
        or old.figures["images"] != new.figures["images"]
    ]


def _chart(
    entries: Sequence[Entry], curves: Mapping[str, str], *, factor: int = 1, log: bool = False
) -> str:
    figure = Figure(figsize=(5.4, 3.3), layout="constrained")
    axes = figure.subplots()
    changes = _changes(entries)
    for key, label in curves.items():
        points: list[tuple[float, float]] = []
        for entry in entries:
            if (value := entry.figures.get(key)) is not None:
                gap = [(math.nan, math.nan)] if entry in changes else []  # No line across one.
                points += [*gap, (entry.step, factor * value)]
        if points:
            marker = "o" if len(points) < 25 else ""
            axes.plot(*zip(*points, strict=True), label=label, marker=marker, markersize=4)
    if not axes.lines:
        return ""
    for number, entry in enumerate(changes):
        label = "" if number else "validation changed"
        axes.axvline(entry.step, color="grey", linestyle="--", linewidth=1, label=label)
    axes.set(xlabel="Step", yscale="log" if log else "linear")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=9)
    return svg_of(figure)


def svg_of(figure: Figure) -> str:
    figure.savefig(content := io.BytesIO(), format="svg")
    return _data_url("svg+xml", content)


def _jpeg(image: Image.Image) -> str:
    image.save(content := io.BytesIO(), "JPEG", quality=85)
    return _data_url("jpeg", content)


def _data_url(kind: str, content: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _text_of(path: str) -> str:
    return redact(read_bytes(path).decode()) if exists(path) else ""
