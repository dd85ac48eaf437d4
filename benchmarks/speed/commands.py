"""Times whole commands, from the start of their process, beside those of an earlier checkout."""

import dataclasses
import functools
import itertools
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.speed.sides import ROOT
from benchmarks.speed.timing import measure

COMPARED = ("score", "convert", "init", "check", "predict_one", "predict_folder", "predict_12mp")
EXPORTS = ("export_saved_model", "export_tflite", "export_onnx")
ROWS = (*COMPARED, *EXPORTS, "eval", "predict_tiles")

_MAIN = "import sys; sys.path[0] = sys.argv.pop(1); from trainer.cli import main; sys.exit(main())"
_LARGE_PHOTOS = 8


@dataclasses.dataclass(frozen=True)
class Commands:
    facades: Path
    folder: Path
    checkouts: Mapping[str, Path]  # By side. The last one trains the run.
    given_run: Path | None = None

    def sample(self, row: str) -> dict[str, list[float]]:
        sides = self.checkouts if row in (*COMPARED, *EXPORTS) else {"ours": ROOT}
        return {side: self._time(row, checkout) for side, checkout in sides.items()}

    def _time(self, row: str, checkout: Path) -> list[float]:
        if row != "predict_12mp":
            return self._repeat(checkout, *self._arguments(row))
        # What each further photo adds.
        one, all_ = (
            self._repeat(checkout, *self._predict(photos))
            for photos in (self._large_photos / "0.jpg", self._large_photos)
        )
        return [(seconds - statistics.median(one)) / (_LARGE_PHOTOS - 1) for seconds in all_]

    def _arguments(self, row: str) -> list[object]:
        train, valid = (self.facades / f"annotations/panoptic_{n}.json" for n in ("train", "valid"))
        photos = self.facades / "valid"
        match row.partition("_"):
            case "score", _, _:
                return ["score", "--truth", valid, "--predictions", valid]
            case "convert", _, _:
                return ["convert", "--input", train, "--format=coco_panoptic", "--output=out"]
            case "init", _, _:
                return ["init", "--train", train, "--val", valid, "--output=out"]
            case "check", _, _:
                return ["check", "--config_file", self.run / "config.textproto", "--sheet=out.png"]
            case "eval", _, _:
                return ["eval", "--run", self.run, "--data", valid, "--output=out"]
            case "export", _, kind:
                return ["export", "--run", self.run, "--format", kind, "--output=out"]
            case _, _, "tiles":
                return self._predict(self._mosaic)
            case _, _, which:
                return self._predict(min(photos.iterdir()) if which == "one" else photos)
        raise ValueError(row)

    def _predict(self, photos: Path) -> list[object]:
        return ["predict", "--run", self.run, "--input", photos, "--output=out"]

    def _repeat(self, checkout: Path, *arguments: object) -> list[float]:
        def once() -> None:
            shutil.rmtree(scratch := self.folder / "scratch", ignore_errors=True)
            self._call(checkout, scratch, *arguments)

        return measure(once, warm_up=False, most=3, patience=15)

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

    def _photos(self) -> Iterator[Image.Image]:
        return map(Image.open, sorted((self.facades / "valid").iterdir()))

    @functools.cached_property
    def _large_photos(self) -> Path:
        (folder := self.folder / "large").mkdir(parents=True, exist_ok=True)
        for number, photo in enumerate(itertools.islice(self._photos(), _LARGE_PHOTOS)):
            photo.resize((4000, 3000)).save(folder / f"{number}.jpg", quality=92)
        return folder

    @functools.cached_property
    def _mosaic(self) -> Path:
        photos = list(map(np.asarray, itertools.islice(self._photos(), 36)))
        rows = [np.hstack(photos[start : start + 6]) for start in range(0, 36, 6)]
        self.folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.vstack(rows)).save(path := self.folder / "mosaic.png")
        return path
