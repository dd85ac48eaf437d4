"""From what the user typed to an open weights file."""

import dataclasses
import json
from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors
import tensorflow as tf

from deeplab.errors import WeightsError
from deeplab.weights.checkpoint import CheckpointFile, checkpoints_in
from deeplab.weights.encoder import PYTORCH_IMAGENET, Conventions


class SafetensorsFile:
    """Tensors under another library's names."""

    def __init__(self, path: str, conventions: Conventions = PYTORCH_IMAGENET) -> None:
        self.path, self.conventions = path, conventions
        try:
            self._file = safetensors.safe_open(path, framework="numpy")
        except (safetensors.SafetensorError, OSError) as error:
            raise WeightsError(f"{path} is not a readable safetensors file: {error}.") from None
        names = self._file.keys()
        self.shapes = {name: tuple(self._file.get_slice(name).get_shape()) for name in names}

    def read(self, name: str) -> np.ndarray:
        return self._file.get_tensor(name)


def open_weights(source: str) -> CheckpointFile | SafetensorsFile:
    if source.startswith("hf://"):
        return _from_hub(source)
    if source.endswith(".safetensors"):
        return SafetensorsFile(source)
    if tf.io.gfile.isdir(source):
        if not (found := checkpoints_in(source)):
            raise WeightsError(f"The folder {source} holds no checkpoint (no *.index file).")
        return CheckpointFile(found[-1])
    prefix = source.removesuffix(".index")
    if not tf.io.gfile.exists(f"{prefix}.index"):
        raise WeightsError(
            f"There is no checkpoint at {source}. Give a prefix such as run/ckpt-1000, its "
            "folder, or hf://owner/model."
        )
    return CheckpointFile(prefix)


def _from_hub(source: str) -> SafetensorsFile:
    repository = source.removeprefix("hf://")
    try:
        config, weights = (
            huggingface_hub.hf_hub_download(repository, name)
            for name in ("config.json", "model.safetensors")
        )
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise WeightsError(f"{source} could not be downloaded: {cause}") from None
    stated = json.loads(Path(config).read_bytes()).get("pretrained_cfg", {})
    statistics = {name: tuple(stated[name]) for name in ("mean", "std") if name in stated}
    return SafetensorsFile(weights, dataclasses.replace(PYTORCH_IMAGENET, **statistics))
