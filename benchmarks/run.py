"""Times this project, and its peers on the same work. docs/performance.md describes the rows.

python benchmarks/run.py [--json] [--reference_python PYTHON] [--pytorch_python PYTHON]
                         [--baseline CHECKOUT] [--rows ROW ...]
"""

import argparse
import contextlib
import functools
import json
import statistics
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from benchmarks import readers
from benchmarks.speed import commands
from benchmarks.speed.sides import ROOT, Side
from benchmarks.speed.workloads import Workloads, sized, street_scene

STEPS = "trainer_options.solver_options.training_number_of_steps"
BATCH = "train_dataset_options.batch_size"
CPU_MODELS = ("mobilenet_v3_small", "resnet50", "max_deeplab_s")
GPU_BATCH_SIZES = {"resnet50": 16, "max_deeplab_s": 8, "kmax_resnet50": 8}
ROWS = ("input_coco", "input_cityscapes", "bytes_per_image", "postprocess", "pq", "evaluate")
ROWS += tuple(f"train_cpu_{model}" for model in CPU_MODELS)  # type: ignore[assignment]
PYTORCH_ROWS = ("step_resnet50", "step_resnet50_compiled", "step_eomt")
ALL_ROWS = (*ROWS, *PYTORCH_ROWS, *commands.ROWS, "predictor_call", "readers")

Samples = Mapping[str, list[float]]  # By side.


def sample(row: str, work: Workloads, sides: Mapping[str, Side]) -> Iterator[tuple[str, Samples]]:
    if (model := row.removeprefix("train_cpu_")) in CPU_MODELS:
        every_step = (
            f"trainer_options.{name}=1" for name in ("steps_per_loop", "save_summaries_steps")
        )
        config = work.config(row, model, "coco", *sized(321, 4), f"{STEPS}=8", *every_step)
        jobs = {name: side.train(config) for name, side in sides.items()}
        yield row, {name: [seconds / 4 for seconds in job[1]] for name, job in jobs.items()}
        yield f"first_step_{model}", {name: [job[0]] for name, job in jobs.items()}
        yield f"memory_{model}", {name: [job[2]] for name, job in jobs.items()}
        return
    task = _task(row, work, sides["ours"])
    yield row, {name: side.run(*task) for name, side in sides.items()}


def sample_step(row: str, work: Workloads, ours: Side, pytorch: Side | None) -> Samples:
    """One step on one batch, which both sides share."""
    model, _, mode = row.removeprefix("step_").partition("_")
    overrides = [*sized(321, 4), "trainer_options.precision=float32"]
    if model == "eomt":  # With the patches that `transformers` gives it.
        overrides = [
            *sized(640, 1),
            "model_options.backbone.transformer={patch: 16 trained_side: 40}",
        ]
    config = work.config(f"step_{model}", model, "coco", *overrides)
    batch = config.with_suffix(".npz")
    samples = {"ours": _our_step(ours, config, batch)}
    return samples | ({"pytorch": pytorch.run(model, batch, mode)} if pytorch else {})


@functools.cache
def _our_step(ours: Side, config: Path, batch: Path) -> list[float]:
    return ours.run("step", config, batch)


def _task(row: str, work: Workloads, ours: Side) -> tuple[object, ...]:
    if row in ("input_coco", "bytes_per_image"):
        config = work.config(row, "resnet50", "coco", f"{BATCH}=8")
        return ("read", config, 20) if row == "input_coco" else ("weigh", config)
    if row == "input_cityscapes":
        return "read", work.config(row, "cityscapes", "streets", f"{BATCH}=2"), 12
    if row == "evaluate":  # Of a model that has barely begun to learn, and finds many instances.
        young = (f"{STEPS}=60", "trainer_options.solver_options.batchnorm_momentum=0.8")
        limits: tuple[str, ...] = (
            "evaluator_options.stuff_area_limit=0",
            "evaluator_options.nms_kernel=3",
        )
        limits += ("evaluator_options.eval_steps=3",)  # DeepLab2 takes seconds for each photo.
        config = work.config(row, "mobilenet_v3_small", "facades", *sized(321, 4), *young, *limits)
        ours.run("train", config, work.folder / "runs")
        return row, config, work.folder / "runs" / row
    if not (scene := work.folder / "scene.npz").exists():
        np.savez(scene, allow_pickle=False, **street_scene())
    return row, work.config(row, "cityscapes", "facades"), scene


def lower(work: Workloads, sides: Mapping[str, Side], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for model, batch_size in GPU_BATCH_SIZES.items():
        overrides = sized(641, batch_size)
        config = work.config(model, model, "coco", *overrides)
        for name, side in sides.items():
            side.run("lower", config, folder / f"{model}.{name}")
        if model == "max_deeplab_s":  # DeepLab2 always recomputes its attention blocks.
            overrides.append("trainer_options.recompute_gradients=true")
            config = work.config(model, model, "coco", *overrides)
            sides["ours"].run("lower", config, folder / f"{model}.recomputing")


def summarize(samples: Samples) -> dict[str, float | None]:
    """Medians. A spread is the range of the repeats, as a share of their median."""
    medians = {name: statistics.median(values) for name, values in samples.items()}
    ours, theirs = medians["ours"], next((v for k, v in medians.items() if k != "ours"), None)
    spreads = {f"{k}_spread": float(np.ptp(v)) / medians[k] for k, v in samples.items() if v[1:]}
    return {"ours": ours, "deeplab2": None, **medians, "ratio": theirs and theirs / ours, **spreads}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    parser.add_argument("--reference_python", help="An interpreter that can import deeplab2.")
    parser.add_argument("--pytorch_python", help="One with torch and transformers.")
    parser.add_argument("--baseline", type=Path, help="An earlier checkout, for the commands.")
    parser.add_argument("--run", type=Path, help="Its facade run. Default: it trains one.")
    parser.add_argument("--rows", nargs="+", choices=ALL_ROWS, default=ALL_ROWS)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data")
    parser.add_argument("--keep", type=Path, help="A folder in which to leave the workloads.")
    parser.add_argument("--lower", type=Path, help="Only write the steps for replay.py there.")
    flags = parser.parse_args()
    sides = {"ours": Side(sys.executable, "ours")}
    if flags.reference_python:
        sides["deeplab2"] = Side(str(Path(flags.reference_python).absolute()), "reference")
    pytorch = flags.pytorch_python and Side(str(Path(flags.pytorch_python).absolute()), "peer")
    checkouts = {"ours": ROOT} | ({"baseline": flags.baseline.resolve()} if flags.baseline else {})

    with contextlib.ExitStack() as stack:
        folder = flags.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        work, results = Workloads(flags.data.resolve(), folder.resolve()), {}
        if flags.lower:
            lower(work, sides, flags.lower.resolve())
            return
        facades, run = work.data / "building-facades", flags.run and flags.run.resolve()
        shell = commands.Commands(facades, work.folder / "commands", checkouts, run)

        def sample_any(row: str) -> Iterator[tuple[str, Samples]]:
            if row in ROWS:
                yield from sample(row, work, sides)
            elif row in PYTORCH_ROWS:
                yield row, sample_step(row, work, sides["ours"], pytorch)
            elif row in commands.ROWS:
                yield row, shell.sample(row)
            elif row == "predictor_call":
                arguments = (shell.run / "config.textproto", shell.run, facades / "valid")
                tasks = {"ours": "call", "tflite": "call_tflite"}
                yield (
                    row,
                    {side: sides["ours"].run(task, *arguments) for side, task in tasks.items()},
                )
            else:
                yield from ((name, {"ours": [seconds]}) for name, seconds in readers.per_image())

        for row in flags.rows:
            for name, samples in sample_any(row):
                results[name] = summarize(samples)
                figures = "  ".join(f"{k} {v:.4g}" for k, v in results[name].items() if v)
                print(f"{name:<30}{figures}", file=sys.stderr if flags.json else None, flush=True)
    if trained := [figures for name, figures in results.items() if name.startswith("train_cpu_")]:
        results["train_cpu"] = min(trained, key=lambda figures: figures["ratio"] or 0)  # The worst.
    if flags.json:
        print(json.dumps(results))


if __name__ == "__main__":
    main()
