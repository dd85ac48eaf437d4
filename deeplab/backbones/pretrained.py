"""Backbones with weights to start from."""

from typing import NamedTuple, Self

from deeplab.backbones.catalog import BACKBONES
from deeplab.backbones.identify import require_backbone
from deeplab.errors import WeightsError, suggest
from deeplab.io.files import exists
from deeplab.weights.sources import open_weights

WEIGHTS = {
    "resnet18": "hf://timm/resnet18.a1_in1k",
    "resnet34": "hf://timm/resnet34.a1_in1k",
    "resnet50_standard": "hf://timm/resnet50.a1_in1k",
    **{f"dinov2_{n}": f"hf://facebook/dinov2-{n}" for n in ("small", "base", "large")},
    **{
        f"dinov2_{n}_registers": f"hf://facebook/dinov2-with-registers-{n}"
        for n in ("small", "base", "large")
    },
}


class Pretrained(NamedTuple):
    name: str
    weights: str

    @classmethod
    def find(cls, text: str) -> Self:
        """From a name in `WEIGHTS`, or from any backbone's weights."""
        if text in WEIGHTS:
            return cls(text, WEIGHTS[text])
        if text in BACKBONES:
            raise WeightsError(
                f"no weights are known for {text}. Name the weights instead: a file, a folder, or "
                "hf://owner/model."
            )
        if not ({"/", "."} & set(text) or exists(text)):
            raise WeightsError(
                f"{text!r} is neither a backbone nor weights. {suggest(text, WEIGHTS)}"
            )
        return cls(require_backbone(open_weights(text), text), text)
