"""What the loader needs to know of a backbone. It also loads into plain Keras layers."""

from collections.abc import Sequence
from typing import ClassVar, Protocol, runtime_checkable

from deeplab.weights.pretrained_config import PretrainedConfig
from deeplab.weights.rules import Scheme

DEEPLAB2_FAMILY = "deeplab2"


@runtime_checkable
class Encoder(Protocol):
    family: ClassVar[str]
    variant: str
    conventions: PretrainedConfig

    def schemes(self) -> Sequence[Scheme]: ...

    def is_pretrained(self, key: str) -> bool: ...

    def adopt(self, conventions: PretrainedConfig) -> None: ...
