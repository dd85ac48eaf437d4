import dataclasses
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeplab.backbones import dino
from deeplab.backbones.pretrained import Pretrained
from deeplab.datasets.survey import Survey
from deeplab.errors import ConfigError
from deeplab.methods import starter
from deeplab.models.config import load_config
from tests.support.cli import VIDEO_METHODS, journal
from tests.support.datasets import CATEGORIES, write_panoptic
from tests.support.reference import hub_file, make_info, slow_but
from tests.support.video import write_video_set
from trainer.jobs.experiment import Experiment


@pytest.mark.parametrize(
    "recipe", slow_but("panoptic_deeplab", ["panoptic_deeplab", "kmax_deeplab"])
)
def test_the_config_trains_as_it_stands_and_its_run_needs_no_hub(deeplab, recipe, monkeypatch):
    hub_file("timm/resnet18.a1_in1k")
    write_panoptic('my "data" [1]', count=4)
    deeplab(
        "init", '--train=my "data" [1]', "--output=mine.textproto", "--recipe", recipe
    ).succeeded()
    flags = [
        "--config_file=mine.textproto",
        "--override=trainer_options.solver_options.training_number_of_steps=1",
        "--override=train_dataset_options.batch_size=2",
    ]

    assert "100 of 100 variables loaded" in deeplab("train", *flags).succeeded().out
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    deeplab("train", *flags, "--mode=eval").succeeded()

    trained, restored = journal("eval", "runs/mine")
    assert trained == restored
    assert trained["images"] == 1


@pytest.mark.parametrize("layout", ["kitti", "semkitti"])
@pytest.mark.parametrize("recipe", VIDEO_METHODS)
def test_a_video_plan_holds_a_sequence_out_and_fits_the_depth(deeplab, recipe, layout):
    write_video_set("data", layout, lengths=(3, 3, 3))
    deeplab("init", "--train=data", "--output=a.textproto", "--recipe", recipe).succeeded()

    experiment = Experiment(load_config("a.textproto"), "train_and_eval", "runs")

    assert [len(source) for source in experiment.sources.values()] == [6, 3]
    farthest = experiment.config.model_options.vip_deeplab.depth_head.max_value_after_activation
    assert farthest == (1.5 * 22 if (recipe, layout) == ("vip_deeplab", "semkitti") else 0)


@pytest.mark.parametrize("recipe", ["", "panoptic_deeplab", "max_deeplab", "kmax_deeplab"])
@pytest.mark.parametrize("gpus", [0, 2])
@pytest.mark.parametrize("categories", [CATEGORIES, CATEGORIES[:1], CATEGORIES[1:]])
def test_every_kind_of_plan_is_a_sound_config(deeplab, monkeypatch, recipe, gpus, categories):
    monkeypatch.setattr("tensorflow.config.list_physical_devices", lambda kind: [kind] * gpus)
    for split in ("train", "val"):
        write_panoptic("data", split, categories=categories)
    deeplab(
        "init", "--train=data", "--val=data", "--output=a.textproto", "--recipe", recipe
    ).succeeded()

    experiment = Experiment(load_config("a.textproto"), "train_and_eval", "runs")

    assert experiment.notes == []
    assert {c.name for c in experiment.info.categories} == {c["name"] for c in categories}
    assert experiment.config.eval_dataset_options.file_pattern[0].endswith("panoptic_val.json")


def test_an_existing_file_is_not_overwritten(deeplab):
    Path("a.textproto").write_text("mine")
    deeplab("init", "--train", write_panoptic("data"), "--output=a.textproto").refused("exists")
    assert Path("a.textproto").read_text() == "mine"


@given(st.integers(1, 10**5), st.integers(8, 6000), st.integers(8, 6000), st.floats(1e-3, 1))
def test_plans_stay_within_their_budget(images, height, width, side):
    survey = Survey(images, np.array([[height, width]]), np.array([side]), np.array([side]), 1)
    fitted = starter.Plan.fit(survey, starter.CPU)
    assert all(length % 32 == 1 for length in (fitted.image_side, *fitted.crop, *fitted.eval_crop))
    assert fitted.steps * starter.CPU.batch_size * np.prod(fitted.crop) <= 1.1 * starter.CPU.pixels
    resized = np.array([height, width]) * fitted.image_side // max(height, width)
    assert (resized <= fitted.eval_crop).all()


@pytest.mark.slow
def test_the_default_is_timed_trains_on_a_frozen_transformer_and_exports(deeplab):
    hub_file("facebook/dinov2-small")
    write_panoptic("data", count=4)
    deeplab("init", "--train=data", "--output=mine.textproto", "--minutes=600").succeeded()
    assert (
        load_config("mine.textproto").trainer_options.solver_options.training_number_of_steps > 1000
    )
    steps = "--override=trainer_options.solver_options.training_number_of_steps=2"

    out = deeplab("train", "--config_file=mine.textproto", steps).succeeded().out

    assert "222 of 237 variables loaded" in out
    assert "missing" not in out
    assert "steps run the backbone" in out
    deeplab("export", "--run=runs/mine", "--format=onnx", "--output=a.onnx").succeeded()


def test_another_backbone_is_named_or_told_from_its_weights(deeplab):
    write_panoptic("data")
    shutil.copy(hub_file("timm/resnet18.a1_in1k"), "mine.safetensors")
    for name, choice in enumerate(["resnet18", "mine.safetensors"]):
        deeplab("init", "--train=data", f"--output={name}", "--backbone", choice).succeeded()
        config = Experiment(load_config(str(name)), "train_and_eval", "runs").config
        assert config.model_options.backbone.name == "resnet18"
        assert config.trainer_options.solver_options.backbone_learning_rate_multiplier > 0
    assert config.model_options.backbone.pretrained_weights == str(Path(choice).absolute())


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--backbone=dinov2_smal"], "dinov2_small"),
        (["--backbone=convnext_tiny"], "hf://owner/model"),
        (["--backbone=resnet18", "--recipe=max_deeplab"], "has its own"),
        (["--start_from=nowhere"], "There are no weights at"),
        (["--start_from=resnet50_imagenet1k"], "has no model like"),
        (["--minutes=0"], "not a length of time"),
        (["--minutes=nan"], "not a length of time"),
    ],
)
def test_a_choice_that_cannot_be_followed_is_refused(deeplab, flags, phrase):
    deeplab("init", "--train", write_panoptic("data"), "--output=a", *flags).refused(phrase)
    assert not Path("a").exists()


def frozen_plan(images):
    survey = Survey(images, np.array([[480, 640]]), np.array([0.05]), np.array([0.5]), 9)
    return starter.Plan.fit(survey, starter.budget_for(Pretrained.find("dinov2_small"), gpus=0))


@given(st.floats(3, 3000), st.integers(1, 10**4), st.booleans())
def test_a_timed_plan_fills_its_minutes(minutes, images, overlaps):
    pace = starter.Pace(start=30, batch=1.6, step=0.15, photo=0.3, overlaps=overlaps)
    plan = frozen_plan(400).lasting(minutes, pace, images)

    making, learning = plan.steps * 1.6 / plan.echoes, plan.steps * 0.15
    training = max(making, learning) if overlaps else making + learning
    scoring = plan.evaluations * (plan.scored_images or images) * 0.3
    assert 30 + training + scoring == pytest.approx(60 * minutes, abs=13)
    assert training > 3 * scoring
    with pytest.raises(ConfigError, match="Give 1 or more"):
        plan.lasting(0.6, pace, images)


@given(st.integers(1, 10**5))
def test_a_round_of_echoes_fits_the_cache_and_the_run_ends_with_one(images):
    plan = frozen_plan(images)
    pixel_bytes = 3 + 4 + len(dino.TAPS) * 384 * 2 / 16**2  # A photo, a label and float16 tokens.
    assert plan.echo_steps * plan.batch_size * np.prod(plan.crop) * pixel_bytes <= 2**31
    assert -plan.steps % (plan.echo_steps * plan.echoes) < 0.05 * plan.steps
    assert all(side % 32 == 0 for side in (*plan.crop, *plan.eval_crop))


def test_the_survey_counts_the_things_that_touch_one_of_their_class():
    label = np.array([[1001, 1002, 0, 1003], [0, 0, 0, 2001], [1000, 1004, 0, 0]], np.int32)
    source = mock.MagicMock(info=make_info(3, things=[1, 2]))
    source.__len__.return_value, source[0].label = 1, label
    assert Survey.of(source).touching_share == 2 / 5


@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        (
            "resnet50beta_os16_panoptic_deeplab_coco_train",
            "coco/panoptic_deeplab/resnet50_beta_os16",
        ),
        ("resnet50_os32_panoptic_deeplab_coco_train_2", "coco/panoptic_deeplab/resnet50_os32"),
        ("kmax_maxs_gelu_coco_train", "coco/kmax_deeplab/axial_resnet50"),
        ("kmax_resnet50_res641_ade20k_train", "ade20k/kmax_deeplab/resnet50_641"),
    ],
)
def test_a_published_model_is_started_from_with_its_own_network(deeplab, name, recipe):
    deeplab(
        "init", "--train", write_panoptic("data"), "--output=a", "--start_from", name
    ).succeeded()
    model = Experiment(load_config("a"), "train_and_eval", "runs").config.model_options
    published = load_config(f"configs/{recipe}.textproto").model_options
    assert model.initial_checkpoint == name
    assert (model.backbone.name, model.decoder) == (published.backbone.name, published.decoder)
    assert model.WhichOneof("meta_architecture") == published.WhichOneof("meta_architecture")


def test_objects_that_whole_photos_would_lose_are_learnt_and_scored_in_tiles():
    survey = Survey(50, np.array([[3000, 4000]]), np.array([30 / 4000]), np.array([0.9]), 300)
    budget = dataclasses.replace(starter.FROZEN_ON_CPU, may_tile=True)
    plan = starter.Plan.fit(survey, budget)
    assert plan.uses_tiles
    assert plan.object_side == pytest.approx(budget.object_side, rel=0.01)
    assert plan.eval_crop == plan.crop
