"""Fits a narrow mask transformer to the first eight photos of a COCO panoptic file.

    python benchmarks/fit_eight_photos.py kmax_deeplab coco/annotations/panoptic_train2017.json

A method that cannot memorise eight photos has a fault in its matching, losses or post-processing.
Further flags go to `deeplab train`.
"""

import json
import sys
import tempfile
from pathlib import Path

from trainer import cli

SIDE = 257
STEPS = 1200


def main(method: str, annotations: str, *flags: str) -> int:
    source = Path(annotations).resolve()
    content = json.loads(source.read_bytes())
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
            f"crop_size=[{SIDE}, {SIDE}]",
            f"max_resize_value={SIDE}",
        )
        overrides = [
            *(f"{name}_dataset_options.{item}" for name in ("train", "eval") for item in split),
            f"experiment_name=eight_photos_{method}",
            "train_dataset_options.batch_size=4",
            f"trainer_options.solver_options.training_number_of_steps={STEPS}",
        ]
        config = f"--config_file=configs/generated/{method}.textproto"
        return cli.main(["train", config, *(f"--override={item}" for item in overrides), *flags])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
