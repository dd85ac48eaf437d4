import html.parser
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from deeplab import Predictor
from tests.support.cli import journal, reading, tiny_flags
from tests.support.datasets import CATEGORIES, read_ids, write_panoptic
from tests.support.reference import ROOT
from trainer.cli import main

MARKUP = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with val/, annotations/, and a run that was moved and has lost its training data."""
    folder = tmp_path_factory.mktemp("trained")
    categories = [{**CATEGORIES[0], "name": MARKUP}, *CATEGORIES[1:]]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for split in ("train", "val"):
            write_panoptic(".", split, categories=categories)
        steps = "trainer_options.solver_options.training_number_of_steps=40"
        saves = "trainer_options.save_checkpoints_steps=40"
        flags = tiny_flags(*reading("train", "."), *reading("eval", "."), steps, saves)
        assert main(["train", *flags]) == 0
        shutil.rmtree("train")
        shutil.move("runs/tiny", "moved")
    return folder


def test_predict_and_score_give_the_logged_pq(deeplab, trained):
    said = deeplab(
        "predict", "--run", trained / "moved", "--input", trained / "val", "--output=out"
    )
    assert "best checkpoint" in said.succeeded().out
    truth = trained / "annotations/panoptic_val.json"
    scored = deeplab("score", "--truth", truth, "--predictions=out/panoptic.json", "--json")
    logged = journal("eval", trained / "moved")[-1]["pq"]
    assert json.loads(scored.succeeded().out)["pq"] == pytest.approx(logged, abs=1e-6)
    assert logged > 0


def test_one_bad_photo_stops_no_other_and_namesakes_are_kept_apart(deeplab, trained, server):
    for folder, size in (("a", (30, 50)), ("b", (700, 20))):
        Path(folder).mkdir()
        Image.new("L", size).save(f"{folder}/x.PNG")
    Path("a/broken.jpg").write_text("no")
    inputs = ["--input=a", "--input=b/*", f"--input={server.url}/a/x.PNG"]
    flags = ["--run", trained / "moved", *inputs, "--output=out"]
    deeplab("predict", *flags).refused("1 of 4 photos failed", "a/broken.jpg is not an image")

    rows = json.loads(Path("out/panoptic.json").read_text())["annotations"]
    sizes = [read_ids(f"out/panoptic/{row['file_name']}").shape for row in rows]
    assert sizes == [(50, 30), (20, 700), (50, 30)]
    assert len({row["image_id"] for row in rows}) == len(list(Path("out/overlays").iterdir())) == 3
    deeplab("predict", *flags).refused("exists already")


def test_the_predictor_takes_paths_arrays_and_images(trained):
    predictor, path = Predictor.from_run(trained / "moved"), trained / "val/0.png"
    prediction = predictor(path)
    for photo in (str(path), Image.open(path).convert("RGBA"), np.array(Image.open(path))):
        assert predictor(photo).segments == prediction.segments
    names = {200: MARKUP, 7: "[bold]gnome", 3: "café table"}
    for segment in prediction.segments:
        ys, xs = np.nonzero(prediction.panoptic == segment.id)
        assert (segment.name, segment.area) == (names[segment.category_id], len(xs))
        assert segment.box == (xs.min(), ys.min(), np.ptp(xs) + 1, np.ptp(ys) + 1)
        assert 0 < segment.score <= 1
    assert prediction.segments
    assert prediction.draw().size == (48, 40)
    with pytest.raises(ValueError, match=r"float64 \[4, 4, 3\]\. Give uint8"):
        predictor(np.zeros((4, 4, 3)))


def test_models_that_are_not_whole_are_refused(deeplab, trained):
    output = ["--format=saved_model", "--output=out"]
    other = [
        *tiny_flags("model_options.decoder.aspp_channels=4"),
        "--checkpoint",
        trained / "moved",
    ]
    deeplab("export", *other, *output).refused("aspp")
    deeplab("export", "--run", trained, *output).refused("not a run's folder", trained / "moved")
    deeplab("export", *tiny_flags(), *output).refused("--checkpoint")
    assert not Path("out").exists()


def test_the_report_is_self_contained_and_names_stay_text(trained):
    tags, texts, sources = [], [], []

    class Page(html.parser.HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append(tag)
            sources.extend(value for name, value in attributes if name in ("src", "href"))

        handle_data = texts.append

    Page().feed((trained / "moved/report.html").read_text("utf-8"))
    assert "script" not in tags
    assert {MARKUP, "0.png", f"{100 * journal('eval', trained / 'moved')[-1]['pq']:.1f}"} <= {
        *texts
    }
    assert len(sources) == 2 + 3 * 3  # Two charts, and three panels for each image.
    assert all(source.startswith("data:image/") for source in sources)


def test_importing_and_asking_for_help_load_no_tensorflow():
    script = """import sys, deeplab
from trainer.cli import COMMANDS, main
for name in COMMANDS:
    main([name, "--help"])
assert not {"tensorflow", "numpy"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT, capture_output=True)
