"""Trains one recipe on 8-bit photos, and on their twins of 12 bits and of four bands.

python -m benchmarks.deep_photos ANNOTATIONS SCRATCH STEPS

ANNOTATIONS is any dataset that `init` reads. The fourth band is made from the other three.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from deeplab.io import tiff
from deeplab.io.photos import read_photo

TWINS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "rgb": lambda photo: photo,
    "12_bit": lambda photo: photo * np.uint16(16) + np.uint16(7),
    "four_bands": lambda photo: np.dstack([photo, photo.sum(axis=2) // 3]).astype(np.uint16) * 16,
}


def deeplab(*arguments: object) -> None:
    command = [str(Path(sys.executable).with_name("deeplab")), *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def main(annotations: str, scratch: str, steps: str) -> None:
    for name, convert in TWINS.items():
        data, config = Path(scratch, name), Path(scratch, f"{name}.textproto")
        deeplab("convert", "--input", annotations, "--format=coco_panoptic", "--output", data)
        content = json.loads((data / "panoptic.json").read_text())
        for path in (data / "images").iterdir():  # Files go by their content, so names can stay.
            path.write_bytes(tiff.encode(convert(read_photo(str(path)))))
        for split, part in (("train", slice(None, -60)), ("val", slice(-60, None))):
            rows = {key: content[key][part] for key in ("images", "annotations")}
            (data / f"{split}.json").write_text(json.dumps(content | rows))
        splits = ("--train", data / "train.json", "--val", data / "val.json")
        deeplab(
            "init",
            *splits,
            "--images",
            data / "images",
            "--output",
            config,
            "--recipe=panoptic_deeplab",
        )
        length = f"trainer_options.solver_options.training_number_of_steps={steps}"
        overrides = (f"--override={length}", f"--override=evaluator_options.eval_interval={steps}")
        deeplab("train", "--config_file", config, "--model_dir", f"{scratch}/runs", *overrides)
        scores = json.loads(Path(scratch, "runs", name, "best/metrics.json").read_text())
        print(f"{name:12} PQ {scores['pq']:.3f}  mIoU {scores['miou']:.3f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
