"""The small text files that name the classes of masks."""

import csv
import re
from typing import NamedTuple

from deeplab.datasets.info import BACKGROUND, is_background
from deeplab.datasets.layout import folders_around
from deeplab.errors import DataError
from deeplab.io.files import read_text
from deeplab.io.folders import Finder

FILE_NAMES = (
    "labelmap.txt",
    "label_colors.txt",
    "class_names.txt",
    "classes.txt",
    "label_names.txt",
    "_classes.csv",
    "class_dict.csv",
    "classes.csv",
)


class Legend(NamedTuple):
    names: dict[int, str]  # By pixel value.
    colors: dict[int, int]  # The value that each R + 256 G + 65536 B stands for.


def find_legend(folder: str) -> Legend:
    """From the masks' folder or its dataset's; empty if there is none."""
    finder = Finder()
    for place in folders_around(folder):
        for name in FILE_NAMES:
            if path := finder.exactly(place, name):
                return _with_background(read_legend(path))
    return Legend({}, {})


def read_legend(path: str) -> Legend:
    """A line is `name`, `name:R,G,B` or `R G B name`; in a CSV, `value,name` or `name,R,G,B`."""
    is_table, lines = path.lower().endswith(".csv"), read_text(path).split("\n")
    rows = _table_rows(lines) if is_table else _list_rows(lines)
    legend = Legend({}, {})
    for position, row in enumerate(rows):
        if len(row) == 2 and row[0].isdecimal():
            legend.names[int(row[0])] = row[1]
        elif len(row) == 4 and row[0] and all(c.isdecimal() and int(c) < 256 for c in row[1:]):
            legend.names[position] = row[0]
            legend.colors[int.from_bytes(bytes(map(int, row[1:])), "little")] = position
        elif len(row) == 1 and not is_table and not legend.colors:
            legend.names[position] = row[0]
        else:
            form = "`value,name` or `name,R,G,B`" if is_table else "`name:R,G,B`"
            raise DataError(f"{path}: {','.join(row)!r} is not {form}.")
    if len(legend.names) < len(rows) or 0 < len(legend.colors) < len(rows):
        raise DataError(f"{path} gives two classes one value or colour. Give each its own.")
    return legend


def _with_background(legend: Legend) -> Legend:
    """A list of one name is of the one class that stands out."""
    if list(legend.names) != [0] or is_background(legend.names[0]):
        return legend
    colors = {0: 0} | dict.fromkeys(legend.colors, 1) if legend.colors else {}
    return Legend({0: BACKGROUND, 1: legend.names[0]}, colors)


def _table_rows(lines: list[str]) -> list[list[str]]:
    # Spreadsheets save with semicolons wherever the comma is the decimal mark.
    delimiter = max(",;\t", key="".join(lines).count)
    table = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in table if "".join(row).strip()]
    rows = [row if row[-1] else row[:-1] for row in rows]
    has_headings = rows and not any(cell.isdecimal() for cell in rows[0])
    return rows[1:] if has_headings else rows


def _list_rows(lines: list[str]) -> list[list[str]]:
    # "__ignore__" is labelme's name for void, and has no value of its own.
    names = [n for n in map(str.strip, lines) if n and n[0] != "#" and n != "__ignore__"]
    names = [re.sub(r"^(\d+)\s+(\d+)\s+(\d+)\s+(.+)", r"\4:\1,\2,\3", name) for name in names]
    colored = (re.fullmatch(r"(.*):(\d+), *(\d+), *(\d+)(?::.*)?", name) for name in names)
    return [list(m.groups()) if m else [name] for m, name in zip(colored, names, strict=True)]
