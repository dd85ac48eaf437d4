import numpy as np
import orbit
import pytest
import tensorflow as tf

from deeplab.methods.catalog import METHODS
from tests.support.kernels import without_kernel
from tests.support.models import changed_keys, config_of, tiny_model, values_of
from tests.support.reference import slow_but
from trainer.runner_utils import create_dataset
from trainer.training.launching import Launcher
from trainer.training.step import TrainingStep

SOLVER = "trainer_options.solver_options"
SGD = f"{SOLVER}.optimizer=sgd"


class Setup:
    def __init__(self, *overrides, method="deeplab_v3", xla=False):
        self.model = tiny_model(*overrides, method=method)
        self.network, self.config = self.model.network, config_of(self.model)
        rng = np.random.default_rng(0)
        for variable in self.network.trainable_weights:
            if variable.name == "gamma":  # At their initial zeros they would block gradients.
                variable.assign(rng.uniform(0.5, 1, variable.shape))
        self.global_step = orbit.utils.create_global_step()
        self.step = TrainingStep(self.model, self.config, self.global_step)
        self.run = tf.function(self.step.__call__, autograph=False, jit_compile=xla)
        self.batch = next(iter(create_dataset(self.config.train_dataset_options, True)))
        self.before = values_of(self.network)

    def movement(self):
        """How far one step moves each trainable variable."""
        assert self.run(self.batch).applied
        variables = self.network.variables_by_key()
        return {key: v.numpy() - self.before[key] for key, v in variables.items() if v.trainable}


@pytest.fixture(scope="module")
def plain():
    return Setup(SGD).movement()


def test_weight_decay_pulls_kernels_towards_zero(plain):
    setup = Setup(SGD, f"{SOLVER}.weight_decay=0.5")
    for key, moved in setup.movement().items():
        pull = 0.01 * 0.5 * setup.before[key] if key.endswith("kernel") else 0
        np.testing.assert_allclose(moved, plain[key] - pull, atol=1e-6, err_msg=key)


def test_clipping_scales_the_whole_gradient_to_its_norm(plain):
    clipped = Setup(
        SGD, f"{SOLVER}.use_gradient_clipping=true", f"{SOLVER}.clip_gradient_norm=0.25"
    )
    norm = np.sqrt(sum((moved**2).sum() for moved in plain.values())) / 0.01
    assert norm > 1
    for key, moved in clipped.movement().items():
        np.testing.assert_allclose(moved, plain[key] * 0.25 / norm, atol=1e-6, err_msg=key)


def test_the_multiplier_scales_the_backbone_alone(plain):
    for key, moved in (
        Setup(SGD, f"{SOLVER}.backbone_learning_rate_multiplier=0.1").movement().items()
    ):
        factor = 0.1 if key.startswith("encoder/") else 1
        np.testing.assert_allclose(moved, plain[key] * factor, atol=1e-6, err_msg=key)


def test_a_multiplier_of_zero_freezes_the_backbone_and_its_statistics():
    setup = Setup(f"{SOLVER}.backbone_learning_rate_multiplier=0")
    setup.movement()
    changed = changed_keys(setup.before, values_of(setup.network))
    assert changed == {key for key in setup.before if not key.startswith("encoder/")}
    operations = setup.run.get_concrete_function(setup.batch).graph.get_operations()
    assert not [op for op in operations if "gradient_tape" in op.name and "encoder" in op.name]


def test_backbone_batch_norm_can_be_frozen_while_its_weights_learn():
    setup = Setup(f"{SOLVER}.frozen_batchnorm=backbone")
    setup.movement()
    unchanged = setup.before.keys() - changed_keys(setup.before, values_of(setup.network))
    assert unchanged == {k for k in setup.before if k.startswith("encoder/") and "/moving_" in k}


@pytest.mark.parametrize(
    "method", slow_but("panoptic_deeplab", ["panoptic_deeplab", "kmax_deeplab"])
)
def test_two_passes_of_two_equal_a_batch_of_four_with_batch_norm_frozen(method):
    results = []
    for accumulation_steps in (1, 2):
        setup = Setup(
            SGD,
            f"{SOLVER}.frozen_batchnorm=all",
            f"{SOLVER}.use_gradient_clipping=true",
            f"trainer_options.accumulation_steps={accumulation_steps}",
            "train_dataset_options.batch_size=4",
            method=method,
        )
        options = setup.config.train_dataset_options
        batches = iter(create_dataset(options, True, accumulation_steps=accumulation_steps))
        program = Launcher(setup.step, tf.distribute.get_strategy(), setup.global_step, xla=False)
        results.append((program(batches.__next__).losses, values_of(setup.network)))
    (whole_losses, whole), (losses, parts) = results
    np.testing.assert_allclose(losses, whole_losses, rtol=1e-5)
    assert len(changed_keys(setup.before, parts)) > 50
    for key, expected in whole.items():
        np.testing.assert_allclose(parts[key], expected, rtol=0, atol=1e-6, err_msg=key)


def test_the_average_follows_its_formula_and_is_what_a_swap_shows():
    setup = Setup(f"{SOLVER}.ema_decay=0.2")
    setup.step.average.start_from_network()
    expected = setup.before
    for decay in (1 / 10, 2 / 11, 0.2, 0.2):
        setup.movement()
        setup.global_step.assign_add(1)
        weights = values_of(setup.network)
        expected = {key: decay * expected[key] + (1 - decay) * weights[key] for key in weights}
    with setup.step.average.swapped():
        for key, average in values_of(setup.network).items():
            np.testing.assert_allclose(average, expected[key], rtol=1e-5, atol=1e-6, err_msg=key)
    np.testing.assert_equal(values_of(setup.network), weights)


@pytest.mark.slow
def test_a_compiled_step_equals_the_plain_one():
    compiled, uncompiled = (Setup(SGD, method="panoptic_deeplab", xla=xla) for xla in (True, False))
    for setup in (compiled, uncompiled):  # XLA has a random generator of its own.
        for _, part in setup.network.walk():
            if hasattr(part, "dropout"):
                part.dropout.rate = 0
        setup.movement()
    for key, expected in values_of(uncompiled.network).items():
        np.testing.assert_allclose(
            values_of(compiled.network)[key], expected, atol=1e-3, err_msg=key
        )


@pytest.mark.parametrize("xla", slow_but(False, [False, True]))
def test_a_non_finite_step_changes_nothing(xla):
    setup = Setup(method="panoptic_deeplab", xla=xla)
    setup.movement()
    setup.network.center_head.last.bias.assign([3e38])
    weights = values_of(setup.network)
    state = {key: variable.numpy() for key, variable in setup.step.state().items()}

    report = setup.run(setup.batch)

    assert not report.applied
    names = np.array(setup.step.loss_names)
    assert names[~np.isfinite(report.losses)].tolist() == ["center_loss", "total_loss"]
    np.testing.assert_equal(values_of(setup.network), weights)
    np.testing.assert_equal({key: v.numpy() for key, v in setup.step.state().items()}, state)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_half_precision_learns_and_keeps_float32_weights(precision):
    setup = Setup(f"trainer_options.precision={precision}")
    reports = [setup.run(setup.batch) for _ in range(30)]
    assert setup.network.encoder(tf.zeros([1, 33, 33, 3]))["res5"].dtype == precision
    assert {variable.dtype for variable in setup.network.weights} == {"float32"}
    assert reports[-1].losses[-1] < 0.7 * reports[0].losses[-1]


def test_float16_overflow_halves_the_loss_scale_and_is_no_fault():
    setup = Setup("trainer_options.precision=float16")
    scale = setup.step.state()["loss_scale/scale"]
    scale.assign(2.0**40)
    report = setup.run(setup.batch)
    assert (bool(report.applied), bool(report.rescaled), float(scale)) == (False, True, 2.0**39)
    assert not changed_keys(setup.before, values_of(setup.network))


@pytest.fixture
def graphs_as_traced():
    """TensorFlow would fuse two graphs differently, and a last bit can turn a ReLU on or off."""
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    yield
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})


@pytest.mark.slow
@pytest.mark.usefixtures("graphs_as_traced")
@pytest.mark.parametrize("method", ["max_deeplab", "kmax_deeplab"])
def test_recomputation_changes_no_weight_and_no_statistic(method):
    # With few values under each batch norm, the order of summation alone would show.
    roomy = ["train_dataset_options.batch_size=4", "train_dataset_options.crop_size=[65, 65]"]
    plain, thrifty = (
        Setup(SGD, *roomy, f"trainer_options.recompute_gradients={flag}", method=method)
        for flag in ("false", "true")
    )
    convolutions = []
    for setup in (plain, thrifty):
        setup.movement()
        operations = setup.run.get_concrete_function(setup.batch).graph.get_operations()
        convolutions.append(sum(op.type == "Conv2D" for op in operations))
    assert convolutions[1] > 1.5 * convolutions[0]
    results = values_of(thrifty.network)
    for key, expected in values_of(plain.network).items():
        np.testing.assert_allclose(results[key], expected, rtol=1e-5, atol=1e-5, err_msg=key)


def costliest(method):
    """The overrides that bring in the most operations."""
    if method == "box_deeplab":
        tuned = 'model_options.backbone={name: "dinov2_small" drop_path_keep_prob: 0.9}'
        return [tuned, f"{SOLVER}.backbone_layer_decay=0.8"]
    if method == "eomt":
        return ["model_options.backbone.drop_path_keep_prob=0.9"]
    return ["trainer_options.loss_options.semantic_loss.top_k_percent=0.3"]


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("method", METHODS)
def test_the_step_lowers_whole_and_xla_has_every_operation_for_a_gpu(method, precision, tiny_dino):
    setup = Setup(
        f"trainer_options.precision={precision}", *costliest(method), method=method, xla=True
    )
    text = setup.run.experimental_get_compiler_ir(setup.batch)(stage="stablehlo")
    assert without_kernel(setup.run.get_concrete_function(setup.batch), "XLA_GPU_JIT") == set()
    assert "stablehlo.convolution" in text
    assert ("xbf16>" in text) == (precision == "bfloat16")
    assert "<?x" not in text  # No dynamic shape.
    assert "xf64>" not in text  # A TPU has no such type.
    assert "custom_call" not in text  # Nothing goes back to the host.


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_without_xla_a_gpu_has_a_kernel_for_every_operation(method, tiny_dino):
    setup = Setup("trainer_options.precision=float16", *costliest(method), method=method)
    assert without_kernel(setup.run.get_concrete_function(setup.batch), "GPU") == set()


def test_an_operation_without_a_kernel_is_found():
    shout = tf.function(tf.strings.upper).get_concrete_function(tf.TensorSpec([], tf.string))
    split = tf.function(lambda x: tf.split(x, 2)).get_concrete_function(tf.zeros([2], tf.uint8))
    assert "StringUpper" in without_kernel(shout, "XLA_GPU_JIT")
    assert without_kernel(split, "GPU") == {"Split uint8"}


@pytest.mark.slow
@pytest.mark.parametrize("method", ["max_deeplab", "kmax_deeplab", "eomt"])
def test_mask_transformers_learn_under_bfloat16(method):
    setup = Setup("trainer_options.precision=bfloat16", method=method)
    reports = [setup.run(setup.batch) for _ in range(30)]
    assert all(report.applied for report in reports)
    assert reports[-1].losses[-1] < 0.8 * reports[0].losses[-1]
