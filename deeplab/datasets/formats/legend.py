"""The small text files that name the classes of masks."""

import csv
import io
import re
from typing import NamedTuple

from deeplab.datasets.files import read_bytes
from deeplab.datasets.folders import Finder
from deeplab.datasets.layout import folders_around
from deeplab.errors import DataError

FILE_NAMES = (
    "labelmap.txt",
    "class_names.txt",
    "classes.txt",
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
                return read_legend(path)
    return Legend({}, {})


def read_legend(path: str) -> Legend:
    """A line is `name`, `name:R,G,B` (CVAT), or in a CSV `value,name` or `name,R,G,B`."""
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if path.lower().endswith(".csv"):
        rows = list(csv.reader(io.StringIO(text, newline=""), skipinitialspace=True))
    else:
        lines = [line for line in text.splitlines() if not line.startswith("#")]
        colored = [re.fullmatch(r"(.*):(\d+),(\d+),(\d+)(?::.*)?", n.strip()) for n in lines]
        rows = [list(m.groups()) if m else [n] for m, n in zip(colored, lines, strict=True)]
    rows = [[cell.strip() for cell in row] for row in rows if "".join(row).strip()]
    rows = [row for row in rows if row != ["__ignore__"]]  # labelme's name for void.
    if rows and len(rows[0]) > 1 and not any(cell.isdecimal() for cell in rows[0]):
        del rows[0]  # Headings.

    legend = Legend({}, {})
    for position, row in enumerate(rows):
        if len(row) == 2 and row[0].isdecimal():
            legend.names[int(row[0])] = row[1]
        elif len(row) == 4 and all(cell.isdecimal() and int(cell) < 256 for cell in row[1:]):
            legend.names[position] = row[0]
            legend.colors[int.from_bytes(bytes(map(int, row[1:])), "little")] = position
        elif len(row) == 1 and (position == 0 or not legend.colors):
            legend.names[position] = row[0]
        else:
            raise DataError(f"{path}: {','.join(row)!r} is not `value,name` or `name,R,G,B`.")
    if len(legend.names) < len(rows) or 0 < len(legend.colors) < len(rows):
        raise DataError(f"{path} gives two classes one value or colour. Give each its own.")
    return legend
