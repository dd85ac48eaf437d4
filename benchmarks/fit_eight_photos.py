"""Fits a mask transformer to the first eight photos of a COCO panoptic file.

    python benchmarks/fit_eight_photos.py kmax_deeplab coco/annotations/panoptic_train2017.json

A method that cannot memorise eight photos has a fault in its matching, losses or post-processing.
--by_name takes the first by their file names. Further flags go to `deeplab train`.
"""

import json
import sys
import tempfile
from pathlib import Path

from trainer import cli

STEPS = 1200
NARROW = ("configs/generated/{}.textproto", 257, ["train_dataset_options.batch_size=4"])
EOMT = (  # EoMT-S as published, but for what suits a CPU and eight photos.
    "configs/coco/eomt/small_640.textproto",
    320,
    [
        "model_options.backbone.name=dinov2_small",
        "model_options.backbone.pretrained_weights=hf://facebook/dinov2-small",
        "model_options.eomt={num_queries: 64 num_query_blocks: 3 num_points: 4096}",
        "train_dataset_options.batch_size=1",
        "train_dataset_options.augmentations=",
        "train_dataset_options.max_thing_id=48",
        "trainer_options.solver_options.base_learning_rate=0.0003",
        "trainer_options.solver_options.warmup_steps=30",
        "trainer_options.solver_options.backbone_warmup_steps=30",
        "trainer_options.solver_options.backbone_tuned_blocks=3",
    ],
)


def main(method: str, annotations: str, *flags: str) -> int:
    config, side, own = EOMT if method == "eomt" else NARROW
    source = Path(annotations).resolve()
    content = json.loads(source.read_bytes())
    if "--by_name" in flags:
        content["images"].sort(key=lambda image: image["file_name"])
        flags = tuple(flag for flag in flags if flag != "--by_name")
    content["images"] = content["images"][:8]
    kept = {image["id"] for image in content["images"]}
    content["annotations"] = [row for row in content["annotations"] if row["image_id"] in kept]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "eight.json").write_text(json.dumps(content))
        split = (
            "generated_scenes=",
            f"file_pattern={folder}/eight.json",
            f"label_dir={source.with_suffix('')}",
            f"image_dir={source.parents[1] / source.stem.removeprefix('panoptic_')}",
            f"crop_size=[{side}, {side}]",
            f"max_resize_value={side}",
        )
        overrides = [
            *(f"{name}_dataset_options.{item}" for name in ("train", "eval") for item in split),
            f"experiment_name=eight_photos_{method}",
            *own,
            f"trainer_options.solver_options.training_number_of_steps={STEPS}",
        ]
        config = f"--config_file={config.format(method)}"
        return cli.main(["train", config, *(f"--override={item}" for item in overrides), *flags])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
