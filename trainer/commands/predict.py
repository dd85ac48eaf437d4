"""deeplab predict"""

from absl import flags

from deeplab.errors import ConfigError, DataError
from trainer.commands import define_model_flags


def define(values: flags.FlagValues) -> None:
    define_model_flags(values)
    flags.DEFINE_multi_string(
        "input", None, "A photo, folder, quoted glob or URL. May repeat.", values, required=True
    )
    flags.DEFINE_string("output", None, "The folder for the results.", values, required=True)


def run(values: flags.FlagValues) -> None:
    from deeplab.datasets.files import gfile
    from deeplab.inference.batch import find_inputs, predict_all
    from trainer.model_flags import load_predictor
    from trainer.terminal import Terminal

    terminal, folder = Terminal(), values.output.rstrip("/")
    if gfile.exists(f"{folder}/panoptic.json"):
        raise ConfigError(f"{folder}/panoptic.json exists already. Choose another --output.")
    inputs = find_inputs(values.input)
    predictor = load_predictor(values)
    with terminal.progress("Photos", len(inputs), quiet_start=True) as advance:
        faults = predict_all(predictor, inputs, folder, advance)
    if done := len(inputs) - len(faults):
        terminal.say(f"Wrote panoptic.json, panoptic/ and overlays/ to {folder}. Photos: {done:,}")
    if faults:
        raise DataError("\n  ".join([f"{len(faults)} of {len(inputs)} photos failed.", *faults]))
