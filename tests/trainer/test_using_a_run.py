import csv
import html.parser
import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from pycocotools.coco import COCO

import deeplab as library
from deeplab import Predictor
from tests.support.cli import journal, reading, snapshot, tiny_flags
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


def table(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def test_tables_and_pre_labels_hold_what_was_predicted(deeplab, trained):
    shutil.copytree(trained / "val", "photos")
    Path("photos/0.png").rename("photos/=cmd().png")
    formats = [f"--format={name}" for name in ("coco_instances", "yolo", "labelme")]
    flags = ["--run", trained / "moved", "--input=photos", *formats]
    deeplab("predict", *flags, "--output=out").succeeded()

    content = json.loads(Path("out/panoptic.json").read_text())
    segments, counts = table("out/segments.csv"), table("out/counts.csv")
    rows = [s for image in content["annotations"] for s in image["segments_info"]]
    assert [int(row["area"]) for row in segments] == [row["area"] for row in rows]
    assert "'=cmd().png" in [row["image"] for row in counts]
    for row in counts:
        own = [
            s["class"] for s in segments if s["image"] == row["image"] and s["is_thing"] == "true"
        ]
        assert Counter(own) == +Counter({k: int(v) for k, v in row.items() if k != "image"})

    coco = COCO("out/coco_instances/annotations/instances_default.json")
    doubts = table("out/uncertainty.csv")
    assert [i["file_name"] for i in coco.imgs.values()] == [r["image"].lstrip("'") for r in doubts]
    assert float(doubts[0]["uncertainty"]) > float(doubts[-1]["uncertainty"])
    assert len(coco.anns) == len(rows)
    for row in coco.anns.values():
        ids, drawn = (
            read_ids(f"out/panoptic/{coco.imgs[row['image_id']]['file_name']}"),
            coco.annToMask(row) > 0,
        )
        predicted = ids == np.bincount(ids[drawn]).argmax()
        assert (predicted & drawn).sum() / (predicted | drawn).sum() >= 0.95
    assert Path("out/yolo/labels/train/=cmd().txt").exists()
    assert Path("out/labelme/=cmd().png").read_bytes() == Path("photos/=cmd().png").read_bytes()

    Path("out/.unfinished").touch()  # Pre-labels may have been corrected since.
    deeplab("predict", *flags, "--output=out").refused("out/coco_instances")


def test_min_score_drops_the_segments_below_it(trained):
    photos = str(trained / "val")
    every = [
        s for p in Predictor.from_run(trained / "moved", min_score=1e-4)(photos) for s in p.segments
    ]
    limit = float(np.median([segment.score for segment in every])) - 1e-5
    kept = Predictor.from_run(trained / "moved", min_score=limit)(photos)
    assert [s[1:] for p in kept for s in p.segments] == [s[1:] for s in every if s.score >= limit]
    assert [p.name for p in kept] == sorted(path.name for path in (trained / "val").iterdir())
    with pytest.raises(ValueError, match="from 0 to 1"):
        Predictor.from_run(trained / "moved", min_score=50)


def test_eval_gives_the_logged_scores_and_leaves_the_run_alone(deeplab, trained):
    run, data = trained / "moved", trained / "annotations/panoptic_val.json"
    before, logged = snapshot(run), journal("eval", run)[-1]

    figures = json.loads(deeplab("eval", "--run", run, "--data", data, "--json").succeeded().out)

    assert {key: figures[key] for key in logged} == pytest.approx(logged)
    assert np.mean([row["pq"] for row in figures["classes"]]) == pytest.approx(logged["pq"])
    assert figures["pq_interval"][0] <= logged["pq"] <= figures["pq_interval"][1]
    page = Path("evaluations/tiny/report.html").read_text()
    assert MARKUP not in page
    assert html.escape(MARKUP) in page
    deeplab("eval", "--run", run, "--output=evaluations/tiny").refused("exists")
    deeplab("eval", "--checkpoint", run / "best", "--output", run / "x").refused("inside the run")
    deeplab("eval", "--run", run).refused("--data")  # Its paths were relative.
    assert snapshot(run) == before


def test_a_run_is_gone_on_from_in_python_and_compared(deeplab, trained):
    write_panoptic("more", count=8, categories=CATEGORIES[::-1])
    options = {"start_from": trained / "moved", "steps": 2, "batch_size": 2}

    run = library.train("more", **options)

    assert "keeps 2 of 3 classes" in Path(run.path, "load_report.txt").read_text()
    assert (run.path, run.metrics["step"]) == ("runs/more", 2)
    assert library.evaluate(run)["pq"] == pytest.approx(run.metrics["pq"])
    assert "<iframe sandbox" in run._repr_html_()
    assert run.predictor(trained / "val/0.png")._repr_jpeg_().startswith(b"\xff\xd8")
    with pytest.raises(ValueError, match="other data or choices"):
        library.train("more", recipe="kmax_deeplab")

    shutil.copytree(run.path, "twin")
    assert "different data" not in deeplab("compare", run.path, "twin").succeeded().out
    said = deeplab("compare", run.path, trained / "moved").succeeded().out
    assert "different data" in said
    assert re.search(r"Steps trained +2 +40", said)


def test_tiles_are_said_and_overruled(deeplab, trained):
    Image.fromarray(np.tile(Image.open(trained / "val/0.png"), (6, 6, 1))).save("large.png")
    flags = ["--run", trained / "moved", "--input=large.png"]
    assert (
        "large.png was cut into tiles" in deeplab("predict", *flags, "--tiles=on", "--output=a").out
    )
    assert "large.png" not in deeplab("predict", *flags, "--tiles=off", "--output=b").out
    assert read_ids("a/panoptic/large.png").shape == read_ids("b/panoptic/large.png").shape


def test_a_geotiffs_mask_keeps_its_position(deeplab, trained):
    place = {
        33550: ("d", (0.5, 0.5, 0.0)),
        33922: ("d", (0.0, 0.0, 0.0, 733601.0, 3725139.0, 0.0)),
        34735: ("H", (1, 1, 0, 2, 1026, 34737, 13, 0, 3072, 0, 1, 32616)),
        34737: ("s", "UTM zone 16N|"),
    }
    tags = [(code, kind, len(value), value) for code, (kind, value) in place.items()]
    tifffile.imwrite("field.tif", np.array(Image.open(trained / "val/0.png")), extratags=tags)
    deeplab("predict", "--run", trained / "moved", "--input=field.tif", "--output=out").succeeded()

    with (
        tifffile.TiffFile("field.tif") as photo,
        tifffile.TiffFile("out/panoptic/field.tif") as mask,
    ):
        assert mask.geotiff_metadata == photo.geotiff_metadata
        assert mask.geotiff_metadata["ProjectedCSTypeGeoKey"] == 32616
        np.testing.assert_array_equal(mask.asarray(), read_ids("out/panoptic/field.png"))
