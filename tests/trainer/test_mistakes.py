"""A mistake gives a short error that names its cause, and harms nothing."""

import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from deeplab.errors import ConfigError
from deeplab.inference.predictor import Predictor
from deeplab.weights.checkpoint import checkpoint_of
from tests.support.cli import reading, snapshot, tiny_config, tiny_flags, tiny_text
from tests.support.datasets import write_records
from tests.support.models import tiny_model
from trainer.distributed.strategy import check_batch_size, choose_devices
from trainer.jobs.run import run_job
from trainer.training.loop import Trainer

RECORDS = [*reading("train", "good"), "train_dataset_options.dataset=cityscapes_panoptic"]
MORE_STEPS = "trainer_options.solver_options.training_number_of_steps=9"


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    run_job(tiny_config(), "train", str(folder))
    return folder


@pytest.mark.parametrize(
    ("overrides", "flags", "phrases"),
    [
        ([], ["--config_file=nowhere.textproto"], ["nowhere.textproto does not exist"]),
        ([], ["--config_file=typo.textproto"], ["line 19", "Did you mean 'save_summaries_steps'"]),
        ([], ["--num_gpus=3"], ["--num_gpus=3", "sees 0 GPUs"]),
        ([], ["--mode=training"], ["train_and_eval"]),
        ([], ["--model_dri=x"], ["model_dri", "model_dir"]),
        (reading("eval", "gone.json"), [], ["eval_dataset_options", "gone.json"]),
        (
            [*RECORDS, "train_dataset_options.file_pattern=[good, shard-*]"],
            [],
            ["'shard-*' matches no"],
        ),
        ([*RECORDS, "train_dataset_options.file_pattern=cut"], [], ["cut is truncated: record 2"]),
        ([*RECORDS, "train_dataset_options.dataset=coco"], [], ["'coco' is not a built-in"]),
        (reading("train", "good"), [], ["no class table"]),
        (
            ["model_options.panoptic_deeplab.semantic_head.output_channels=19"],
            [],
            ["semantic_head.output_channels: 19", "5 classes"],
        ),
        (["model_options.decoder.aspp_channels=16"], [], ["another model", "8 there, 16 here"]),
        (
            ["experiment_name=new", "model_options.initial_checkpoint=empty"],
            [],
            ["initial_checkpoint", "empty holds no checkpoint"],
        ),
        (
            ["experiment_name=new", "model_options.initial_checkpoint=${NOT_SET}"],
            [],
            ["initial_checkpoint: ${NOT_SET} is not filled in"],
        ),
        (["experiment_name=new"], ["--mode=eval"], ["no trained weights", "runs/new"]),
        (
            ["experiment_name=new", "evaluator_options.continuous_eval_timeout=0"],
            ["--mode=continuous_eval"],
            ["No sound checkpoint appeared"],
        ),
    ],
)
def test_a_failed_start_leaves_the_runs_untouched(deeplab, finished_run, overrides, flags, phrases):
    shutil.copytree(finished_run, "runs")
    Path("empty").mkdir()
    Path("typo.textproto").write_text(tiny_text().replace("summaries", "summary"))
    Path("cut").write_bytes(write_records("good", [np.zeros((8, 8), int)] * 2).read_bytes()[:-9])
    before = snapshot("runs")

    config, *changes = tiny_flags(MORE_STEPS, *overrides)
    flags = flags if "--config_file" in "".join(flags) else [config, *flags]
    deeplab("train", *flags, *changes).refused(*phrases)

    assert snapshot("runs") == before
    assert [path.name for path in Path("runs").iterdir()] == ["tiny"]


def test_a_bad_label_met_during_training_is_named(deeplab):
    write_records("good", [np.full((8, 8), 24_000 if n == 1 else 0) for n in range(6)])
    deeplab("train", *tiny_flags(*RECORDS), "--mode=train").refused("good, record 2", "class 24")


def test_a_backbone_alone_is_not_evaluated(deeplab):
    checkpoint_of({"encoder": tiny_model().network.encoder}).write("backbone/ckpt-1")
    flags = tiny_flags("model_options.initial_checkpoint=backbone")
    deeplab("train", *flags, "--mode=eval").refused("would stay random", "missing from the file")


def test_a_batch_that_does_not_divide_gets_suggestions():
    with pytest.raises(ConfigError, match=r"among 4 devices\. Use 8 or 12"):
        check_batch_size(10, replicas=4, accumulation_steps=1)
    with pytest.raises(ConfigError, match=r"2 devices times 3 accumulation_steps\. Use 6\."):
        check_batch_size(4, replicas=2, accumulation_steps=3)


@pytest.mark.parametrize(
    ("owner", "name", "phrase"),
    [
        (Predictor, "run", "eval_dataset_options.crop_size"),
        (Trainer, "train", "accumulation_steps"),
    ],
)
def test_running_out_of_memory_shows_before_anything_is_written(deeplab, owner, name, phrase):
    fault = tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")
    with mock.patch.object(owner, name, side_effect=fault):
        result = deeplab("train", *tiny_flags(method="toy"))
    result.refused("ran out of memory", phrase)
    assert not Path("runs").exists()


def test_a_tpu_that_cannot_be_reached_is_named(monkeypatch):
    resolver = mock.Mock(side_effect=ValueError("No such TPU."))
    monkeypatch.setattr(tf.distribute.cluster_resolver, "TPUClusterResolver", resolver)
    with pytest.raises(ConfigError, match=r"--master=mine: no TPU could be reached\. No such TPU"):
        choose_devices(master="mine")
