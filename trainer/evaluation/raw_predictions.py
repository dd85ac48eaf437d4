"""Predicted labels as files, in the formats that benchmark servers take."""

import io
import posixpath
from collections.abc import Mapping

import numpy as np

from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.panoptic_writer import safe_name
from deeplab.errors import ConfigError
from deeplab.inference.prediction import Prediction
from deeplab.io.files import write_bytes
from deeplab.io.images import encode_depth, encode_png

_FIELD = "evaluator_options.raw_panoptic_format"


class RawEncoder:
    """Gives the content of raw_semantic/*.png and raw_panoptic/*.png or .npy, by that pattern."""

    def __init__(self, info: DatasetInfo, *, panoptic_format: str, dataset_ids: bool) -> None:
        self._format = panoptic_format
        self._ids = info.category_ids if dataset_ids else np.arange(len(info.category_ids))
        lowest, highest = self._ids.min(), self._ids.max()
        if lowest < 0 or highest > 65535:
            raise ConfigError(
                f"evaluator_options.convert_raw_to_eval_ids: ids from {lowest} to {highest} do not "
                "fit in a PNG. Set it to false."
            )
        if highest > 255 and panoptic_format.endswith("png"):
            raise ConfigError(
                f'{_FIELD}: id {highest} does not fit in a channel. Use "two_channel_numpy_array".'
            )
        self._id_type = np.uint8 if highest <= 255 else np.uint16

    def __call__(self, name: str, prediction: Prediction) -> dict[str, bytes]:
        maps = prediction.maps
        files = {"raw_semantic/*.png": encode_png(self._ids[maps.semantic].astype(self._id_type))}
        if prediction.depth is not None:
            files["raw_depth/*.png"] = encode_depth(prediction.depth)
        if not prediction.is_panoptic:
            return files
        ids, instances = self._ids[maps.category], np.asarray(maps.instance)
        if self._format == "three_channel_png":
            channels = np.stack([ids, instances // 256, instances % 256], axis=-1)
        else:
            channels = np.stack([ids, instances, np.zeros_like(ids)], axis=-1)
        if self._format == "two_channel_numpy_array":
            content = io.BytesIO()
            np.save(content, channels.astype(np.int32))
            files["raw_panoptic/*.npy"] = content.getvalue()
        elif channels.max() <= 255:
            files["raw_panoptic/*.png"] = encode_png(channels.astype(np.uint8))
        else:
            raise ConfigError(
                f"{_FIELD}: {name} has {instances.max()} instances of one class, too many for "
                f'{self._format!r}. Use "three_channel_png", or lower keep_k_centers.'
            )
        return files


class RawWriter:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._owners: dict[str, int] = {}

    def write(
        self, index: int, name: str, sequence: str | None, files: Mapping[str, bytes]
    ) -> None:
        for pattern, content in files.items():
            path = pattern.replace("*", self._stem(index, name, sequence))
            write_bytes(f"{self._folder}/{path}", content)

    def _stem(self, index: int, name: str, sequence: str | None) -> str:
        """A file name inside the folder, that no other example has."""
        stem = posixpath.splitext(posixpath.basename(name.replace("\\", "/")))[0]
        stem = stem if sequence is None else f"{safe_name(sequence)}/{stem}"
        return stem if self._owners.setdefault(stem, index) == index else f"{stem}_{index}"
