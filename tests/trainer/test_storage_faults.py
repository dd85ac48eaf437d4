"""Each file call of a job fails in turn. Nothing is lost, and the next start ends as it should.

The job is the real one, around the toy network, so that it can be run hundreds of times.
"""

import errno
import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from deeplab.errors import UserError
from deeplab.io import files
from deeplab.io.storage import Disk
from deeplab.runs import lock
from tests.support.bucket import URL, Bucket
from tests.support.cli import tensors, tiny_config
from trainer import runner_utils
from trainer.jobs import job
from trainer.jobs.run import run_job
from trainer.reporting import page
from trainer.training import launching

FAULTS = {
    "unavailable": (tf.errors.UnavailableError, errno.EIO),
    "denied": (tf.errors.PermissionDeniedError, errno.EACCES),
    "timed out": (tf.errors.DeadlineExceededError, errno.ETIMEDOUT),
    "disk full": (tf.errors.ResourceExhaustedError, errno.ENOSPC),
}


@pytest.fixture(autouse=True)
def nothing_traced_or_drawn_twice(monkeypatch, tmp_path):
    create, batches = runner_utils.create_dataset, []

    def replay(options, first_step, **others):
        if not batches:
            batches.extend(create(options, **others).take(5))
        return (batch for batch in batches[first_step:])

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runner_utils, "create_dataset", replay)
    monkeypatch.setattr(job.Devices, "distribute", lambda self, make: make(None))
    monkeypatch.setattr(launching, "on_replicas", lambda function, *_, **__: function)
    monkeypatch.setattr(launching, "BoundFunction", lambda function: function)
    monkeypatch.setattr(page, "_chart", lambda *_, **__: "")
    monkeypatch.setattr(files, "RETRY_SECONDS", (0, 0))
    monkeypatch.setattr(lock, "_BEATS_UNTIL_DEAD", 0)


def train(model_dir, steps):
    config = tiny_config(
        f"trainer_options.solver_options={{training_number_of_steps: {steps} ema_decay: 0.5}}",
        "trainer_options.num_checkpoints_to_keep=1",
        "train_dataset_options.generated_scenes={count: 2 size: 9}",
        "eval_dataset_options={generated_scenes {count: 1 size: 9 seed: 1} crop_size: [9, 9]}",
        "evaluator_options={use_tf_function: false num_vis_samples: 0}",
        method="toy",
    )
    run_job(config, model_dir=model_dir)


class Failing:
    """Fails call number `nth`, and its two retries."""

    def __init__(self, nth, error):
        self.calls, self._nth, self._error = [], nth, error

    def __call__(self, name, path):
        self.calls.append(call := (name, files.DRAFT_NAME.sub("draft", str(path))))
        since = self.calls[self._nth :]
        if since[:1] == [call] and since.count(call) <= 3:
            raise self._error


def watch_the_disk(monkeypatch, hook):
    def watched(name, call):
        def run(path, *arguments):
            if "runs" in str(path):
                hook.before_call(name, path)
            return call(path, *arguments)

        return staticmethod(run)

    disk = Disk()
    for name in (name for name in vars(Disk) if not name.startswith("_")):
        monkeypatch.setattr(Disk, name, watched(name, getattr(disk, name)))

    def through_tensorflow(call, position):
        def run(*arguments):
            try:
                if "runs" in arguments[position]:
                    hook.before_call(call.__name__, arguments[position])
            except OSError as error:
                raise tf.errors.UnknownError(None, None, str(error)) from None
            return call(*arguments)

        return run

    for owner, name, position in (
        (tf.compat.v1.train, "NewCheckpointReader", 0),
        (tf.train.Checkpoint, "read", 1),
        (tf.train.Checkpoint, "write", 1),
    ):
        monkeypatch.setattr(owner, name, through_tensorflow(getattr(owner, name), position))


def state_of(run):
    """The latest and the best checkpoint, and the journal less what depends on the clock."""
    latest, best = (
        max(folder.glob("*.index"), default=None, key=lambda path: path.stem)
        for folder in (run, run / "best")
    )
    log = run / "metrics.jsonl"
    lines = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
    weights = [tensors(path.with_suffix("")) if path else {} for path in (latest, best)]
    return weights, [line if line["split"] == "eval" else line["step"] for line in lines]


def break_each_call(monkeypatch, storage, fault, first_steps, stride=1):
    """A job of two steps, with a save and an evaluation, after one of `first_steps`."""
    bucket = Bucket("b", monkeypatch)
    model_dir, run = (
        (f"{URL}/runs", Path("b/runs/tiny")) if storage == "bucket" else ("runs", Path("runs/tiny"))
    )
    if storage == "disk":
        watch_the_disk(monkeypatch, bucket)
    kind, number = FAULTS[fault]
    error = kind(None, None, fault) if storage == "bucket" else OSError(number, fault)
    if first_steps:
        train(model_dir, first_steps)
    run.mkdir(parents=True, exist_ok=True)
    shutil.copytree(run, "start")
    _, first_lines = state_of(run)
    bucket.before_call = unbroken = Failing(10**9, None)
    train(model_dir, first_steps + 2)
    expected, stopped = state_of(run), 0
    assert len(unbroken.calls) > 50

    for nth in range(0, len(unbroken.calls), stride):
        shutil.rmtree(run)
        shutil.copytree("start", run)
        bucket.before_call = Failing(nth, error)
        try:
            train(model_dir, first_steps + 2)
        except UserError:
            stopped += 1
        bucket.before_call = lambda name, path: None
        (latest, best), lines = state_of(run)
        assert lines[: len(first_lines)] == first_lines, unbroken.calls[nth]
        assert latest.get("global_step", 0) >= first_steps, unbroken.calls[nth]
        assert best or not first_steps, unbroken.calls[nth]
        assert not (run / "damaged").exists()
        if latest.get("global_step") != first_steps + 2 or lines != expected[1]:
            train(model_dir, first_steps + 2)
        np.testing.assert_equal(state_of(run), expected, err_msg=str(unbroken.calls[nth]))
    assert stopped > len(unbroken.calls) / stride / 2


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_every_call_of_a_resume_on_a_bucket_may_fail(monkeypatch, fault):
    break_each_call(monkeypatch, "bucket", fault, first_steps=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("storage", "fault", "first_steps"),
    [("bucket", "unavailable", 0), ("disk", "disk full", 0), ("disk", "unavailable", 2)],
)
def test_so_may_those_of_a_new_run_and_those_on_a_disk(monkeypatch, storage, fault, first_steps):
    break_each_call(monkeypatch, storage, fault, first_steps, stride=2)


def test_a_sample_of_the_calls_may_fail(monkeypatch):
    break_each_call(monkeypatch, "bucket", "unavailable", first_steps=2, stride=13)


def test_a_job_goes_on_when_calls_fail_now_and_then(monkeypatch):
    bucket, turn = Bucket("b", monkeypatch), itertools.count()

    def fail_now_and_then(name, path):
        if next(turn) % 7 == 0:
            raise tf.errors.UnavailableError(None, None, "503")

    for steps in (2, 4):
        train("runs", steps)
        bucket.before_call = fail_now_and_then
        train(f"{URL}/runs", steps)
    np.testing.assert_equal(state_of(Path("b/runs/tiny")), state_of(Path("runs/tiny")))
