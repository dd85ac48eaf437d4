"""Stopping a run in any way loses nothing."""

import json
import resource
import shutil
import signal
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

import deeplab as library
from deeplab.errors import ConfigError
from deeplab.io import files
from deeplab.io.files import read_bytes, write_bytes
from deeplab.runs import checkpoints, lock
from deeplab.runs.folder import RunFolder
from deeplab.weights.checkpoint import checkpoint_of
from tests.support.cli import (
    journal,
    reading,
    snapshot,
    tensors,
    tiny_config,
    tiny_flags,
    tiny_text,
)
from tests.support.datasets import write_panoptic
from tests.support.models import tiny_model
from tests.support.processes import Process
from tests.support.reference import ROOT
from trainer.jobs.run import run_job

SOLVER = "trainer_options.solver_options"
STEPS = f"{SOLVER}.training_number_of_steps"
SMALL = {"method": "toy"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A run with checkpoints 2 and 4."""
    folder = tmp_path_factory.mktemp("runs")
    run_job(tiny_config(**SMALL), "train", str(folder))
    return folder


def names(folder="runs/tiny"):
    return sorted(path.name for path in Path(folder).iterdir() if path.name != ".lock")


@pytest.mark.slow
def test_a_run_that_is_killed_and_interrupted_ends_bit_for_bit_the_same(deeplab):
    flags = tiny_flags(
        f"{STEPS}=60",
        f"{SOLVER}.ema_decay=0.9",
        f"{SOLVER}.backbone_learning_rate_multiplier=0.5",
        "trainer_options.precision=float16",
        "trainer_options.accumulation_steps=2",
        "trainer_options.save_summaries_steps=1",
        "trainer_options.save_checkpoints_steps=7",
        "train_dataset_options.batch_size=4",
        "train_dataset_options.augmentations={min_scale_factor: 0.5 max_scale_factor: 2 "
        'autoaugment_policy_name: "simple_classification_policy"}',
        "evaluator_options.eval_interval=20",
        **SMALL,
    )
    log = Path("runs/tiny/metrics.jsonl")
    stops = [
        (signal.SIGINT, lambda: log.exists() and '"step": 9' in log.read_text()),
        (signal.SIGKILL, Path("runs/tiny/.partial").exists),  # During a save.
        (signal.SIGTERM, lambda: '"step": 40' in log.read_text()),  # About to evaluate.
    ]
    for number, is_time in stops:
        with Process(flags) as process:
            process.run_until(is_time)
            process.send_signal(number)
            result = process.result()
        if number != signal.SIGKILL:
            assert (result.status, result.err) == (128 + number, f"Stopped by {number.name}.\n")
            step = journal("train")[-1]["step"]
            assert f"Saved at step {step}." in result.out
            assert Path(f"runs/tiny/ckpt-{step}.index").exists()
    deeplab("train", *flags).succeeded()
    deeplab("train", *flags, "--model_dir=unbroken").succeeded()

    np.testing.assert_equal(tensors("runs/tiny/ckpt-60"), tensors("unbroken/tiny/ckpt-60"))
    assert [entry["step"] for entry in journal("train")] == list(range(1, 61))
    assert journal("eval") == journal("eval", "unbroken/tiny")
    assert not [name for name in names() if name.startswith(".") or name.endswith(".tmp")]


def test_a_save_that_dies_at_any_point_leaves_only_whole_checkpoints(tmp_path):
    value = tf.Variable(0)
    checkpoint, calls = tf.train.Checkpoint(value=value), []

    def dying(operation, last):
        def call(*arguments, **options):
            calls.append(operation)
            if len(calls) > last:
                raise SystemExit
            operation(*arguments, **options)

        return call

    for last in range(6):  # Two parts and the state file arrive; the draft and two parts go.
        folder = str(tmp_path / str(last))
        value.assign(1)
        checkpoints.save(folder, checkpoint, 1, keep=1)
        value.assign(2)
        calls.clear()
        doomed = {n: dying(getattr(files, n), last) for n in ("move", "remove", "write_bytes")}
        with mock.patch.multiple(files, **doomed), pytest.raises(SystemExit):
            checkpoints.save(folder, checkpoint, 2, keep=1)
        checkpoints.remove_leftovers(folder)

        steps = [int(path.stem[5:]) for path in Path(folder).glob("*.index")]
        assert steps
        assert [tensors(f"{folder}/ckpt-{step}")["value"] for step in steps] == steps
        assert len(names(folder)) == 1 + 2 * len(steps)


def test_a_full_disk_is_named_and_keeps_the_last_checkpoint(deeplab, finished):
    shutil.copytree(finished, "runs")
    flags = tiny_flags(f"{STEPS}=6", "trainer_options.num_checkpoints_to_keep=1", **SMALL)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        result = deeplab("train", *flags, "--mode=train")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    result.refused("runs/tiny/ckpt-6 cannot be written")
    assert names() == names(finished / "tiny")
    np.testing.assert_equal(tensors("runs/tiny/ckpt-4"), tensors(finished / "tiny/ckpt-4"))


@pytest.mark.parametrize(
    ("part", "damage"),
    [
        ("index", lambda content: content[:-20]),
        ("data-00000-of-00001", lambda content: content[: len(content) // 2]),
        ("data-00000-of-00001", lambda content: content[:900] + b"garbled!" + content[908:]),
    ],
    ids=["cut index", "cut data", "changed data"],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(deeplab, finished, part, damage):
    shutil.copytree(finished, "runs")
    path = Path(f"runs/tiny/ckpt-4.{part}")
    path.write_bytes(damaged := damage(path.read_bytes()))

    printed = deeplab("train", *tiny_flags(**SMALL), "--mode=train").succeeded().out

    assert "ckpt-4 is damaged" in printed
    assert "Restored step 2" in printed
    assert Path(f"runs/tiny/damaged/ckpt-4.{part}").read_bytes() == damaged
    np.testing.assert_equal(tensors("runs/tiny/ckpt-4"), tensors(finished / "tiny/ckpt-4"))
    assert [entry["step"] for entry in journal("train")] == [2, 4]


def test_a_run_with_only_damaged_checkpoints_does_not_start_again(deeplab, finished):
    shutil.copytree(finished, "runs")
    for path in Path("runs/tiny").glob("*.data-*"):
        path.write_bytes(b"")
    before = snapshot("runs")
    deeplab("train", *tiny_flags(**SMALL)).refused("no sound checkpoint")
    assert snapshot("runs") == before


def test_a_second_trainer_is_refused_but_an_evaluator_is_not(deeplab, finished):
    shutil.copytree(finished, "runs")
    flags = tiny_flags(f"{STEPS}=6", **SMALL)
    with lock.RunLock("runs/tiny"):
        deeplab("train", *flags).refused("Another trainer is using runs/tiny")
        deeplab("train", *flags, "--mode=eval").succeeded()


def test_continuous_eval_passes_over_a_checkpoint_that_is_deleted_under_it(deeplab, finished):
    shutil.copytree(finished, "runs")
    offers = ["runs/tiny/ckpt-1", "runs/tiny/ckpt-2", "runs/tiny/ckpt-4"]  # The first is gone.
    flags = [*tiny_flags(**SMALL), "--mode=continuous_eval"]
    with mock.patch.object(RunFolder, "wait_for_checkpoint", side_effect=offers):
        printed = deeplab("train", *flags).succeeded().out
    assert "ckpt-1 was deleted" in printed
    assert "evaluated before" in deeplab("train", *flags).succeeded().out
    assert [entry["step"] for entry in journal("eval")] == [2, 4]


def test_a_run_folder_of_deeplab2s_resumes_with_its_weights_and_step(deeplab):
    network = tiny_model("trainer_options.seed=5", **SMALL).network
    slots = {"_variables": [tf.Variable(3), tf.Variable([1.0])]}
    state = {"optimizer": tf.train.Checkpoint(**slots), "global_step": tf.Variable(np.int64(3))}
    checkpoint_of({**network.checkpoint_items, **state}).write("runs/tiny/ckpt-3")
    flags = tiny_flags(f"{SOLVER}.base_learning_rate=1e-6", **SMALL)

    printed = deeplab("train", *flags, "--mode=train").succeeded().out

    assert "Restored step 3" in printed
    assert "no state that fits backbone_optimizer and optimizer" in printed
    old, new = (tensors(f"runs/tiny/ckpt-{n}")["encoder/_stem/_conv/kernel"] for n in (3, 4))
    assert 0 < abs(new - old).max() < 1e-5


def test_every_path_may_be_on_another_file_system(deeplab, finished, tmp_path):
    remote, annotations = f"ram://{tmp_path.name}", write_panoptic("data")
    shutil.copytree(finished / "tiny", "data/weights")
    Path("data/tiny.textproto").write_text(tiny_text(**SMALL))
    for path, content in snapshot("data").items():
        write_bytes(f"{remote}/{path}", content)
    shutil.rmtree("data")
    overrides = [
        *reading("train", f"{remote}/{annotations}"),
        *reading("eval", f"{remote}/{annotations}"),
        f"model_options.initial_checkpoint={remote}/data/weights",
        "trainer_options.num_checkpoints_to_keep=1",
        "evaluator_options.save_raw_predictions=true",
    ]
    flags = [f"--config_file={remote}/data/tiny.textproto", f"--model_dir={remote}/runs"]
    flags += [f"--override={item}" for item in overrides]

    deeplab("train", *flags).succeeded()
    assert "Restored step 4" in deeplab("train", *flags, f"--override={STEPS}=6").succeeded().out
    run, photos = f"{remote}/runs/tiny", f"{remote}/data/train"
    deeplab("predict", "--run", run, "--input", photos, "--output", f"{remote}/out").succeeded()
    deeplab("export", "--run", run, "--format=saved_model", f"--output={remote}/model").succeeded()

    entries = map(json.loads, read_bytes(f"{run}/metrics.jsonl").splitlines())
    assert [entry["step"] for entry in entries] == [2, 4, 4, 6, 6]
    assert [name for name in files.list_names(run) if name.endswith(".index")] == ["ckpt-6.index"]
    for path in (f"{run}/report.html", f"{remote}/out/panoptic.json", f"{remote}/model/variables"):
        assert files.exists(path)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("kept", sorted(ROOT.glob("tests/runs/format_*")), ids=lambda p: p.name)
def test_a_run_of_every_released_format_opens_whole(deeplab, kept):
    shutil.copytree(kept, "runs/tiny")
    flags = ["--config_file=runs/tiny/config.textproto"]
    (logged,) = journal("eval")

    deeplab("train", *flags, "--mode=eval").succeeded()
    printed = deeplab("train", *flags, f"--override={STEPS}={logged['step'] + 1}").succeeded().out

    for key in ("pq", "miou", "eval_total_loss"):
        assert journal("eval")[1][key] == pytest.approx(logged[key], rel=1e-3)
    assert f"Restored step {logged['step']}" in printed
    assert "afresh" not in printed
    assert library.Predictor.from_run(kept)(np.zeros((9, 9, 3), np.uint8)).panoptic.shape == (9, 9)


def test_a_run_of_a_later_release_is_refused(deeplab, finished):
    shutil.copytree(finished, "runs")
    Path("runs/tiny/run.json").write_text('{"format": 99}')
    deeplab("train", *tiny_flags(**SMALL)).refused("run.json", "99", "Upgrade deeplab")
    with pytest.raises(ConfigError, match="Upgrade deeplab"):
        library.Predictor.from_run("runs/tiny")
