"""Predicted labels as files, in the formats that benchmark servers take."""

import io
import posixpath

import numpy as np

from deeplab.datasets.files import write_bytes
from deeplab.datasets.images import write_png
from deeplab.datasets.info import DatasetInfo
from deeplab.errors import ConfigError
from deeplab.inference.prediction import Prediction

_FIELD = "evaluator_options.raw_panoptic_format"


class RawWriter:
    """Writes raw_semantic/NAME.png and raw_panoptic/NAME.png or .npy."""

    def __init__(
        self, folder: str, info: DatasetInfo, *, panoptic_format: str, dataset_ids: bool
    ) -> None:
        self._folder, self._format = folder, panoptic_format
        self._ids = info.category_ids if dataset_ids else np.arange(len(info.category_ids))
        self._owners: dict[str, int] = {}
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

    def write(self, index: int, name: str, prediction: Prediction) -> None:
        stem, maps = self._stem(index, name), prediction.maps
        semantic = self._ids[maps.semantic].astype(self._id_type)
        write_png(f"{self._folder}/raw_semantic/{stem}.png", semantic)
        if not prediction.is_panoptic:
            return
        path = f"{self._folder}/raw_panoptic/{stem}"
        ids, instances = self._ids[maps.category], np.asarray(maps.instance)
        if self._format == "three_channel_png":
            channels = np.stack([ids, instances // 256, instances % 256], axis=-1)
        else:
            channels = np.stack([ids, instances, np.zeros_like(ids)], axis=-1)
        if self._format == "two_channel_numpy_array":
            content = io.BytesIO()
            np.save(content, channels.astype(np.int32))
            write_bytes(f"{path}.npy", content.getvalue())
        elif channels.max() <= 255:
            write_png(f"{path}.png", channels.astype(np.uint8))
        else:
            raise ConfigError(
                f"{_FIELD}: {name} has {instances.max()} instances of one class, too many for "
                f'{self._format!r}. Use "three_channel_png", or lower keep_k_centers.'
            )

    def _stem(self, index: int, name: str) -> str:
        """A file name inside the folder, that no other example has."""
        stem = posixpath.splitext(posixpath.basename(name.replace("\\", "/")))[0]
        return stem if self._owners.setdefault(stem, index) == index else f"{stem}_{index}"
