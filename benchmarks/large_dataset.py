"""Times the start of training on a dataset that is blown up to a number of images.

python benchmarks/large_dataset.py CONFIG COUNT FOLDER

CONFIG trains on a COCO file. Its entries are repeated into FOLDER, with links for the images.
"""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

from deeplab.datasets.splits import open_files
from deeplab.models.config import load_config


def blow_up(config: str, count: int, folder: Path) -> Path:
    options = load_config(config).train_dataset_options
    source, path = open_files(options, "train"), Path(options.file_pattern[0])
    content = json.loads(path.read_bytes())
    for child in ("images", "large"):
        (folder / child).mkdir(parents=True)
    images, annotations = [], []
    for number in range(count):
        image = content["images"][index := number % len(source)]
        os.symlink(source.place(index), folder / f"images/{number}.jpg")
        images.append({**image, "id": number, "file_name": f"{number}.jpg"})
        for row in content["annotations"]:
            if row["image_id"] == image["id"]:
                annotations.append({**row, "image_id": number})
                if "file_name" in row:
                    annotations[-1]["file_name"] = png = f"{number}.png"
                    os.symlink(path.with_suffix("") / row["file_name"], folder / "large" / png)
    with (folder / "large.json").open("w") as file:
        json.dump({**content, "images": images, "annotations": annotations}, file)
    return folder / "large.json"


def main(config: str, count: str, folder: str) -> None:
    path = blow_up(config, int(count), Path(folder))
    overrides = [
        f"train_dataset_options.file_pattern={path}",
        "trainer_options.solver_options.training_number_of_steps=1",
    ]
    command = [sys.executable, "trainer/train.py", f"--config_file={config}", "--mode=train"]
    command += [f"--model_dir={folder}", *(f"--override={item}" for item in overrides)]
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - start
    gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(f"{path.stat().st_size / 1e6:.0f} MB of JSON: {seconds:.0f} s, {gigabytes:.2f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
