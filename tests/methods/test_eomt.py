import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from safetensors.numpy import save_file

from deeplab.datasets.builtin import builtin_dataset
from deeplab.errors import ConfigError, WeightsError
from deeplab.export import onnx_file, saved_model, tflite
from deeplab.export.write import export_model
from deeplab.inference.predictor import Predictor
from deeplab.inference.tiles import predict_in_tiles
from deeplab.losses import points
from deeplab.models.build import classes_in
from deeplab.models.described import describe
from deeplab.pipeline.targets import TargetOptions
from deeplab.protos.trainer_pb2 import SolverOptions
from tests.backbones.record_dino import draw
from tests.methods import record_eomt as theirs
from tests.support.cli import journal, tensors
from tests.support.models import tiny_model, values_of
from tests.support.reference import RECORDED, slow_but
from trainer.training.optimizers import learning_rate

EXPECTED = np.load(RECORDED / "pytorch/eomt.npz")
IMAGES = tf.constant(draw("images", (2, theirs.SIDE, theirs.SIDE, 3)) * 100)
THRESHOLDS = [
    f"model_options.eomt.{item}" for item in ("class_threshold=0.4", "overlap_threshold=0.1")
]
LOSSES = "class_loss { weight: 2 } mask_loss { weight: 5 } dice_loss { weight: 5 }"


def write_model(folder, name="plain", masking=0, weights=None, **changes):
    """A folder as `save_pretrained` leaves it. `changes` go to whichever file has the key."""
    (folder := Path(folder)).mkdir(exist_ok=True)
    shapes = json.loads(str(EXPECTED[f"{name}/shapes"]))
    save_file(weights or theirs.weights(shapes, masking), folder / "model.safetensors")
    for file in ("config", "preprocessor_config"):
        content = json.loads(str(EXPECTED[f"{name}/{file}"]))
        content |= {key: value for key, value in changes.items() if key in content}
        (folder / f"{file}.json").write_text(json.dumps(content))
    return str(folder)


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    return Predictor.from_checkpoint(write_model(tmp_path_factory.mktemp("eomt")), THRESHOLDS)


@pytest.mark.parametrize("masking", [0, 1])
@pytest.mark.parametrize("name", theirs.MODELS)
def test_the_logits_are_those_of_transformers(name, masking, tmp_path):
    network = Predictor.from_checkpoint(write_model(tmp_path, name, masking)).model.network
    masks, classes, _ = network(IMAGES)
    network.encoder.settled_masking = None  # As during training.
    np.testing.assert_allclose(network(IMAGES).mask_logits, masks, rtol=0, atol=1e-5)
    for key, ours in {"masks": np.moveaxis(masks[:, ::5, ::5], 3, 1), "classes": classes}.items():
        np.testing.assert_allclose(ours, EXPECTED[f"{name}/{masking}/{key}"], rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", slow_but("plain", theirs.MODELS))
def test_the_loss_and_its_gradients_are_those_of_transformers(name, tmp_path, monkeypatch):
    def the_same_points(shape, salt):
        return tf.broadcast_to(theirs.points(shape[-1]).T[::-1], shape)

    monkeypatch.setattr(points, "uniform", the_same_points)
    source = write_model(tmp_path, name, masking=1)
    model = Predictor.from_checkpoint(source, [f"trainer_options.loss_options={{{LOSSES}}}"]).model
    variables = {k: v for k, v in model.network.variables_by_key().items() if v.trainable}
    with tf.GradientTape() as tape:
        targets = model.targets(tf.constant(theirs.labels()), TargetOptions(max_things=9))
        terms = model.losses(targets, model.network(IMAGES, training=True))
        loss = tf.reduce_mean(tf.add_n(list(terms.values())))
    assert float(loss) == pytest.approx(EXPECTED[f"{name}/loss"], abs=1e-4)
    if name == "plain":  # Loaded as if they were weights, their gradients come under our keys.
        prefix = "plain/gradients/"
        stored = {k.removeprefix(prefix): v for k, v in EXPECTED.items() if k.startswith(prefix)}
        holder = Predictor.from_checkpoint(write_model(tmp_path / "gradients", weights=stored))
        expected = values_of(holder.model.network)
        expected["encoder/embedding/positions"][:, :1] = expected["encoder/embedding/class_token"]
        for key, ours in tape.gradient(loss, variables).items():
            np.testing.assert_allclose(ours, expected[key], rtol=0, atol=1e-4, err_msg=key)


@pytest.mark.parametrize(("number", "size"), list(enumerate(theirs.PHOTO_SIZES)))
def test_the_segments_are_those_of_its_image_processor(predictor, number, size):
    ids, prediction = EXPECTED[f"plain/{number}/ids"], predictor(theirs.photo(size))
    segments = json.loads(str(EXPECTED[f"plain/{number}/segments"]))
    assert len(prediction.segments) == len(segments) > 2
    same = (ids < 0) & (prediction.panoptic == 0)
    for segment in segments:
        mask = ids == segment["id"]
        ours = prediction.segments[np.bincount(prediction.panoptic[mask]).argmax() - 1]
        assert ours.name == theirs.NAMES[segment["label_id"]]
        assert ours.is_thing == (segment["label_id"] not in theirs.STUFF)
        assert not ours.is_thing or ours.score == pytest.approx(segment["score"], abs=1e-3)
        same |= mask & (prediction.panoptic == ours.id)
    assert same.mean() > 0.995


@pytest.mark.parametrize("kind", slow_but("onnx", ["onnx", "tflite", "saved_model"]))
def test_exports_give_the_predictors_segments(predictor, kind, tmp_path):
    image, path = theirs.photo((150, 217)), tmp_path / "model"
    export_model(predictor, kind, str(path), image.shape[:2])
    if kind == "saved_model":
        outputs = saved_model.load(str(path))(image)
    else:
        outputs = {"onnx": onnx_file, "tflite": tflite}[kind].load(path.read_bytes())(image)
    maps = predictor(image).maps
    assert np.mean(outputs["panoptic_pred"][0] == maps.category * 1000 + maps.instance) > 0.995


def test_in_tiles_it_gives_each_tiles_own_segments_where_they_do_not_overlap(predictor):
    image = theirs.photo((96, 150))  # The tiles share the columns from 54 to 96.
    tiled = predict_in_tiles(predictor.view, image, (96, 96))
    for columns, own in ((np.s_[:96], np.s_[:54]), (np.s_[54:], np.s_[-54:])):
        alone, joined = predictor.view(image[:, columns]).maps.category[:, own], tiled.maps.category
        is_kept = joined[:, own] != predictor.model.info.ignore_label  # Not voted down.
        assert is_kept.mean() > 0.5
        np.testing.assert_array_equal(joined[:, own][is_kept], alone[is_kept])


def table(folder, names, **flags):
    source = write_model(folder, id2label=dict(enumerate(names)))
    return classes_in(describe(source, **flags))


def test_stuff_is_found_in_a_built_in_table_or_asked_for(tmp_path):
    assert table(tmp_path, theirs.NAMES).category_ids[:4].tolist() == [187, 1, 149, 3]
    own = ["soil", "weed", "crop"]
    with pytest.raises(ConfigError, match=r"which of its classes are stuff \(soil.* --stuff a,b"):
        table(tmp_path, own)
    assert table(tmp_path, own, stuff=["soil"]).thing_classes == [1, 2]
    assert table(tmp_path, own, stuff=[]).thing_classes == [0, 1, 2]
    with pytest.raises(ConfigError, match=r"no class 'soul'.*soil"):
        table(tmp_path, own, stuff=["soul"])
    unnamed = [f"LABEL_{number}" for number in range(133)]
    with pytest.raises(ConfigError, match="--classes coco_panoptic"):
        table(tmp_path, unnamed)
    assert table(tmp_path, unnamed, classes="coco_panoptic") == builtin_dataset("coco_panoptic")


@pytest.mark.parametrize(
    "change", [{"do_split_image": True}, {"hidden_act": "relu"}, {"size": {"shortest_edge": 64}}]
)
def test_settings_that_would_give_other_results_are_refused(change, tmp_path):
    with pytest.raises(WeightsError, match=f"{next(iter(change))} is .* is supported"):
        describe(write_model(tmp_path, **change))


def test_a_published_model_predicts_is_scored_and_is_tuned_with_no_config(deeplab):
    Path("photos").mkdir()
    for size in theirs.PHOTO_SIZES:
        Image.fromarray(theirs.photo(size)).save(f"photos/{size[0]}.png")
    model = [f"--checkpoint={write_model('eomt')}", *(f"--override={item}" for item in THRESHOLDS)]

    printed = deeplab("predict", *model, "--input=photos", "--output=out").succeeded().out
    assert "Things: 2 classes. Stuff: sky-other-merged, road" in printed
    own = ["out/panoptic.json", "--images=photos"]
    scores = json.loads(deeplab("eval", *model, "--data", *own, "--json").succeeded().out)
    assert scores["pq"] == 1

    labels = Path("out/panoptic.json")
    labels.write_text(labels.read_text().replace("sky-other-merged", "cloud"))
    flags = ["--start_from=eomt", "--val", own[0], "--output=mine.textproto"]
    deeplab("init", "--train", *own, *flags).succeeded()
    still = "--override=trainer_options.solver_options.base_learning_rate=1e-12"
    printed = deeplab("train", "--config_file=mine.textproto", "--steps=1", still).succeeded().out
    assert "keeps 3 of 4 classes" in printed
    assert journal("eval", "runs/mine")
    bias = tensors("runs/mine/ckpt-1")["encoder/head/classes/bias"]
    names = [c.name for c in Predictor.from_run("runs/mine").model.info.categories]
    published = dict(
        zip([*theirs.NAMES, ""], 0.1 * draw("class_predictor.bias", (5,)), strict=True)
    )
    assert bias == pytest.approx([published.get(name, 0) for name in [*names, ""]], abs=1e-6)


@pytest.mark.parametrize(
    ("progress", "expected"), [(0, [1, 1]), (0.25, [0.5**0.9, 1]), (0.5, [0, 1]), (0.84, [0, 0])]
)
def test_masks_are_phased_out_block_by_block(progress, expected):
    (model := tiny_model(method="eomt")).follow_schedule(tf.constant(progress, tf.float32))
    assert model.network.encoder.head.masking.numpy() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("step", "head", "backbone"), [(5, 0.5, 0), (10, 1, 0), (20, 0.9, 0.5), (70, 0.4, 0.5)]
)
def test_the_backbone_warms_up_after_the_head(step, head, backbone):
    solver = SolverOptions(
        base_learning_rate=1,
        poly_learning_power=1,
        training_number_of_steps=110,
        warmup_steps=10,
        backbone_warmup_steps=20,
    )
    rates = [learning_rate(solver, tf.constant(step), is_backbone=flag) for flag in (False, True)]
    assert list(map(float, rates)) == pytest.approx([head, backbone])
