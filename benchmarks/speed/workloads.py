"""Writes the records, configs and arrays that both sides are timed on."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from google.protobuf import text_format
from PIL import Image

from deeplab.config.load import apply_override
from deeplab.datasets.builtin import builtin_dataset
from deeplab.datasets.convert import write_records
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.segmentation import Segmentation
from deeplab.datasets.source import Example, Source, Subset
from deeplab.datasets.splits import open_files
from deeplab.models.config import load_config
from deeplab.models.validate import match_class_count
from deeplab.protos.dataset_pb2 import DatasetOptions

CITYSCAPES = builtin_dataset("cityscapes_panoptic")
STREET_SIZE = (1025, 2049)

RECIPES = {
    "resnet50": "configs/coco/panoptic_deeplab/resnet50_os32.textproto",
    "mobilenet_v3_small": "configs/cityscapes/panoptic_deeplab/mobilenet_v3_small_os16.textproto",
    "max_deeplab_s": "configs/coco/max_deeplab/max_deeplab_s_641.textproto",
    "kmax_resnet50": "configs/coco/kmax_deeplab/resnet50.textproto",
    "eomt": "configs/coco/eomt/small_640.textproto",
    "cityscapes": "configs/cityscapes/panoptic_deeplab/resnet50_os32.textproto",
}


class AsCityscapes(Subset):
    """Another set under Cityscapes' classes, since DeepLab2 knows only its built-in tables."""

    def __init__(self, source: Source, count: int, size: tuple[int, int] | None = None) -> None:
        super().__init__(source, range(count))
        self.info, self._source, self._size = CITYSCAPES, source, size
        self._classes = np.full(len(source.info.is_thing), CITYSCAPES.ignore_label, np.int32)
        for kind in ("thing_classes", "stuff_classes"):
            own = getattr(source.info, kind)
            self._classes[own] = np.resize(getattr(CITYSCAPES, kind), len(own))

    def truth(self, index: int, label: np.ndarray) -> Segmentation:
        return Segmentation.from_label(label, CITYSCAPES)

    def encoded_photo(self, index: int) -> bytes:
        return b"" if self._size else self._source.encoded_photo(index)

    def __getitem__(self, index: int) -> Example:
        name, image, label = self._source[index]
        truth = self._source.truth(index, label)
        label = truth._replace(classes=self._classes[truth.classes]).to_label(CITYSCAPES)
        if self._size:  # Stored as PNG, as Cityscapes is.
            size = self._size[::-1]
            image = np.asarray(Image.fromarray(image).resize(size))
            label = np.asarray(Image.fromarray(label).resize(size, Image.Resampling.NEAREST))
        return Example(name, image, label)


@dataclasses.dataclass(frozen=True)
class Workloads:
    data: Path  # Holds coco-panoptic-mini and building-facades.
    folder: Path

    def config(self, name: str, recipe: str, records: str, *overrides: str) -> Path:
        """A recipe on some records, spelt so that DeepLab2 reads it too."""
        config = load_config(RECIPES[recipe], ["model_options.initial_checkpoint="])
        info = builtin_dataset("coco_panoptic" if records == "coco" else CITYSCAPES.name)
        config.experiment_name = name
        config.evaluator_options.merge_semantic_and_instance_with_tf_op = False
        config.evaluator_options.save_predictions = False
        for split in (config.train_dataset_options, config.eval_dataset_options):
            split.dataset, split.file_pattern[:] = info.name, [self._records(records)]
            split.thing_id_mask_annotations = "max_" in recipe
        config.model_options.backbone.use_squeeze_and_excite = "mobilenet" in recipe
        for override in overrides:
            apply_override(config, override)
        match_class_count(config, info)
        if (model := config.model_options).HasField("kmax_deeplab"):
            model.backbone.name = f"kmax_{model.backbone.name}"
            model.max_deeplab.MergeFromString(model.kmax_deeplab.SerializeToString())
        (path := self.folder / f"{name}.textproto").write_text(text_format.MessageToString(config))
        return path

    def _records(self, name: str) -> str:
        if not (folder := self.folder / name).exists():
            folder.mkdir(parents=True)
            write_records(self._source(name), str(folder), lambda done: None)
        return f"{folder}/*.tfrecord"

    def _source(self, name: str) -> Source:
        if name == "facades":
            facades = self._open("building-facades/annotations/panoptic_valid.json")
            return AsCityscapes(facades, len(facades))
        path = "coco-panoptic-mini/annotations/panoptic_train2017.json"
        coco = self._open(path, dataset="coco_panoptic")
        return coco if name == "coco" else AsCityscapes(coco, 16, (1024, 2048))

    def _open(self, path: str, dataset: str | None = None) -> Source:
        options = DatasetOptions(file_pattern=[str(self.data / path)], dataset=dataset)
        return open_files(options, "val")


def sized(side: int, batch_size: int) -> list[str]:
    """Overrides for square crops of images whose longer side is `side`."""
    fields = (f"crop_size=[{side}, {side}]", f"min_resize_value={side}", f"max_resize_value={side}")
    overrides = [f"{split}_dataset_options.{f}" for split in ("train", "eval") for f in fields]
    return [*overrides, f"train_dataset_options.batch_size={batch_size}"]


def street_scene(
    size: Sequence[int] = STREET_SIZE, instances: int = 25, info: DatasetInfo = CITYSCAPES
) -> dict[str, np.ndarray]:
    """Discs that cover a tenth of some bands of stuff: their label, and a model's noisy outputs."""
    rng, (y, x) = np.random.default_rng(0), np.indices(size, np.float32)
    label = (y * 8 // size[0]).astype(np.int32) * info.label_divisor
    heatmap, offsets = np.zeros(size, np.float32), np.zeros((*size, 2), np.float32)
    radius = np.sqrt(0.1 * y.size / instances / np.pi)
    for number, center in enumerate(np.rint(rng.uniform(0, size, (instances, 2))), start=1):
        towards = np.dstack([center[0] - y, center[1] - x]).astype(np.float32)
        distance = np.hypot(towards[..., 0], towards[..., 1])
        label[distance < radius] = rng.choice(info.thing_classes) * info.label_divisor + number
        offsets[distance < radius] = towards[distance < radius]
        heatmap = np.maximum(heatmap, np.exp(-(np.minimum(distance, 99) ** 2) / 128))
    noise = functools.partial(rng.standard_normal, dtype=np.float32)
    logits = 9 * np.eye(info.num_classes, dtype=np.float32)[label // info.label_divisor]
    return {
        "truth": label,
        "prediction": np.roll(label, (3, 5), axis=(0, 1)),
        "semantic_logits": logits + noise(logits.shape),
        "center_heatmap": heatmap,
        "offset_map": offsets + noise(offsets.shape),
    }
