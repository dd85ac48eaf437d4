"""Scores as tables, in percent."""

from collections.abc import Mapping, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from deeplab.metrics.mean_iou import MeanIoU
from deeplab.metrics.panoptic_quality import PanopticQuality, Quality

SCORE_TITLES = {
    "pq": "PQ",
    "pq_things": "PQ, things",
    "pq_stuff": "PQ, stuff",
    "miou": "mIoU",
    "ap": "mask AP",
    "stq": "STQ",
    "vpq": "VPQ",
    "dstq": "DSTQ",
}


def plain_table(headings: Sequence[str | Text]) -> Table:
    """A name on the left, and figures to its right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, heading in enumerate(headings):
        table.add_column(heading, justify="right" if number else "left", overflow="fold")
    return table


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{100 * value:.1f}"


def quality_table(metric: PanopticQuality, ious: Mapping[int, float] | None = None) -> Table:
    """A row for each class that was scored, then the means."""
    table = plain_table(["", "PQ", "SQ", "RQ", "TP", "FP", "FN", *(["IoU"] if ious else [])])
    counts = (metric.true_positives, metric.false_positives, metric.false_negatives)

    def figures(quality: Quality) -> list[str]:
        return [percent(value) for value in (quality.pq, quality.sq, quality.rq)]

    for number in metric.info.thing_classes + metric.info.stuff_classes:
        if (quality := metric.quality([number])).classes:
            table.add_row(
                Text(metric.info.categories[number].name),
                *figures(quality),
                *(str(values[number]) for values in counts),
                *([percent(ious.get(number))] if ious else []),
            )
    table.add_row()
    for group, quality in metric.groups().items():
        table.add_row(f"{group.title()} ({quality.classes})", *figures(quality), style="bold")
    return table


def iou_table(metric: MeanIoU) -> Table:
    table = plain_table(["", "IoU"])
    for number, iou in metric.per_class().items():
        table.add_row(Text(metric.info.categories[number].name), percent(iou))
    return table
