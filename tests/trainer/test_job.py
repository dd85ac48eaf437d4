"""The runner as its users drive it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from deeplab.datasets.scenes import SceneSource
from deeplab.methods.catalog import METHODS
from deeplab.models.config import load_config
from deeplab.weights.checkpoint import checkpoint_of
from tests.support.cli import VIDEO_METHODS, journal, reading, snapshot, tensors, tiny_flags
from tests.support.datasets import CATEGORIES, write_panoptic, write_records
from tests.support.models import changed_keys, config_of, tiny_model, values_of
from tests.support.reference import shared
from trainer.jobs import restore

STEPS = "trainer_options.solver_options.training_number_of_steps"


def checkpoints(folder="runs/tiny"):
    return sorted(path.stem for path in Path(folder).glob("*.index"))


def plain_miou(truths, predictions):
    truth, predicted = (
        np.concatenate([np.ravel(m) for m in maps]) for maps in (truths, predictions)
    )
    masks = [(truth == n, predicted == n) for n in np.union1d(truth, predicted)]
    return np.mean([(a & b).sum() / (a | b).sum() for a, b in masks])


@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_resumes_exactly_and_evaluates(deeplab, method):
    flags = tiny_flags("evaluator_options.save_raw_predictions=true", method=method)
    deeplab("train", *flags).succeeded()
    unbroken, scores = tensors("runs/tiny/ckpt-4"), journal("eval")
    losses = [entry["train_total_loss"] for entry in journal("train")]
    for path in Path("runs/tiny").glob("ckpt-4.*"):
        path.unlink()

    assert "Restored step 2" in deeplab("train", *flags, "--mode=train").succeeded().out
    deeplab("train", *flags, "--mode=eval").succeeded()

    np.testing.assert_equal(tensors("runs/tiny/ckpt-4"), unbroken)
    assert [entry["train_total_loss"] for entry in journal("train")] == pytest.approx(losses)
    assert journal("eval") == scores
    frames = 2 if method in VIDEO_METHODS else 0
    truths = [
        1 + example.label // 1000
        for example in SceneSource(count=3, size=40, seed=1, frames=frames)
    ]
    files = sorted(Path("runs/tiny/vis/raw_semantic").rglob("*.png"))
    assert scores[0]["miou"] == pytest.approx(plain_miou(truths, map(Image.open, files)))
    assert (scores[0]["pq"] is None) == method.startswith(("deeplab_v3", "toy"))


def test_a_run_folder_holds_what_the_contract_says(deeplab):
    flags = tiny_flags(
        f"{STEPS}=7",
        "trainer_options.num_checkpoints_to_keep=2",
        "trainer_options.save_histograms=true",
        "evaluator_options={eval_interval: 3 save_predictions: true num_vis_samples: 2}",
        "eval_dataset_options.batch_size=2",
    )
    printed = deeplab("train", *flags).succeeded().out

    assert printed.startswith("Device: CPU")
    assert "Step 1/7  loss" in printed
    assert checkpoints() == ["ckpt-6", "ckpt-7"]
    assert [entry["step"] for entry in journal("train")] == [2, 4, 6, 7]
    assert [(entry["step"], entry["images"]) for entry in journal("eval")] == [
        (3, 3),
        (6, 3),
        (7, 3),
    ]
    last = journal("train")[-1]
    terms = [last[f"train_{name}_loss"] for name in ("semantic", "center", "regression")]
    assert last["train_total_loss"] == pytest.approx(sum(terms))
    assert last["images_per_second"] > 0
    assert {"pq", "pq_things", "pq_stuff", "miou", "ap"} <= journal("eval")[0].keys()
    best = max(journal("eval"), key=lambda entry: entry["pq"])
    assert checkpoints("runs/tiny/best") == [f"ckpt-{best['step']}"]
    assert {"encoder/_stem/_conv/kernel", "semantic_last_layer/bias"} <= tensors(
        "runs/tiny/ckpt-7"
    ).keys()
    resolved = load_config("runs/tiny/config.textproto")
    assert resolved.model_options.panoptic_deeplab.semantic_head.output_channels == 5
    assert Image.open("runs/tiny/vis/000001_panoptic_prediction.png").size == (40, 40)
    assert not list(Path("runs/tiny/vis").glob("000002_*"))
    train_tags, eval_tags = (
        set(EventAccumulator(f"runs/tiny/{split}").Reload().Tags()["tensors"])
        for split in ("train", "eval")
    )
    assert {"losses/train_total_loss", "learning_rate", "backbone_learning_rate"} <= train_tags
    assert "encoder/_stem/_conv/kernel" in train_tags
    assert {"pq", "predictions/00"} <= eval_tags


def test_continuous_eval_and_a_copied_run(deeplab):
    deeplab("train", *tiny_flags(method="toy"), "--mode=train").succeeded()
    shutil.copytree("runs", "copy")
    original = snapshot("runs")

    deeplab(
        "train", *tiny_flags(method="toy"), "--mode=continuous_eval", "--model_dir=copy"
    ).succeeded()
    more = tiny_flags(f"{STEPS}=6", "trainer_options.num_checkpoints_to_keep=1", method="toy")
    deeplab("train", *more, "--mode=train", "--model_dir=copy").succeeded()

    assert [entry["step"] for entry in journal("eval", "copy/tiny")] == [4]
    assert checkpoints("copy/tiny") == ["ckpt-6"]
    assert snapshot("runs") == original


@pytest.mark.parametrize(("kind", "layers"), [("semantic", 1), ("instance", 2)])
def test_last_layers_start_fresh_on_request(tmp_path, kind, layers):
    trained = tiny_model("trainer_options.seed=1").network
    checkpoint_of(trained.checkpoint_items).write(tmp_path / "ckpt-1")
    model = tiny_model(
        f"model_options.initial_checkpoint={tmp_path}",
        f"model_options.restore_{kind}_last_layer_from_initial_checkpoint=false",
    )
    restore.initialize(model, config_of(model), print)
    fresh = changed_keys(values_of(trained), values_of(model.network))
    assert len(fresh) == layers
    assert all(key.startswith(kind) and key.endswith("_last_layer/kernel") for key in fresh)


@pytest.mark.parametrize("categories", [CATEGORIES, CATEGORIES[:1], CATEGORIES[1:2]])
def test_own_data_trains_and_predictions_carry_its_ids(deeplab, categories):
    train, val = (
        write_panoptic("data", split, categories=categories) for split in ("train", "val")
    )
    flags = tiny_flags(
        *reading("train", train),
        *reading("eval", val),
        "evaluator_options.save_raw_predictions=true",
    )
    printed = deeplab("train", *flags).succeeded().out

    assert all(category["name"] in printed for category in categories[:2])
    (scores,) = journal("eval")
    assert (scores["pq_things"] is None) == (not any(c["isthing"] for c in categories))
    assert (scores["pq_stuff"] is None) == all(c["isthing"] for c in categories)
    semantic = np.asarray(Image.open("runs/tiny/vis/raw_semantic/2.png"))
    assert semantic.shape == (40, 48)
    assert set(semantic.ravel()) <= {category["id"] for category in categories}


def test_a_split_without_labels_is_predicted_at_each_images_own_size(deeplab):
    labels = [np.zeros(size, int) for size in ((70, 90), (20, 30))]
    write_records("train", labels)
    write_records("test", labels, changes={"image/segmentation/class/encoded": None})
    flags = tiny_flags(
        *reading("train", "train"),
        *reading("eval", "test"),
        "train_dataset_options.dataset=cityscapes_panoptic",
        "eval_dataset_options.decode_groundtruth_label=false",
        "evaluator_options={save_raw_predictions: true add_flipped_images: true}",
        "evaluator_options.eval_scales=[0.5, 1]",
    )
    deeplab("train", *flags).succeeded()
    assert Image.open("runs/tiny/vis/raw_panoptic/photo_0.png").size == (90, 70)
    assert Image.open("runs/tiny/vis/raw_panoptic/photo_1.png").size == (30, 20)
    assert journal("eval")[0]["pq"] is None


@pytest.mark.slow
def test_more_things_than_ids_or_slots_are_told_once_and_counted(deeplab):
    flags = tiny_flags(
        "train_dataset_options.max_thing_id=1",
        "model_options.kmax_deeplab.num_mask_slots=1",
        method="kmax_deeplab",
    )
    printed = deeplab("train", *flags, "--mode=train").succeeded().out
    for field in ("max_thing_id", "num_mask_slots"):
        assert printed.count(f"counts images_over_{field}") == 1
        assert 0 < sum(entry[f"images_over_{field}"] for entry in journal("train")) <= 8
    assert journal("train")[-1]["train_mask_id_cross_entropy_loss"] < 10


def test_non_finite_steps_are_reported_and_a_run_of_them_stops_the_job(deeplab):
    flags = tiny_flags(
        "trainer_options.loss_options.regression_loss.weight=3e38",
        "trainer_options.max_nonfinite_steps=3",
    )
    result = deeplab("train", *flags).refused("step 3", "regression_loss is inf")
    assert "Step 1 was skipped" in result.out
    (entry,) = journal("train")
    assert (entry["train_total_loss"], entry["skipped_steps"]) == (None, 2)


@pytest.mark.slow
def test_deeplab2s_coco_config_runs_on_real_coco(deeplab, monkeypatch):
    data = shared("data/coco-panoptic-mini/annotations")
    monkeypatch.setenv("EXPERIMENT_NAME", "coco")
    monkeypatch.setenv("INIT_CHECKPOINT", "")
    monkeypatch.setenv("TRAIN_SET", str(data / "panoptic_train2017.json"))
    monkeypatch.setenv("VAL_SET", str(data / "panoptic_val2017.json"))
    sizes = ("crop_size=[65, 65]", "min_resize_value=65", "max_resize_value=65", "batch_size=2")
    overrides = [f"{split}_dataset_options.{size}" for split in ("train", "eval") for size in sizes]
    overrides += [f"{STEPS}=2", "evaluator_options.eval_steps=3"]
    config = shared("reference/configs/coco/panoptic_deeplab/resnet50_os32.textproto")

    deeplab(
        "train", "--config_file", config, *(f"--override={item}" for item in overrides)
    ).succeeded()

    (entry,), (scores,) = (journal(split, "runs/coco") for split in ("train", "eval"))
    terms = [entry[f"train_{name}_loss"] for name in ("semantic", "center", "regression")]
    assert entry["train_total_loss"] == pytest.approx(sum(terms))
    assert terms[0] > np.log(134)  # On its hardest pixels, it does worse than a uniform guess.
    assert json.loads(Path("runs/coco/best/metrics.json").read_text()) == scores
    assert (scores["images"], scores["pq"]) == (6, pytest.approx(0, abs=0.01))
    assert tensors("runs/coco/ckpt-2")["semantic_last_layer/bias"].shape == (134,)
    shutil.rmtree("runs")
