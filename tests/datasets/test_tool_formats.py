"""The annotation tools' own formats."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from deeplab.datasets.formats.detect import has_validation
from deeplab.errors import DataError, UserError
from deeplab.io import archives
from deeplab.models.config import load_config
from tests.support import exports
from tests.support.cli import journal, reading, tiny_flags
from tests.support.datasets import areas_of, read_set, segments_of
from tests.support.exports import TEXT_WRITERS, WRITERS, put, random_scenes

pytestmark = pytest.mark.usefixtures("scratch")

SCENE = random_scenes(0, 1)[0]._replace(photo=np.zeros((100, 200, 3), np.uint8), things=[])


def assert_holds(source, scenes, *, has_classes=True):
    assert len(source) == len(scenes)
    for index, scene in enumerate(scenes):
        np.testing.assert_array_equal(source[index].image, scene.photo)
        found = {(name, mask.tobytes()) for name, mask in segments_of(source, index)}
        rest = ~np.any([thing.mask for thing in scene.things], axis=0)
        things = {(t.name if has_classes else "object", t.mask.tobytes()) for t in scene.things}
        assert found == things | {("background", rest.tobytes())}


def text_files():
    return sorted(
        p for p in Path("set").rglob("*") if p.suffix in (".txt", ".json", ".xml", ".yaml")
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("tool", WRITERS)
def test_random_scenes_come_back_exactly_also_from_a_zip(tool, seed):
    WRITERS[tool]("set", scenes := random_scenes(seed))
    assert_holds(read_set(), scenes, has_classes=tool in TEXT_WRITERS)
    shutil.make_archive("export", "zip", *(["set"] if seed % 2 else [".", "set"]))
    shutil.rmtree("set")
    assert_holds(read_set("export.zip"), scenes, has_classes=tool in TEXT_WRITERS)


@pytest.mark.parametrize("tool", TEXT_WRITERS)
@pytest.mark.parametrize("line_end", ["\r\n\r\n", "\r"])
def test_files_saved_the_windows_way_read_alike(tool, line_end):
    WRITERS[tool]("set", scenes := random_scenes(5))
    for path in text_files():
        text = path.read_text("utf-8").replace("\n", line_end)
        if path.suffix == ".txt":
            text = text.replace(" ", ";").replace(".", ",")
        path.write_text(text, "utf-8-sig", newline="")
        path.rename(path.with_suffix(path.suffix.upper()))
    assert_holds(read_set(), scenes)


JUNK = [
    b"",
    b"-1",
    b"1e999",
    b"NaN",
    b"null",
    b"[]",
    b"{}",
    b'"x"',
    b"99999999999",
    b"0.5",
    b"\xff",
]


@pytest.mark.parametrize("tool", TEXT_WRITERS)
def test_a_damaged_file_is_read_or_named(tool):
    WRITERS[tool]("set", random_scenes(1, 2))
    rng, refusals = np.random.default_rng(0), 0
    for _ in range(150):
        path = text_files()[rng.integers(len(text_files()))]
        sound = path.read_bytes()
        tokens = list(re.finditer(rb'"[^"\n]*"|[\w.+/=-]+|\[[^][]*\]|\{[^{}]*\}', sound))
        start, end = tokens[rng.integers(len(tokens))].span()
        rest = sound[end:] if rng.random() < 0.9 else b""
        path.write_bytes(sound[:start] + JUNK[rng.integers(len(JUNK))] + rest)
        try:
            list(read_set())
            message = ""
        except UserError as error:
            message, refusals = str(error), refusals + 1
        assert not message or re.search(r"\bset\b", message), message
        path.write_bytes(sound)
    assert refusals > 30


def test_an_archive_goes_through_every_command(deeplab):
    exports.write_yolo("set", random_scenes(0, 6))
    shutil.copytree("set/train", "set/valid")
    for number, scene in enumerate(random_scenes(0, 6)):
        put(f"set/valid/images/shot {number}.png", 255 - scene.photo)
    archive = shutil.make_archive("export", "zip", "set")

    deeplab("init", "--train=export.zip", "--output=a.textproto").succeeded()
    assert "No problems found" in deeplab("check", "--config_file=a.textproto").succeeded().out
    deeplab("convert", "--input=export.zip", "--format=tfrecord", "--output=out").succeeded()
    splits = (*reading("train", archive), *reading("eval", archive))
    deeplab("train", *tiny_flags(*splits, method="toy")).succeeded()

    assert load_config("a.textproto").eval_dataset_options.file_pattern == [archive]
    assert journal("eval")[0]["images"] == 6
    assert_holds(read_set("out"), random_scenes(0, 6))


def test_an_archive_past_the_limit_is_refused_before_it_is_unpacked(monkeypatch):
    monkeypatch.setattr(archives, "MOST_BYTES", 999)
    with zipfile.ZipFile("big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", "0" * 1000)
    with pytest.raises(DataError, match=r"big\.zip: it holds more than 64 GiB"):
        read_set("big.zip")


def test_yolo_keeps_photos_without_labels_voids_boxes_and_runs_nothing():
    for stem in "abc":
        put(f"set/images/train/{stem}.png", SCENE.photo)
    put("set/labels/train/a.txt", "1 0 0 .1 0 .1 .1 0 .1\n0 .5 .5 .2 .2\n")
    put("set/labels/train/b.txt", "")
    harm = 'download: !!python/object/apply:os.mkdir ["ran"]'
    put(
        "set/data.yaml",
        f"path: /far/away\ntrain: images/train\nval: images/train\nnames: [x, y]\n{harm}",
    )

    source = read_set()

    assert (areas_of(source, "y"), areas_of(source, "x")) == ([200], [])
    assert areas_of(source, "background") == [20_000 - 200 - 800, 20_000, 20_000]
    assert not has_validation("set")
    assert not Path("ran").exists()
    put("set/labels/train/a.txt", "0 .5 .5 .2 .2\n")
    with pytest.raises(DataError, match="only boxes"):
        read_set()
    put("set/labels/train/a.txt", "\n0 10 10 90 10 90 90\n")
    with pytest.raises(DataError, match=r"a\.txt, line 2: it lies outside"):
        read_set()


def test_labelme_groups_circles_rectangles_lines_and_holes():
    def shape(label, kind, *points, group=None):
        return {"label": label, "shape_type": kind, "points": points, "group_id": group}

    shapes = [
        shape("car", "rectangle", (30, 20), (10, 10), group=0),
        shape("car", "rectangle", (40, 10), (50, 20), group=0),
        shape("car", "rectangle", (10, 40), (40, 70)),
        shape("_background_", "rectangle", (20, 50), (30, 60)),
        shape("_background_", "rectangle", (38, 40), (48, 50)),  # Mostly beside it: no hole.
        shape("ball", "circle", (150, 50), (162, 66)),
        shape("crack", "linestrip", (60, 80), (100, 80)),
        shape("nose", "point", (5, 5)),
    ]
    put("set/a.png", SCENE.photo)
    put("set/a.json", exports.labelme_file(SCENE, shapes))
    source = read_set()
    assert (areas_of(source, "car"), areas_of(source, "crack")) == ([300, 800], [400])
    assert areas_of(source, "ball") == pytest.approx([np.pi * 20**2], rel=0.01)
    assert [c.name for c in source.info.categories] == ["_background_", "ball", "car", "crack"]


def test_each_of_labelmes_folders_numbers_its_own_classes():
    for name, side in (("cat", 10), ("dog", 20)):
        put(f"set/{name}_json/img.png", SCENE.photo)
        put(f"set/{name}_json/label_viz.png", SCENE.photo)
        put(
            f"set/{name}_json/label.png",
            np.pad(np.ones((side, 200), np.uint8), [(0, 100 - side), (0, 0)]),
        )
        put(f"set/{name}_json/label_names.txt", f"_background_\n{name}\n")
    assert [areas_of(read_set(), name) for name in ("cat", "dog")] == [[2000], [4000]]


def test_cvat_layers_groups_ellipses_and_subsets():
    def square(x, side, more):
        corners = f"{x},0;{x + side},0;{x + side},{side};{x},{side}"
        return f'<polygon label="no" points="{corners}" {more}/>'

    shapes = square(0, 30, 'z_order="1"') + square(25, 10, 'z_order="0"')
    shapes += square(50, 5, 'group_id="2"') + square(60, 5, 'group_id="2"')
    shapes += '<ellipse label="façade" cx="150" cy="50" rx="40" ry="10" rotation="45"/>'
    images = (
        f'<image name="a.png" subset="{subset}" height="100" width="200">{body}</image>'
        for subset, body in (("Train", shapes), ("Validation", square(0, 3, "")))
    )
    put("set/annotations.xml", exports.cvat_file("".join(images)))
    put("set/images/Train/a.png", SCENE.photo)
    put("set/images/Validation/a.png", SCENE.photo + 1)

    source, validation = read_set(), read_set(training=False)

    assert areas_of(source, "no") == [900, 50, 50]
    oval = dict(segments_of(source, 0))["façade"]
    assert oval.sum() == pytest.approx(np.pi * 400, rel=0.02)
    assert (oval[70, 170], oval[30, 170]) == (True, False)  # It turns clockwise.
    assert has_validation("set")
    assert (areas_of(validation, "no"), validation[0].image.max()) == ([9], 1)


def test_cvat_tracks_and_entities():
    shapes = "".join(
        f'<polygon frame="{n}" outside="{n // 2}" points="0,0;{n + 4},0;{n + 4},5;0,5"/>'
        for n in range(3)
    )
    put("set/annotations.xml", exports.cvat_file(f'<track id="0" label="no">{shapes}</track>'))
    for number in range(3):
        put(f"set/images/frame_{number:06d}.PNG", SCENE.photo)
    assert (len(read_set()), areas_of(read_set(), "no")) == (3, [20, 25])
    put("set/annotations.xml", '<!DOCTYPE a [<!ENTITY e "x">]><annotations>&e;</annotations>')
    with pytest.raises(DataError, match=r"annotations\.xml is not valid XML"):
        read_set()


def test_label_studio_takes_one_annotation_of_each_task():
    exports.write_label_studio("set", scenes := random_scenes(2))
    tasks = json.loads(Path("set/project-3.json").read_text("utf-8"))
    tasks[0]["annotations"][0]["updated_at"] = "2026-02-01"
    tasks[0]["annotations"] += [
        {"id": 2, "result": [], "updated_at": "2026-01-01"},
        {"id": 3, "result": [], "updated_at": "2026-03-01", "was_cancelled": True},
    ]
    tasks[1]["annotations"][0]["ground_truth"] = True
    tasks[1]["annotations"].append({"id": 4, "result": [], "updated_at": "2026-03-01"})
    tasks[2]["annotations"][0]["was_cancelled"] = True
    put("set/project-3.json", tasks)
    assert_holds(read_set(), scenes[:2])
    shutil.move("set/images", "elsewhere")
    with pytest.raises(DataError, match=r"comes without photos.*--images"):
        read_set()
    assert_holds(read_set(image_dir="elsewhere"), scenes[:2])


def test_via_asks_which_attribute_is_the_class():
    put(
        "set/a.json", exports.via_entries("set", scenes := random_scenes(3), quality={"good": True})
    )
    with pytest.raises(DataError, match=r"\(kind, quality\).*--class_attribute"):
        read_set()
    assert_holds(read_set(class_attribute="kind"), scenes)
    assert len(areas_of(read_set(class_attribute="quality"), "good")) == 2 + 3 + 4


def test_supervisely_polygons_have_holes():
    outline, hole = ([(a, a), (b, a), (b, b), (a, b)] for a, b in ((10, 40), (20, 30)))
    ring = {"classTitle": "ring", "points": {"exterior": outline, "interior": [hole]}}
    put("set/ds/ann/a.png.json", {"size": {"height": 100, "width": 200}, "objects": [ring]})
    put("set/ds/img/a.png", SCENE.photo)
    assert areas_of(read_set(), "ring") == [800]


def test_a_stray_shape_fails_the_check_and_many_stop_training(deeplab):
    def write(strays):
        shapes = [
            {"label": "car", "points": [(x, 0), (x + 2, 0), (x + 2, 2)]}
            for x in [*range(0, 180, 3), *[500] * strays]
        ]
        put("set/a.json", exports.labelme_file(SCENE, shapes))

    put("set/a.png", SCENE.photo)
    flags = tiny_flags(*reading("train", "set"), "eval_dataset_options=", method="toy")
    write(1)
    deeplab("check", *flags).refused("a.json:61 of a.png lies outside its 100 x 200 image")
    assert len(read_set()) == 1
    write(9)
    deeplab("train", *flags, "--mode=train").refused("lies outside")


@pytest.mark.parametrize(
    ("name", "text", "hint"),
    [
        ("a.xml", "<annotation><object/></annotation>", "1 .xml.*Pascal VOC's XML files hold only"),
        ("a.txt", "a cat", "1 .txt.*YOLO is nearest"),
        ("b.png", SCENE.photo, "2 .png.*If some images are masks"),
        ("a.json", {"boxes": []}, 'a.json is no annotation file.*"images" and "annotations"'),
    ],
)
def test_where_nothing_fits_the_message_says_what_is_there(name, text, hint):
    put("set/a.png", SCENE.photo)
    put(f"set/{name}", text)
    with pytest.raises(DataError, match=hint) as caught:
        read_set()
    assert "--" not in str(caught.value)
