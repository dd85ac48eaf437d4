"""The page of `deeplab eval`, which answers "what should I fix?"."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from rich.table import Table

from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.segmentation import Segmentation
from deeplab.metrics.diagnosis import SIZES, Diagnosis, Outcome, Suspect
from trainer.reporting.gallery import ScoredExample
from trainer.reporting.page import cells_of, render_page, svg_of
from trainer.reporting.tables import SCORE_TITLES

_MOST_SUSPECTS, _SMALLEST_VIEW = 8, 96
_ADVICE = {
    Outcome.WRONG_CLASS: "See which classes are confused, and whether their labels agree.",
    Outcome.MERGED: "Label more objects that touch. In Box-DeepLab, lower seed_quality.",
    Outcome.SPLIT: "Train for longer. In Box-DeepLab, raise seed_quality.",
    Outcome.POOR_OUTLINE: "Train for longer, or on larger images if the objects are small.",
    Outcome.MISSED: "Label more photos of the classes and sizes that are missed.",
    Outcome.INVENTED: "Check the suspect labels below, or raise --min_score.",
}


class Matrix(NamedTuple):
    unit: str
    names: Sequence[str]
    counts: np.ndarray  # [true, predicted]

    @classmethod
    def of(cls, unit: str, counts: np.ndarray, info: DatasetInfo) -> "Matrix":
        """Without the classes that never occur. A last one past the table is "nothing"."""
        shown = np.flatnonzero(counts.any(axis=0) | counts.any(axis=1))
        names = [category.name for category in info.categories] + ["(nothing)"]
        return cls(unit, [names[number] for number in shown], counts[np.ix_(shown, shown)])

    def rows(self) -> Iterator[tuple[str, list[tuple[int, float]]]]:
        """Each count, with its share of the row."""
        for name, counts in zip(self.names, self.counts, strict=True):
            yield name, list(zip(counts, counts / max(counts.sum(), 1), strict=True))

    def commonest(self) -> list[tuple[str, str, int]]:
        mistakes = self.counts * ~np.eye(len(self.names), dtype=bool)
        cells = sorted(np.argwhere(mistakes), key=lambda cell: -mistakes[*cell])[:8]
        return [
            (self.names[row], self.names[column], mistakes[row, column]) for row, column in cells
        ]


def diagnosis_page(
    heading: Mapping[str, Any],
    figures: Mapping[str, Any],
    table: Table | None,
    matrix: Matrix,
    worst: Sequence[ScoredExample],
    info: DatasetInfo,
    diagnosis: Diagnosis | None,
    look_again: Callable[[int], ScoredExample],
) -> bytes:
    """`heading` has the `name`, the `model`, the `data` and any `notes`.

    `look_again` predicts on an image once more, as only its tables have been kept.
    """
    parts: dict[str, Any] = {"errors": [], "tables": {}, "suspects": [], "reliability": ""}
    if diagnosis:
        totals = {
            o: sum(n for (_, own), n in diagnosis.outcomes.items() if own is o) for o in _ADVICE
        }
        ranked = sorted(filter(totals.get, totals), key=lambda outcome: -totals[outcome])
        parts = {
            "errors": [(outcome.value, totals[outcome], _ADVICE[outcome]) for outcome in ranked],
            "tables": {
                "Errors by class": _outcome_table(diagnosis),
                "By size": _size_table(diagnosis),
            },
            "suspects": [
                _suspect_panels(suspect, look_again(suspect.image.number), info)
                for suspect in diagnosis.suspects[:_MOST_SUSPECTS]
            ],
            "reliability": _reliability_chart(diagnosis),
        }
    return render_page(
        "diagnosis.html",
        **heading,
        **parts,
        figures=figures,
        scores={t: v for k, t in SCORE_TITLES.items() if (v := figures.get(k)) is not None},
        classes=cells_of(table),
        matrix=matrix,
        worst=worst,
        measure="PQ" if diagnosis else "Pixel accuracy",
        info=info,
    )


def _outcome_table(diagnosis: Diagnosis) -> list[list[object]]:
    rows: list[list[object]] = [["Class", *(outcome.value.capitalize() for outcome in Outcome)]]
    for number, category in enumerate(diagnosis.info.categories):
        if any(counts := [diagnosis.outcomes[number, outcome] for outcome in Outcome]):
            rows.append([category.name, *counts])
    return rows


def _size_table(diagnosis: Diagnosis) -> list[list[object]]:
    verdicts = ("found", "missed", "invented")
    rows: list[list[object]] = [["Found / missed / invented", *map(str.capitalize, SIZES)]]
    for number, category in enumerate(diagnosis.info.categories):
        counts = [
            [diagnosis.sizes[number, size, verdict] for verdict in verdicts] for size in SIZES
        ]
        if np.any(counts):
            rows.append(
                [category.name, *(" / ".join(map(str, c)) if any(c) else "" for c in counts)]
            )
    return rows


def _reliability_chart(diagnosis: Diagnosis) -> str:
    if not (points := diagnosis.reliability()):
        return ""
    figure = Figure(figsize=(5.4, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="grey", linestyle="--", linewidth=1)
    axes.plot(*np.transpose(points)[:2], marker="o", clip_on=False)
    for score, share, count in points:
        axes.annotate(f"{count:,}", (score, share), (4, -12), textcoords="offset points", size=8)
    axes.set(xlabel="Score", ylabel="Share that is right", xlim=(0, 1), ylim=(0, 1))
    axes.spines[["top", "right"]].set_visible(False)
    return svg_of(figure)


def _suspect_panels(
    suspect: Suspect, whole: ScoredExample, info: DatasetInfo
) -> tuple[str, str, dict[str, Image.Image]]:
    """What is in doubt, the photo's name, and close-ups. The last shows that segment alone."""
    alone = whole.prediction.keeping(np.arange(len(whole.prediction.ids)) == suspect.row)
    left, top, width, height = alone.extents()[1][0]
    margin = max(width, height, _SMALLEST_VIEW) // 2
    window = np.s_[
        max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin
    ]

    def cut(segments: Segmentation) -> Segmentation:
        return segments._replace(pixels=segments.pixels[window])

    view = whole._replace(image=whole.image[window], truth=cut(whole.truth), prediction=cut(alone))
    labelled = "Not labelled"
    if suspect.true_class is not None:
        labelled = f"Labelled {info.categories[suspect.true_class].name}"
    seen = info.categories[alone.classes[0]].name
    text = f"{labelled}, but seen as {seen}, with a score of {suspect.score:.2f}"
    return text, whole.name, view.panels(info, least_side=360)
