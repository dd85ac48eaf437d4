"""Real jobs whose data, classes or surroundings change."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from deeplab import Predictor
from deeplab.errors import WeightsError, redact
from deeplab.runs.folder import RunFolder
from deeplab.runs.journal import Journal
from tests.support.cli import journal, reading, snapshot, tensors, tiny_config, tiny_flags
from tests.support.datasets import write_panoptic
from tests.support.photos import SIZE, add_photo, divided, numbered_photo, save, write_photos
from tests.support.reference import ROOT, slow_but
from trainer.jobs import saver
from trainer.jobs.run import run_job
from trainer.reporting import terminal

STEPS = "trainer_options.solver_options.training_number_of_steps"
RARE_SAVES = "trainer_options.save_checkpoints_steps=1000"
SMALL = {"method": "toy"}
OLD_RUN = ROOT / "tests/runs/holdout_1"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_photos("train", range(6))
        write_photos("val", [10, 11])
        run_job(tiny_config(*divided(), **SMALL))
    return folder


@pytest.fixture
def project(finished, deeplab):
    shutil.copytree(finished, ".", dirs_exist_ok=True)


def best():
    return json.loads(Path("runs/tiny/best/metrics.json").read_text())


def saved_steps():
    return sorted(int(path.stem[5:]) for path in Path("runs/tiny").glob("ckpt-*.index"))


@pytest.mark.usefixtures("project")
def test_the_old_best_is_scored_again_on_changed_validation_data(deeplab):
    Path("runs/tiny/best/metrics.json").write_text(json.dumps({**best(), "miou": 1.0}))
    add_photo("val", 11, mask=np.ones(SIZE, np.uint8))  # Only a label changes.

    again = deeplab("train", *tiny_flags(*divided(), **SMALL)).succeeded()
    old_model = best()
    add_photo("val", 10, mask=np.ones(SIZE, np.uint8))
    deeplab("train", *tiny_flags(*divided(), **SMALL), "--mode=eval").succeeded()
    more = deeplab("train", *tiny_flags(*divided(), f"{STEPS}=6", **SMALL)).succeeded()

    first, second, old, new = journal("eval")
    assert "Training is complete" in again.out
    assert first["validation"] != second["validation"] != old["validation"] == new["validation"]
    assert old_model == second
    assert f"of step 4, scored anew: mIoU {100 * old['miou']:.1f}" in more.out
    assert best() == max(old, new, key=lambda entry: entry["miou"])
    assert "changed at step 4, 4." in Path("runs/tiny/report.html").read_text()


@pytest.mark.usefixtures("project")
def test_scoring_the_old_best_changes_no_weight_and_a_finished_run_rests(deeplab):
    shutil.copytree("runs", "unscored")
    flags = tiny_flags(*divided(), f"{STEPS}=8", "evaluator_options.eval_interval=6", **SMALL)
    add_photo("val", 12)
    add_photo("train", 7)
    deeplab("train", *flags).succeeded()
    deeplab("train", *flags, "--mode=train", "--model_dir=unscored").succeeded()
    before = snapshot("runs")
    deeplab("train", *flags).succeeded()

    np.testing.assert_equal(tensors("runs/tiny/ckpt-8"), tensors("unscored/tiny/ckpt-8"))
    assert snapshot("runs") == before
    assert RunFolder("unscored/tiny").checkpoint_to_use() == "unscored/tiny/ckpt-8"


@pytest.mark.usefixtures("project")
def test_scoring_other_data_changes_no_file_of_the_run(deeplab):
    write_photos("test", [0, 20, 21])
    before = snapshot("runs")
    flags = tiny_flags(*divided(val="test"), "evaluator_options.save_predictions=true", **SMALL)

    printed = deeplab("train", *flags, "--mode=eval").succeeded().out

    (home,) = Path("runs/tiny/other_data").iterdir()
    assert {path: v for path, v in snapshot("runs").items() if home not in path.parents} == before
    assert f"{home}/report.html" in printed
    assert journal("eval", home)[0]["images"] == 2


@pytest.mark.parametrize("method", slow_but("deeplab_v3", ["deeplab_v3", "kmax_deeplab"]))
def test_classes_follow_the_checkpoints_names(deeplab, method):
    def table(*rows):
        rows = (f'{{id: {ord(name)} name: "{name}" is_thing: {name.isupper()}}}' for name in rows)
        return [f"train_dataset_options.categories=[{', '.join(rows)}]"]

    def logits(*names):
        predictor = Predictor.from_config("tiny.textproto", "runs/tiny", [*data, *table(*names)])
        outputs = predictor.model.forward(tf.constant([numbered_photo(0)], tf.float32))
        return outputs.masks.class_logits if "max" in method else outputs.semantic_logits

    rows = [{"id": ord(name), "name": name, "isthing": name.isupper()} for name in "aBc"]
    data = reading("train", write_panoptic("data", categories=[{**rows[0], "id": 200}, *rows[1:]]))
    data += ["eval_dataset_options="]
    flags = tiny_flags(*data, *table(*"aBc"), f"{STEPS}=1", method=method)
    deeplab("train", *flags, "--mode=train").succeeded()

    order = [0, 2, 1, 3] if "max" in method else [2, 0, 1]  # Masks have the things first.
    np.testing.assert_allclose(logits(*"caB"), np.take(logits(*"aBc"), order, -1), atol=1e-6)
    with pytest.raises(WeightsError, match="knows the classes a, B, c, but the config has a, B, d"):
        logits(*"aBd")


def after_step(monkeypatch, step, happening):
    between_steps = saver.Saver.between_steps

    def interrupted(self):
        if self._step == step:
            happening()
        between_steps(self)

    monkeypatch.setattr(saver.Saver, "between_steps", interrupted)


@pytest.mark.parametrize("mishap", ["SIGHUP", "SIGUSR1", "SIGPIPE", "damaged photo", "bug"])
def test_finished_steps_are_saved_however_the_job_ends(deeplab, monkeypatch, mishap):
    def happen():
        if mishap == "SIGPIPE":
            os.close(reader)
            monkeypatch.setattr(terminal, "_SECONDS_BETWEEN_LINES", 0)
        elif mishap == "damaged photo":
            Path("train/images/2.png").write_bytes(b"cut")
        elif mishap == "bug":
            raise ZeroDivisionError
        else:
            signal.raise_signal(signal.Signals[mishap])

    write_photos("train", range(6))
    flags = [*tiny_flags(*divided(), f"{STEPS}=900", RARE_SAVES, **SMALL), "--mode=train"]
    after_step(monkeypatch, 3, happen)
    reader, writer = os.pipe()
    handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # As in a terminal.
    with open(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        if mishap == "bug":
            with pytest.raises(ZeroDivisionError):
                deeplab("train", *flags)
        elif mishap == "damaged photo":
            deeplab("train", *flags).refused("train/images/2.png")
        else:
            assert deeplab("train", *flags).status == 128 + signal.Signals[mishap]
    signal.signal(signal.SIGHUP, handler)
    (step,) = saved_steps()
    assert step == 3 or (mishap in ("SIGPIPE", "damaged photo") and step > 3)  # These show late.


def test_the_clock_saves_too_and_displaces_no_other_checkpoint(deeplab, monkeypatch):
    seen, between_steps = [], saver.Saver.between_steps

    def slowly(self):
        self._saved_at -= 300
        between_steps(self)
        seen.append(saved_steps())

    monkeypatch.setattr(saver.Saver, "between_steps", slowly)
    keep = ["trainer_options.save_checkpoints_steps=5", "trainer_options.num_checkpoints_to_keep=1"]
    deeplab("train", *tiny_flags(f"{STEPS}=9", *keep, **SMALL), "--mode=train").succeeded()
    assert seen == [[], [1], [1], [3], [3], [5], [5, 6], [5, 6], [5, 8]]
    assert saved_steps() == [9]


@pytest.mark.usefixtures("project")
def test_no_credential_is_written_down_or_shown(deeplab, server, monkeypatch):
    shutil.make_archive("opensesame/weights", "gztar", "runs/tiny/best")
    monkeypatch.setenv("TOKEN", "opensesame")
    monkeypatch.setenv("DEEPLAB_CACHE", "second/cache")
    host = server.url.replace("//", "//me:opensesame@")
    url = f"{host}/${{TOKEN}}/weights.tar.gz?a=${{TOKEN}}&b=opensesame"
    flags = tiny_flags(*divided(), f"model_options.backbone.pretrained_weights={url}", **SMALL)
    server.fault = "404"

    said = [deeplab("train", *flags, "--model_dir=second").refused("404")]
    said += [deeplab("train", *flags, "--model_dir=second").succeeded()]
    said += [deeplab("train", *flags, f"--override=typo={url}").refused("typo")]

    assert server.requests[-1] == "/opensesame/weights.tar.gz?a=opensesame&b=opensesame"
    assert "opensesame" not in str(said)
    assert "opensesame" not in str(snapshot("second"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://a/b?k=x&s=${S}#sha256=0f", "https://a/b?k=${SECRET}&s=${S}#sha256=0f"),
        ('"https://a/b?xyz": gone.', '"https://a/b?${SECRET}": gone.'),
        ("s3://key:word@bucket/a", "s3://${SECRET}@bucket/a"),
        ("gs://a/b-?.json hf://a/b@main", "gs://a/b-?.json hf://a/b@main"),
    ],
)
def test_only_what_may_be_a_credential_is_taken_out(text, expected):
    assert redact(text) == expected


def test_predict_takes_every_photo_and_names_the_rest(deeplab):
    pixels = numbered_photo(0)
    for name in ("a.jpg", "b.JFIF", "2026/12/31/camera/1/c.jpg", "download", ".hidden.jpg"):
        save(f"photos/{name}", pixels, format="JPEG")
    save("photos/d.gif", pixels)
    Path("photos/notes.txt").write_text("mine")
    Path("photos/2026/loop").symlink_to("..")

    printed = deeplab("predict", "--run", OLD_RUN / "tiny", "--input=photos", "--output=out").out

    assert len(json.loads(Path("out/panoptic.json").read_text())["images"]) == 5
    assert "not photos: 2 (photos/.hidden.jpg, photos/notes.txt)" in printed
    assert not Path("out/.unfinished").exists()


def test_no_command_overwrites_a_file_that_it_did_not_write(deeplab):
    write_photos("set", range(3))
    flags = tiny_flags(*divided("set/masks", "set/masks"), **SMALL)
    for name in ("set/panoptic/0.png", "tiny_samples.png", "a.tflite.classes.json"):
        save(name, numbered_photo(9), format="PNG")
    Path("runs/tiny").mkdir(parents=True)
    shutil.copy("tiny.textproto", "runs/tiny/config.textproto")
    before, model = snapshot("."), ["--run", OLD_RUN / "tiny"]

    deeplab("predict", *model, "--input=set/images", "--output=set").refused("set/panoptic exists")
    deeplab("export", *model, "--format=tflite", "--output=a.tflite").refused("classes.json exists")
    deeplab("train", *flags).refused("config.textproto is not a run's")
    deeplab("check", *flags, "--sheet=set/images/0.png").refused("is no sheet")
    for _ in range(2):
        deeplab("check", *flags).succeeded()

    after = snapshot(".")
    assert after.pop(Path("tiny_samples_2.png"))
    assert after == before


@pytest.mark.parametrize(
    ("words", "flag"),
    [
        ("train --config_file=a --config_file=b", "--config_file is given twice"),
        ("init --train=a --output=a --images=b --images=c", "--images is given twice"),
        ("train --config_file=a --mode=eval --profile_steps=2", "--profile_steps has no effect"),
        ("download cityscapes --mirror=a", "--mirror has no effect"),
    ],
)
def test_a_flag_that_would_be_passed_over_is_refused(deeplab, words, flag):
    deeplab(*words.split()).refused(flag)


def test_a_run_of_format_1_predicts_as_it_did_and_becomes_format_2(deeplab):
    shutil.copytree(OLD_RUN / "set", "set")
    shutil.copytree(OLD_RUN / "tiny", "runs/tiny")
    predictor, lines = Predictor.from_run("runs/tiny"), Journal("runs/tiny").entries()
    predicted = sorted(Path("runs/tiny/vis/raw_semantic").iterdir())
    for path in predicted:
        semantic = predictor(f"set/images/{path.name}").maps.semantic
        np.testing.assert_array_equal(semantic, Image.open(path))
    shutil.rmtree("runs/tiny/vis")

    flags = ["--config_file=runs/tiny/config.textproto", f"--override={STEPS}=61"]
    printed = deeplab("train", *flags).succeeded().out

    assert f"of step 60, scored anew: mIoU {100 * lines[-1].figures['miou']:.1f}" in printed
    assert sorted(Path("runs/tiny/vis/raw_semantic").iterdir()) == predicted
    assert Journal("runs/tiny").entries()[: len(lines)] == lines
    assert RunFolder("runs/tiny").format() == 2
