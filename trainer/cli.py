"""The `deeplab` command. Nothing heavy is imported until a command's flags have parsed."""

import importlib
import os
import sys
from collections.abc import Sequence

from absl import flags

from deeplab.errors import UserError, suggest
from trainer.distributed.stopping import Stopped
from trainer.platforms import platform_fault
from trainer.reporting.streams import forgiving_streams

# Each is a module in trainer/commands/ with `define(flags)` and `run(flags, *operands)`.
COMMANDS = {
    "init": "Write a config that is fitted to your dataset.",
    "check": "Read all of a config's data, and list what is wrong with it.",
    "train": "Train and evaluate the model of a config.",
    "eval": "Score a trained model on any dataset, and report what to fix.",
    "compare": "Show the scores, times and differing settings of runs.",
    "predict": "Segment photos with a trained model.",
    "export": "Write a trained model as a SavedModel, for TFLite or for ONNX.",
    "summary": "Show a config's model, sizes and optimizer groups.",
    "convert": "Write a dataset in another format.",
    "download": "Fetch COCO panoptic, or a published checkpoint.",
    "classify": "Run imported ImageNet weights on photos, to see that they are right.",
    "score": "Compute the panoptic quality of a COCO panoptic file.",
}

_HELP = ("-h", "-help", "--help", "--helpfull")


@forgiving_streams()
def main(argv: Sequence[str] | None = None) -> int:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        if name in _HELP:
            print(_overview())
        elif name not in COMMANDS:
            raise UserError(f"{name!r} is not a command. {suggest(name, COMMANDS)}")
        else:
            _run(name, arguments)
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except Stopped as stop:
        print(stop, file=sys.stderr)
        return stop.status
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0


def _run(name: str, arguments: Sequence[str]) -> None:
    if fault := platform_fault():
        raise UserError(fault)
    command = importlib.import_module(f"trainer.commands.{name}")
    values, operands = flags.FlagValues(), getattr(command, "OPERANDS", "")
    values.set_gnu_getopt()
    command.define(values)
    if any(argument in _HELP for argument in arguments):
        print(f"Usage: deeplab {name} [FLAGS] {operands}\n\n{COMMANDS[name]}\n")
        print("\n".join(f"  --{flag}\n      {values[flag].help}" for flag in values))
        return
    for flag in values:
        _refuse_repeats(values[flag])
    try:
        _, *rest = values([name, *arguments])
    except flags.Error as error:
        raise UserError(f"{error} (See `deeplab {name} --help`.)") from None
    if operands and not rest:
        raise UserError(f"Usage: deeplab {name} [FLAGS] {operands}")
    if rest and not operands:
        raise UserError(f"{rest[0]!r} follows no flag. Quote values that hold spaces or globs.")
    command.run(values, *rest)


def _refuse_repeats(flag: flags.Flag) -> None:
    """absl would keep the last value, and drop the others without a word."""
    parse = flag.parse

    def parse_once(argument: str) -> None:
        before, is_repeat = flag.value, flag.present
        parse(argument)
        if is_repeat and flag.value != before:
            raise UserError(f"--{flag.name} is given twice, but takes one value. Remove one.")

    if not isinstance(flag, flags.MultiFlag):
        flag.parse = parse_once


def _overview() -> str:
    rows = "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items())
    return f"Usage: deeplab COMMAND [FLAGS]\n\n{rows}\n\n`deeplab COMMAND --help` lists the flags."
