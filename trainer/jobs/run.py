"""`deeplab train` as a function."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from deeplab.config.check import TRAIN_SPLIT
from deeplab.io.index import Entries, FileIndex
from deeplab.pipeline.batches import data_errors
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.runs.folder import RunFolder
from deeplab.runs.journal import Entry
from trainer.distributed.strategy import choose_devices
from trainer.distributed.workers import Workers
from trainer.jobs.evaluating import ContinuousEvaluation, SingleEvaluation
from trainer.jobs.experiment import Experiment, require_same_job
from trainer.jobs.job import Job
from trainer.jobs.training import TrainingJob
from trainer.reporting.terminal import Terminal


class JobResult(NamedTuple):
    run: RunFolder
    step: int
    scores: Entry | None  # Of the last evaluation at that step, if there was one.


def run_job(
    config: ExperimentOptions,
    mode: str = "train_and_eval",
    model_dir: str = "runs",
    *,
    num_gpus: int | None = None,
    master: str | None = None,
    profile_steps: int = 0,
) -> JobResult:
    """What `deeplab train` does. Raises a `UserError` for any mistake of the user's."""
    devices = choose_devices(num_gpus, master, Terminal().say)
    Terminal().say(f"Device: {devices}")
    workers = devices.workers
    with workers.watching(), data_errors():
        experiment = _prepare(workers, functools.partial(Experiment, config, mode, model_dir))
        parts = (experiment, devices, Terminal(quiet=not workers.is_chief))
        job: Job
        if TRAIN_SPLIT in experiment.sources:
            job = TrainingJob(*parts, profile_steps)
        else:
            job = (SingleEvaluation if mode == "eval" else ContinuousEvaluation)(*parts)
        with job.recorder:
            job.run()
            scores = workers.on_chief(job.recorder.journal.evaluations_at, job.step)
    return JobResult(experiment.folder, job.step, scores[-1] if scores else None)


def _prepare(workers: Workers, prepare: Callable[[FileIndex | None], Experiment]) -> Experiment:
    """The chief goes first, so that only one worker has to index the data."""
    own: list[Experiment] = []

    def on_chief() -> Entries:
        own.append(prepare(None))
        return own[0].index.kept

    def on_each() -> dict[str, str]:
        own[:] = own or [prepare(FileIndex(entries, is_current=True))]
        return own[0].fingerprint()

    entries = workers.on_chief(on_chief)
    require_same_job(workers.on_each(on_each))
    return own[0]
