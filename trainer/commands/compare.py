"""deeplab compare"""

from absl import flags

from trainer.startup import import_tensorflow

OPERANDS = "RUN..."


def define(values: flags.FlagValues) -> None:
    """It has no flags."""


def run(values: flags.FlagValues, *folders: str) -> None:
    import_tensorflow()
    from deeplab.runs.folder import RunFolder
    from trainer.jobs.comparison import compare
    from trainer.reporting.terminal import Terminal

    table, notes = compare([RunFolder.open(folder) for folder in folders])
    Terminal().show(table)
    for note in notes:
        Terminal().say(f"Note: {note}")
