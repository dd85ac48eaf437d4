"""deeplab classify"""

from absl import flags

from trainer.startup import import_tensorflow

OPERANDS = "IMAGE..."  # Files, addresses, or a folder of class folders.


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "weights",
        None,
        "An ImageNet model, such as hf://timm/resnet18.a1_in1k.",
        values,
        required=True,
    )


def run(values: flags.FlagValues, *images: str) -> None:
    import_tensorflow()
    from trainer.reporting.classification import classify

    classify(values.weights, images)
