import re

import pytest

from deeplab.config.check import EVAL_SPLIT, TRAIN_SPLIT
from deeplab.datasets.splits import stated_classes
from deeplab.errors import ConfigError
from deeplab.models.config import load_config
from deeplab.models.described import describe
from deeplab.models.validate import check_config, match_class_count
from tests.support.cli import tiny_config
from tests.support.reference import ROOT, shared

BOTH = (TRAIN_SPLIT, EVAL_SPLIT)


@pytest.fixture
def placeholders(monkeypatch):
    for name in ("EXPERIMENT_NAME", "TRAIN_SET", "VAL_SET", "TEST_SET"):
        monkeypatch.setenv(name, "x")


@pytest.mark.parametrize(
    "override",
    [
        "model_options.backbone.name=resnet_50",
        "model_options.backbone.name=moat9",
        "model_options.backbone.transformer_width_multiplier=2",
        "model_options.backbone.output_stride=12",
        "model_options.backbone.drop_path_keep_prob=0",
        "model_options.decoder.atrous_rates=[1, 2]",
        "model_options.decoder.feature_key=res6",
        "model_options.decoder.decoder_conv_type=fancy",
        "model_options.panoptic_deeplab.depth_head={}",
        "model_options.panoptic_deeplab.instance.center_head.output_channels=2",
        "model_options.panoptic_deeplab.semantic_head.max_value_after_activation=80",
        "trainer_options.precision=half",
        "trainer_options.loss_options.center_loss=",
        "trainer_options.loss_options.motion_loss={name: 'l1'}",
        "trainer_options.loss_options.semantic_loss.name=mse",
        "trainer_options.loss_options.semantic_loss.top_k_percent=20",
        "trainer_options.solver_options.base_learning_rate=nan",
        "trainer_options.solver_options.adamw_weight_decay=0.05",
        "trainer_options.solver_options.clip_gradient_norm=1",
        "trainer_options.solver_options.optimizer=lion",
        "train_dataset_options.batch_size=0",
        "train_dataset_options.crop_size=[65]",
        "train_dataset_options.use_two_frames=true",
        "train_dataset_options.cameras_to_use=[front]",
        "train_dataset_options.dataset=wod_pvps_image_panoptic_seg_multicam",
        "train_dataset_options.decode_groundtruth_label=false",
        "train_dataset_options.augmentations.min_scale_factor=2",
        "train_dataset_options.augmentations.autoaugment_policy_name=v0",
        "eval_dataset_options.augmentations={max_scale_factor: 2}",
        "eval_dataset_options=",
        "evaluator_options.eval_steps=0",
        "evaluator_options.raw_panoptic_format=tiff",
        "evaluator_options.transformer_post_processing=maskwise",
    ],
)
def test_a_field_that_cannot_be_honoured_is_refused_by_name(override):
    with pytest.raises(ConfigError, match=f"(?m)^{re.escape(override.partition('=')[0])}: "):
        check_config(tiny_config(override), BOTH)


def test_all_faults_are_reported_together():
    config = tiny_config("trainer_options.precision=half", "model_options.backbone.name=resnet5")
    with pytest.raises(ConfigError, match=r"(?s)Did you mean 'resnet50'.*precision"):
        check_config(config, BOTH)


def test_an_unfilled_placeholder_matters_only_where_the_mode_reads_it():
    config = tiny_config(
        "eval_dataset_options.generated_scenes=", "eval_dataset_options.file_pattern=${VAL}"
    )
    check_config(config, [TRAIN_SPLIT])
    with pytest.raises(ConfigError, match=r"eval_dataset_options.file_pattern: \$\{VAL\}"):
        check_config(config, BOTH)


def test_a_harmless_leftover_is_named():
    config = tiny_config("evaluator_options.stuff_area_limit=9", method="deeplab_v3")
    (note,) = check_config(config, BOTH)
    assert note.startswith("evaluator_options.stuff_area_limit has no effect")


@pytest.mark.usefixtures("placeholders")
@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/**/*.textproto")), ids=lambda p: p.stem)
def test_our_recipes_are_sound(path):
    config = load_config(str(path))
    assert check_config(config, BOTH) == []
    match_class_count(config, stated_classes(config.train_dataset_options))


@pytest.mark.usefixtures("placeholders")
def test_all_of_deeplab2s_configs_are_accepted():
    paths = list(shared("reference/configs").rglob("*.textproto"))
    assert len(paths) == 60
    for path in paths:  # The examples describe a model and no data.
        check_config(load_config(str(path)), () if path.parent.name == "example" else BOTH)


@pytest.mark.parametrize(
    ("dataset", "slots", "levels", "semantic_decoder", "keep_prob"),
    [("cityscapes", 256, 5, False, 0.8), ("coco", 128, 0, True, 0.8), ("ade20k", 128, 0, True, 1)],
)
def test_kmax_variants_become_options(dataset, slots, levels, semantic_decoder, keep_prob):
    path = shared(f"reference/configs/{dataset}/kmax_deeplab/kmax_meta_r50_os32.textproto")
    overrides = [
        "model_options.max_deeplab.pixel_space_head.head_channels=7",
        "model_options.kmax_deeplab.transformer_depths=[1, 1, 1]",
    ]
    model = load_config(str(path), overrides).model_options
    kmax = model.kmax_deeplab
    assert (model.backbone.name, model.backbone.drop_path_schedule) == ("resnet50", "linear")
    assert (kmax.num_mask_slots, len(kmax.pixel_decoder_depths)) == (slots, levels)
    assert kmax.use_auxiliary_semantic_decoder == semantic_decoder
    assert kmax.transformer_drop_path_keep_prob == pytest.approx(keep_prob)
    assert (kmax.pixel_space_head.head_channels, kmax.transformer_depths) == (7, [1, 1, 1])


@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("resnet50_os32_panoptic_deeplab_coco_train_2", "coco/panoptic_deeplab/resnet50_os32"),
        ("kmax_convnext_tiny_coco_train", "coco/kmax_deeplab/kmax_meta_convnext_tiny_os32"),
        (
            "swidernet_sac_1_1_4.5_os16_panoptic_deeplab_cityscapes_trainfine",
            "cityscapes/panoptic_deeplab/swidernet_sac_1_1_4.5_os16",
        ),
    ],
)
def test_a_published_name_describes_the_network_of_deeplab2s_config(name, theirs):
    configs = describe(name), load_config(str(shared(f"reference/configs/{theirs}.textproto")))
    ours, expected = (
        (
            model.WhichOneof("meta_architecture"),
            b.name,
            b.output_stride,
            b.backbone_layer_multiplier,
        )
        for model, b in ((c.model_options, c.model_options.backbone) for c in configs)
    )
    assert ours == expected
    with pytest.raises(ConfigError, match="no model like"):
        describe("resnet50_imagenet1k")
