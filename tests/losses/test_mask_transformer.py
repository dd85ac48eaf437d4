import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

from deeplab.losses import pq_style
from deeplab.losses.segments import Segments, flatten
from deeplab.methods.shared.mask_transformer import create_mask_loss
from deeplab.ops.randomness import seeded
from deeplab.pipeline.targets import Instances, TargetOptions, segment_targets
from deeplab.protos.model_pb2 import ModelOptions
from deeplab.protos.trainer_pb2 import LossOptions
from deeplab.types import MaskOutputs, Masks
from tests.support.reference import Case, assert_close

FIELDS = ("pixel_space_mask_logits", "transformer_class_logits", "pixel_space_normalized_feature")
SOUND = ["max_deeplab_fewer_slots", "max_deeplab_more_slots", "max_deeplab_void0"]


class Setup:
    def __init__(self, name, labels=None):
        self.case = case = Case("losses", name)
        if labels is None:
            labels = (
                case["gt/semantic_gt"] * case.info.label_divisor + case["gt/thing_id_mask_gt"] + 1
            )
        options = TargetOptions(max_things=case["gt/thing_id_class_gt"].shape[1])
        targets = segment_targets(Instances(tf.constant(labels), case.info), options)
        weight = case["gt/semantic_loss_weight"] * targets.semantic.weight
        self.targets = targets._replace(semantic=targets.semantic._replace(weight=weight))
        self.segments = Segments(self.targets, (13, 17))
        self.inputs = {key: tf.Variable(value) for key, value in case.under("pred/").items()}
        prefixes = ["", *(f"aux{n}/" for n in range(case.params["auxiliary_output_number"]))]
        self.prefixes = prefixes
        self.method = text_format.Parse(case.params["model_options"], ModelOptions()).max_deeplab

    def run(self):
        loss = create_mask_loss(
            text_format.Parse(self.case.params["loss_options"], LossOptions()), self.method
        )
        with seeded(tf.constant([0, 0])), tf.GradientTape() as tape:
            inputs = {key: tf.identity(value) for key, value in self.inputs.items()}
            final, *auxiliary = (
                Masks(*(inputs[p + field] for field in FIELDS)) for p in self.prefixes
            )
            losses = loss(
                self.targets, MaskOutputs(final, inputs["semantic_logits"], tuple(auxiliary))
            )
            losses["total_loss"] = sum(losses.values())
            objective = tf.reduce_mean(losses["total_loss"])
        return losses, tape.gradient(objective, self.inputs)

    def assert_as_recorded(self):
        losses, gradients = self.run()
        assert losses.keys() == self.case.under("expected/").keys()
        for key, values in losses.items():
            assert_close(values, self.case[f"expected/{key}"], what=key)
        for key, gradient in gradients.items():
            assert_close(tf.convert_to_tensor(gradient), self.case[f"grad/{key}"], what=key)


@pytest.mark.parametrize("name", SOUND)
def test_recorded_losses_and_gradients(name):
    Setup(name).assert_as_recorded()


@pytest.mark.parametrize("name", [*SOUND, "max_deeplab_too_few_slots", "kmax_aux_sampled"])
def test_recorded_costs_and_assignments(name):
    setup = Setup(name)
    mask_logits, class_logits = flatten(setup.inputs[FIELDS[0]]), setup.inputs[FIELDS[1]]
    present = setup.segments.present.numpy()
    dice, class_prob = pq_style.similarities(
        setup.segments, tf.nn.softmax(mask_logits), class_logits
    )
    slots = pq_style.match_slots(setup.segments, mask_logits, class_logits).slot
    assert_close((-dice * class_prob)[present], setup.case["internal/cost"][present])
    pairs = tf.one_hot(slots, class_logits.shape[1])
    np.testing.assert_array_equal(pairs[present], setup.case["internal/assignment"][present])


def test_recorded_auxiliary_losses_on_the_recorded_draws(monkeypatch):
    setup = Setup("kmax_aux_sampled")
    setup.method.semantic_sample_k = 0  # It never reached DeepLab2's loss.
    draws = setup.case.under("internal/sample_indices_")
    monkeypatch.setattr(Segments, "draw_pixels", lambda *_, salt: tf.constant(draws[str(salt)]))
    setup.assert_as_recorded()


def test_sampling_follows_the_recorded_odds_but_does_not_favour_crowds():
    setup = Setup("kmax_aux_sampled")
    logits, recorded = (
        setup.segments.sampling_logits(1.5).numpy(),
        setup.case["internal/sample_logits"],
    )
    covered, crowd = (
        setup.segments.covered.numpy() > 0,
        (setup.segments.labelled > setup.segments.covered).numpy(),
    )
    assert_close(logits[covered], recorded[covered])
    assert (logits[~covered & ~crowd] < -9e4).all()
    for row, on_crowd in zip(logits, crowd, strict=True):
        np.testing.assert_allclose(
            row[on_crowd], 1.5 * np.log(221 / max(on_crowd.sum(), 1)), rtol=1e-5
        )


def test_semantic_sample_k_limits_the_loss_to_that_many_labelled_pixels():
    setup = Setup("kmax_aux_sampled")
    touched = flatten(tf.reduce_any(setup.run()[1]["semantic_logits"] != 0, axis=-1)).numpy()
    assert touched.sum(axis=1).tolist() == [64, 64]
    assert setup.segments.labelled.numpy()[touched].all()


def test_with_too_few_slots_the_mask_id_loss_covers_the_matched_segments():
    setup = Setup("max_deeplab_too_few_slots")
    case, (losses, _) = setup.case, setup.run()
    assert case["expected/mask_id_cross_entropy_loss"].max() > 100
    for n, index in enumerate(setup.segments.index.numpy()):
        logits = case[f"pred/{FIELDS[0]}"][n].reshape(len(index), -1).astype(float)
        rows = case["internal/assignment"][n][index] * (index >= 0)[:, None]
        errors = np.log(np.exp(logits).sum(axis=1)) - (logits * rows).sum(axis=1)
        expected = 0.3 * errors[rows.any(axis=1)].mean()
        assert float(losses["mask_id_cross_entropy_loss"][n]) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", ["max_deeplab_void0", "kmax_aux_sampled"])
def test_an_all_void_batch_has_finite_losses_and_gradients(name):
    losses, gradients = Setup(name, labels=np.zeros((2, 49, 65), np.int32)).run()
    assert all(
        np.isfinite(tf.convert_to_tensor(v)).all() for v in [*losses.values(), *gradients.values()]
    )
    assert not losses["mask_id_cross_entropy_loss"].numpy().any()
