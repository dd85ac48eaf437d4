"""deeplab compare"""

from absl import flags

OPERANDS = "RUN..."


def define(values: flags.FlagValues) -> None:
    """It has no flags."""


def run(values: flags.FlagValues, *folders: str) -> None:
    from deeplab.runs.folder import RunFolder
    from trainer.jobs.comparison import compare
    from trainer.reporting.terminal import Terminal

    table, notes = compare([RunFolder.open(folder) for folder in folders])
    Terminal().show(table)
    for note in notes:
        Terminal().say(f"Note: {note}")
