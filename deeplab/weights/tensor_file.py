"""The interface of the readers."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any

import ml_dtypes  # noqa: F401  Teaches NumPy bfloat16, which safetensors asks it for.
import numpy as np
import safetensors

from deeplab.errors import WeightsError

Shape = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class ModelCard:
    """What the config files of timm and of Hugging Face say of their weights."""

    architecture: str = ""
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    image_side: int = 224
    crop_share: float = 0.875
    class_names: tuple[str, ...] = ()
    config: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # The two files, whole.
    preprocessor: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def has_class_names(self) -> bool:
        """`transformers` makes some up for a model that was given none."""
        return any(name != f"LABEL_{number}" for number, name in enumerate(self.class_names))

    @classmethod
    def parse(cls, config: dict[str, Any], preprocessor: dict[str, Any]) -> "ModelCard":
        timm, labels = config.get("pretrained_cfg", {}), config.get("id2label", {})
        return cls(
            architecture=str(config.get("architecture", "")),
            mean=tuple(map(float, timm.get("mean") or preprocessor.get("image_mean", ()))),
            std=tuple(map(float, timm.get("std") or preprocessor.get("image_std", ()))),
            image_side=int(timm.get("input_size", [cls.image_side])[-1]),
            crop_share=float(timm.get("crop_pct") or preprocessor.get("crop_pct", cls.crop_share)),
            class_names=tuple(str(labels[number]) for number in sorted(labels, key=int)),
            config=config,
            preprocessor=preprocessor,
        )


class TensorFile(abc.ABC):
    """Tensors by name. Opening reads only their names and shapes."""

    path: str
    shapes: dict[str, Shape]
    card = ModelCard()

    @abc.abstractmethod
    def read(self, name: str) -> np.ndarray: ...


class SafetensorsFile(TensorFile):
    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self._file = safetensors.safe_open(path, framework="numpy")
        except (safetensors.SafetensorError, OSError) as error:
            raise WeightsError(f"{path} is not a readable safetensors file: {error}.") from None
        names = self._file.keys()
        self.shapes = {name: tuple(self._file.get_slice(name).get_shape()) for name in names}

    def read(self, name: str) -> np.ndarray:
        try:
            return self._file.get_tensor(name)
        except (safetensors.SafetensorError, AttributeError, TypeError) as error:
            raise WeightsError(f"{self.path}: {name} cannot be read: {error}.") from None
