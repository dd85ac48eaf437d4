import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeplab.config.load import parse_config, quote
from deeplab.errors import ConfigError
from deeplab.models.config import load_config, set_basics
from tests.support.cli import tiny_config, tiny_text


@pytest.mark.parametrize(
    ("override", "path", "expected"),
    [
        ("experiment_name=my run: 2", "experiment_name", "my run: 2"),
        ('experiment_name="quoted"', "experiment_name", "quoted"),
        (r"experiment_name=C:\new\données", "experiment_name", r"C:\new\données"),
        ("experiment_name=a=b", "experiment_name", "a=b"),
        ("train_dataset_options.crop_size=[65, 97]", "train_dataset_options.crop_size", [65, 97]),
        ("train_dataset_options.crop_size=", "train_dataset_options.crop_size", []),
        ("eval_dataset_options.file_pattern=a-*", "eval_dataset_options.file_pattern", ["a-*"]),
        (
            'eval_dataset_options.file_pattern=[a b, "c,d", e]',
            "eval_dataset_options.file_pattern",
            ["a b", "c,d", "e"],
        ),
        ("evaluator_options.save_predictions=true", "evaluator_options.save_predictions", True),
        ("model_options.backbone={name: 'x'}", "model_options.backbone.stem_width_multiplier", 1),
    ],
)
def test_overrides(override, path, expected):
    value = tiny_config(override)
    for name in path.split("."):
        value = getattr(value, name)
    assert value == expected


def test_an_override_reaches_into_a_list():
    config = tiny_config("model_options.panoptic_deeplab.low_level[0].channels_project=9")
    assert config.model_options.panoptic_deeplab.low_level[0].channels_project == 9


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("trainer_options.solver_option.x=1", "Did you mean 'solver_options'"),
        ("trainer_options.sed=1", "Did you mean 'seed'"),
        ("trainer_options.seed=1.5", "integer"),
        ("trainer_options.seed", "path.to.field=VALUE"),
        ("trainer_options.seed.x=1", "no fields of its own"),
        ("model_options.panoptic_deeplab.low_level.feature_key=a", r"low_level\[0\]"),
    ],
)
def test_bad_overrides(override, message):
    with pytest.raises(ConfigError, match=f"--override .*{message}"):
        tiny_config(override)


@given(st.text(st.characters(codec="utf-8")))
def test_any_text_survives_quoting(text):
    assert parse_config(f"experiment_name: {quote(text)}").experiment_name == text


def test_placeholders_are_filled_as_text(tmp_path, monkeypatch):
    monkeypatch.setenv("RUN", 'a" b\\')
    monkeypatch.delenv("UNSET", raising=False)
    (path := tmp_path / "a.textproto").write_text('experiment_name: "${RUN}/${UNSET}"')
    assert load_config(str(path)).experiment_name == 'a" b\\/${UNSET}'


def test_a_file_from_notepad_reads_the_same(tmp_path):
    (path := tmp_path / "a.textproto").write_bytes(
        codecs.BOM_UTF8 + tiny_text().replace("\n", "\r\n").encode()
    )
    assert load_config(str(path)) == tiny_config()
    path.write_bytes(f"# A comment\n{tiny_text()}".replace("\n", "\r").encode())
    assert load_config(str(path)) == tiny_config()


def test_recipes_are_found_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config("configs/generated/panoptic_deeplab.textproto").experiment_name


@pytest.mark.parametrize(("steps", "warmup", "echo_steps"), [(250, 25, 25), (4000, 100, 100)])
def test_fewer_steps_shorten_the_warm_up_and_the_echoes(steps, warmup, echo_steps):
    config = tiny_config(
        "trainer_options.solver_options={training_number_of_steps: 1000 warmup_steps: 100}",
        "train_dataset_options.echo={steps: 100 times: 10}",
    )
    set_basics(config, steps=steps, batch_size=None, name="other")
    solver, split = config.trainer_options.solver_options, config.train_dataset_options
    assert (solver.training_number_of_steps, solver.warmup_steps) == (steps, warmup)
    assert (split.echo.steps, split.batch_size, config.experiment_name) == (echo_steps, 2, "other")
