"""Several devices and several workers give what one device gives."""

import signal
from pathlib import Path

import numpy as np
import pytest

from deeplab.weights.checkpoint import CLASSES
from tests.support.cli import journal, snapshot, tensors, tiny_flags
from tests.support.processes import TWO_CPUS, cluster, train

pytestmark = pytest.mark.slow

SOLVER = "trainer_options.solver_options"
FIVE_STEPS = (
    f"{SOLVER}.training_number_of_steps=5",
    f"{SOLVER}.optimizer=sgd",
    f"{SOLVER}.base_learning_rate=0.001",
    "train_dataset_options.batch_size=4",
    "train_dataset_options.crop_size=[65, 65]",
    "train_dataset_options.generated_scenes.size=80",
    "eval_dataset_options.generated_scenes.count=5",
    "evaluator_options.save_raw_predictions=true",
)


def assert_same_weights(folder, expected_folder, step):
    weights, expected = (tensors(f"{f}/tiny/ckpt-{step}") for f in (folder, expected_folder))
    for key in (CLASSES, "thing_classes"):
        assert weights.pop(key) == expected.pop(key)
    for key in (key for key in expected if "optimizer" not in key and "conventions" not in key):
        np.testing.assert_allclose(weights[key], expected[key], rtol=0, atol=1e-4, err_msg=key)


def raw_files(folder):
    return {path.parts[-2:]: content for path, content in snapshot(f"{folder}/tiny/vis").items()}


@pytest.mark.parametrize("method", ["panoptic_deeplab", "kmax_deeplab", "eomt"])
def test_one_device_two_devices_and_two_workers_agree(deeplab, method):
    flags = tiny_flags(*FIVE_STEPS, method=method)
    mirrored = train([*flags, "--model_dir=mirrored"], TWO_CPUS).succeeded()
    with cluster([*flags, "--model_dir=workers"], [*flags, "--model_dir=unused"]) as workers:
        chief, other = (worker.result().succeeded() for worker in workers)
    deeplab("train", *flags, "--mode=train").succeeded()

    assert "Device: 2 x CPU" in mirrored.out
    assert "worker 1 of 2" in other.out
    assert chief.err == other.err == ""
    assert not Path("unused").exists()
    for folder in ("mirrored", "workers"):
        assert_same_weights(folder, "runs", 5)
        files = raw_files(folder)
        deeplab("train", *flags, "--mode=eval", f"--model_dir={folder}").succeeded()
        together, alone = journal("eval", f"{folder}/tiny")
        assert together["images"] == 5
        assert together == alone
        assert len(files) == 10
        assert files == raw_files(folder)


def test_workers_stop_together_and_outlive_the_loss_of_one(deeplab):
    steps = 60
    flags = tiny_flags(f"{SOLVER}.training_number_of_steps={steps}", method="toy")
    flags += ["--mode=train", "--override=trainer_options.num_checkpoints_to_keep=99"]

    with cluster(flags, flags) as (chief, other):
        chief.run_until(Path("runs/tiny/ckpt-2.index").exists)
        other.send_signal(signal.SIGTERM)
        assert chief.result().status == other.result().status == 128 + signal.SIGTERM
    saved = len(journal("train"))

    with cluster(flags, flags) as (chief, other):
        chief.run_until(Path(f"runs/tiny/ckpt-{2 * saved + 4}.index").exists)
        other.kill()
        chief.result(timeout=120).refused("lost contact", "Start them all again")

    with cluster(flags, flags) as workers:
        assert all(worker.result().succeeded() for worker in workers)
    assert [entry["step"] for entry in journal("train")] == list(range(2, steps + 1, 2))


def test_workers_with_different_configs_are_refused(deeplab):
    with cluster(tiny_flags(), tiny_flags("trainer_options.seed=3")) as workers:
        for worker in workers:
            worker.result().refused("Worker 1 and the chief differ in trainer_options.seed")
