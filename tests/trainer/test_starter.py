from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeplab.datasets.survey import Survey
from deeplab.methods import starter
from deeplab.models.config import load_config
from tests.support.cli import VIDEO_METHODS, journal
from tests.support.datasets import CATEGORIES, write_panoptic
from tests.support.reference import hub_file, slow_but
from tests.support.video import write_video_set
from trainer.jobs.experiment import Experiment
from trainer.starter import write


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


@pytest.mark.parametrize("recipe", ["panoptic_deeplab", "max_deeplab", "kmax_deeplab"])
@pytest.mark.parametrize("budget", [starter.CPU, starter.GPU])
@pytest.mark.parametrize("categories", [CATEGORIES, CATEGORIES[:1], CATEGORIES[1:]])
def test_every_kind_of_plan_is_a_sound_config(deeplab, monkeypatch, recipe, budget, categories):
    monkeypatch.setattr(write, "budget_here", lambda: budget)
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
