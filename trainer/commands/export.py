"""deeplab export"""

from absl import flags

from deeplab.errors import ConfigError
from trainer.commands import define_model_flags
from trainer.startup import import_tensorflow

FORMATS = ("saved_model", "tflite", "onnx")


def define(values: flags.FlagValues) -> None:
    define_model_flags(values)
    flags.DEFINE_enum("format", None, FORMATS, ", ".join(FORMATS), values, required=True)
    flags.DEFINE_string("output", None, "The file or folder to make.", values, required=True)
    flags.DEFINE_list(
        "size", None, "HEIGHT,WIDTH of a TFLite or ONNX input. Default: the model's.", values
    )


def run(values: flags.FlagValues) -> None:
    size = values.size and _parse_size(values.size)
    if size and values.format == "saved_model":
        raise ConfigError("--size has no effect on a SavedModel, which takes any size. Remove it.")

    import_tensorflow()
    from deeplab.export.write import export_model
    from trainer.commands.model_flags import load_predictor
    from trainer.reporting.terminal import Terminal

    # The weights are float32 anyway, and these runtimes have few kernels for narrower types.
    predictor = load_predictor(values, ["trainer_options.precision=float32"])
    Terminal().say(export_model(predictor, values.format, values.output, size))


def _parse_size(sides: list[str]) -> tuple[int, int]:
    if len(sides) != 2 or not all(side.isdecimal() and 0 < int(side) <= 8192 for side in sides):
        raise ConfigError(f"--size {','.join(sides)} is not HEIGHT,WIDTH, each from 1 to 8192.")
    return int(sides[0]), int(sides[1])
