"""deeplab download"""

from absl import flags

OPERANDS = "NAME"


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("mirror", None, "Another address for images.cocodataset.org.", values)


def run(values: flags.FlagValues, *names: str) -> None:
    from trainer.starter.downloads import download

    for name in names:
        download(name, values.mirror)
