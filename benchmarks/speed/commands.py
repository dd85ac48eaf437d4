"""Times whole commands, from the start of their process, beside those of an earlier checkout."""

import dataclasses
import functools
import json
import shutil
import statistics
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.Image import Resampling

from benchmarks.speed.sides import ROOT
from benchmarks.speed.timing import measure

COMPARED = ("score", "convert", "init", "predict_one", "predict_folder", "predict_12mp")
ROWS = (*COMPARED, "check", "check_12mp", "eval", "eval_12mp", "predict_tiles_3", "predict_tiles_6")
ROWS += ("export_saved_model", "export_tflite", "export_tflite_1025")  # type: ignore[assignment]
ROWS += ("export_onnx", "export_onnx_1025")  # type: ignore[assignment]

_MAIN = "import sys; sys.path[0] = sys.argv.pop(1); from trainer.cli import main; sys.exit(main())"
_LARGE_PHOTOS = 8


@dataclasses.dataclass(frozen=True)
class Commands:
    facades: Path
    folder: Path
    checkouts: Mapping[str, Path]  # By side. The last one trains the run.
    given_run: Path | None = None

    def sample(self, row: str) -> dict[str, list[float]]:
        sides = self.checkouts if row in COMPARED else {"ours": ROOT}
        return {side: self._time(row, checkout) for side, checkout in sides.items()}

    def _time(self, row: str, checkout: Path) -> list[float]:
        if row != "predict_12mp":
            return self._repeat(checkout, *self._arguments(row), most=3 if row in COMPARED else 1)
        folder = self._large_set / "valid"  # What each further photo adds.
        one, all_ = (
            self._repeat(checkout, *self._predict(photos))
            for photos in (min(folder.iterdir()), folder)
        )
        return [(seconds - statistics.median(one)) / (_LARGE_PHOTOS - 1) for seconds in all_]

    def _arguments(self, row: str) -> list[object]:
        train, valid = (self.facades / f"annotations/panoptic_{n}.json" for n in ("train", "valid"))
        photos = self.facades / "valid"
        if row.endswith("_12mp"):
            train = valid = self._large_set / "annotations/panoptic_valid.json"
        match row.partition("_"):
            case "score", _, _:
                return ["score", "--truth", valid, "--predictions", valid]
            case "convert", _, _:
                return ["convert", "--input", train, "--format=coco_panoptic", "--output=out"]
            case "init", _, _:
                return ["init", "--train", train, "--val", valid, "--output=out"]
            case "check", _, _:
                splits = {"train": train, "eval": valid}.items()
                data = (f"--override={n}_dataset_options.file_pattern={path}" for n, path in splits)
                return ["check", "--config_file", self.run / "config.textproto", *data]
            case "eval", _, _:
                return ["eval", "--run", self.run, "--data", valid, "--output=out"]
            case "export", _, kind:
                size = ["--size=1025,1025"] * kind.endswith("_1025")
                kind = kind.removesuffix("_1025")
                return ["export", "--run", self.run, "--format", kind, *size, "--output=out"]
            case _, _, "tiles_3" | "tiles_6":
                return [*self._predict(self._mosaic(int(row[-1]))), "--tiles=on"]
            case _, _, which:
                return self._predict(min(photos.iterdir()) if which == "one" else photos)
        raise ValueError(row)

    def _predict(self, photos: Path) -> list[object]:
        return ["predict", "--run", self.run, "--input", photos, "--output=out"]

    def _repeat(self, checkout: Path, *arguments: object, most: int = 3) -> list[float]:
        def once() -> None:
            shutil.rmtree(scratch := self.folder / "scratch", ignore_errors=True)
            self._call(checkout, scratch, *arguments)

        return measure(once, warm_up=False, most=most, patience=15)

    def _call(self, checkout: Path, place: Path, *arguments: object) -> None:
        place.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-c", _MAIN, checkout, *arguments]
        done = subprocess.run(list(map(str, command)), cwd=place, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr[-3000:])

    @functools.cached_property
    def run(self) -> Path:
        """Panoptic-DeepLab on ResNet-18, as `init` fits it to the facades."""
        run, maker = self.given_run or self.folder / "runs/facades", [*self.checkouts.values()][-1]
        if not run.exists():
            init = [*self._arguments("init")[:-1], "--recipe=panoptic_deeplab"]
            self._call(maker, self.folder, *init, "--output=facades.textproto")
            steps = "--override=trainer_options.solver_options.training_number_of_steps=900"
            self._call(maker, self.folder, "train", "--config_file=facades.textproto", steps)
        return run

    @functools.cached_property
    def _large_set(self) -> Path:
        """A few validation photos and their labels, at 12 megapixels."""
        folder, labels = self.folder / "large", "annotations/panoptic_valid"
        content = json.loads((self.facades / f"{labels}.json").read_text())
        rows = sorted(content["images"], key=lambda row: row["file_name"])[:_LARGE_PHOTOS]
        ids = [row["id"] for row in rows]
        entries = [entry for entry in content["annotations"] if entry["image_id"] in ids]
        for place, files, how in (("valid", rows, None), (labels, entries, Resampling.NEAREST)):
            (folder / place).mkdir(parents=True, exist_ok=True)
            for name in (f"{place}/{file['file_name']}" for file in files):
                large = Image.open(self.facades / name).resize((4000, 3000), how)
                large.save(folder / name, quality=92)
        images = [row | {"width": 4000, "height": 3000} for row in rows]
        content |= {"images": images, "annotations": entries}
        (folder / f"{labels}.json").write_text(json.dumps(content))
        return folder

    def _mosaic(self, side: int) -> Path:
        """Of `side` x `side` photos."""
        paths = sorted((self.facades / "valid").iterdir())[: side**2]
        photos = [np.asarray(Image.open(path)) for path in paths]
        rows = [np.hstack(photos[start : start + side]) for start in range(0, side**2, side)]
        self.folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.vstack(rows)).save(path := self.folder / f"mosaic_{side}.png")
        return path
