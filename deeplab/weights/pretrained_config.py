"""What a set of weights needs, besides its numbers, to give the outputs that it was trained to."""

import dataclasses
import json
from typing import Any, Self

PADDINGS = ("deeplab2", "pytorch", "same", "static")


@dataclasses.dataclass(frozen=True)
class PretrainedConfig:
    """The defaults are DeepLab2's."""

    mean: tuple[float, ...] = (0.5, 0.5, 0.5)  # Of RGB values from 0 to 1.
    std: tuple[float, ...] = (0.5, 0.5, 0.5)
    batchnorm_epsilon: float | None = None  # None leaves the config's.
    padding: str = "deeplab2"
    """How strided layers pad. "deeplab2" and "pytorch" pad both sides alike, and differ only in
    ConvNeXt, which PyTorch does not pad. "same" is TensorFlow's, which goes by the size.
    "static" is what that came to at the size for which an EfficientNet was made."""
    hard_gates: bool = False  # Whether MobileNetV3 gates with the paper's hard sigmoid.
    antialias: bool = False  # Whether a transformer's position embeddings are resized with it.

    @classmethod
    def parse(cls, text: bytes) -> tuple[str, Self]:
        fields: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in json.loads(text).items()
        }
        return str(fields.pop("family")), cls(**fields)

    def dump(self, family: str) -> str:
        """The JSON that a checkpoint keeps beside the variables of a backbone of that `family`."""
        return json.dumps({"family": family, **dataclasses.asdict(self)})

    def __str__(self) -> str:
        mean, std = (", ".join(f"{v:.4g}" for v in values) for values in (self.mean, self.std))
        epsilon = f"{self.batchnorm_epsilon:.3g}" if self.batchnorm_epsilon else "as in the config"
        inputs = f"input mean ({mean}), std ({std})"
        return f"{inputs}, {self.padding} padding, batch-norm epsilon {epsilon}"


PYTORCH_IMAGENET = PretrainedConfig(
    (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), 1e-5, "pytorch", hard_gates=True
)
MODEL_GARDEN = dataclasses.replace(PYTORCH_IMAGENET, batchnorm_epsilon=None, padding="same")
