"""deeplab eval"""

import json

from absl import flags

from deeplab.errors import ConfigError
from trainer.commands import define_model_flags, define_reading_flags, define_tiles_flag
from trainer.startup import import_tensorflow

_READING = ("images", "masks", "class_attribute")


def define(values: flags.FlagValues) -> None:
    define_model_flags(values)
    define_tiles_flag(values)
    flags.DEFINE_multi_string(
        "data", [], "A labelled dataset. May repeat. Default: the model's validation data.", values
    )
    define_reading_flags(values)
    flags.DEFINE_string("output", None, "The report's folder. Default: evaluations/NAME.", values)
    flags.DEFINE_bool("json", False, "Print one JSON object instead of a table.", values)


def run(values: flags.FlagValues) -> None:
    for name in (name for name in _READING if values[name].value and not values.data):
        raise ConfigError(f"--{name} has no effect without --data. Remove it.")

    import_tensorflow()
    from trainer import api
    from trainer.commands.model_flags import load_predictor
    from trainer.reporting.tables import percent
    from trainer.reporting.terminal import Terminal
    from trainer.starter.dataset_flags import DatasetFlags

    terminal = Terminal(aside=values.json)
    predictor = load_predictor(values, terminal=terminal)
    output = values.output or api.free_report_folder(predictor)
    reading = DatasetFlags(**{name: values[name].value or "" for name in _READING})
    result = api.evaluate_into(output, predictor, values.data, reading, terminal)
    if values.json:
        print(json.dumps(result.figures))
    elif table := result.accumulator.table():
        terminal.show(table)
    if interval := result.figures["pq_interval"]:
        pq, low, high = map(percent, (result.figures["pq"], *interval))
        terminal.say(f"PQ {pq}. On other photos of this kind it would be {low} to {high} (95%).")
    terminal.say(f"What to fix is in {output}/report.html")
