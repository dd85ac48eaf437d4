"""deeplab score"""

import json

from absl import flags


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("truth", None, "The true COCO panoptic .json.", values, required=True)
    flags.DEFINE_string("predictions", None, "The predicted one.", values, required=True)
    flags.DEFINE_bool("json", False, "Print one JSON object instead of a table.", values)


def run(values: flags.FlagValues) -> None:
    from deeplab.metrics.score_files import score_files
    from trainer.reporting.tables import quality_table
    from trainer.reporting.terminal import Terminal

    quality = score_files(values.truth, values.predictions)
    if values.json:
        print(json.dumps(quality.result()))
    else:
        Terminal().show(quality_table(quality))
