"""Works out the record of examples that a run of format 1 lacks.

That format held out a seeded share of the *positions* in the dataset. The rule gives the same
photos again only for the same list, so its answer is checked against the run's report.
"""

import html
import itertools
import re
from collections.abc import Collection, Sequence

import numpy as np

from deeplab.datasets.identity import PhotoId
from deeplab.datasets.source import Source, Subset, sequences_of
from deeplab.io import files
from deeplab.runs.folder import RunFolder

_NAME_IN_REPORT = re.compile(r'</b> <span class="aside">(.*?)</span>')


def held_out_by(
    run: RunFolder, whole: Source, photos: Sequence[PhotoId], share: float, seed: int
) -> list[int]:
    """The positions in today's dataset of photos that the run is known not to have learnt from."""
    report = files.read_text(run.report_path) if files.exists(run.report_path) else ""
    shown = {PhotoId.of("", html.unescape(name)).name for name in _NAME_IN_REPORT.findall(report)}
    shown &= {photo.name for photo in photos}
    everything = range(len(whole))
    for indices in (_older_than_the_run(run, whole), everything):
        if len(indices) > 1:
            held = [indices[n] for n in _by_position(Subset(whole, indices), share, seed)]
            if shown <= {photos[n].name for n in held}:
                return held
    # The list has changed since. Only the photos that the report shows were surely held out.
    names = [photo.name for photo in photos]
    return [n for n in everything if names[n] in shown and names.count(names[n]) == 1]


def _older_than_the_run(run: RunFolder, whole: Source) -> Sequence[int]:
    """The config is written whenever training starts, so a later photo was not in its list."""
    started = files.status_of_file(run.config_path).changed
    statuses = (files.status(whole.place(n)) for n in range(len(whole)))
    return [n for n, status in enumerate(statuses) if not status or status.changed <= started]


def _by_position(source: Source, share: float, seed: int) -> Collection[int]:
    groups = sequences_of(source) if source.is_video else [[n] for n in range(len(source))]
    if len(groups) == 1:
        groups = [[index] for index in reversed(groups[0])]
    else:
        groups = [groups[n] for n in np.random.default_rng(seed).permutation(len(groups))]
    count = min(max(round(share * len(groups)), 1), len(groups) - 1)
    return sorted(itertools.chain(*groups[:count]))
