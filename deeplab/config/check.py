"""The checks that hold for every method. Methods add their own."""

import math
from collections.abc import Callable, Collection

from deeplab.config import fields
from deeplab.config.validator import ConfigValidator
from deeplab.datasets.builtin import BUILTIN_DATASETS, MULTI_CAMERA_DATASETS
from deeplab.errors import suggest
from deeplab.io.placeholders import PLACEHOLDER, fill

TRAIN_SPLIT, EVAL_SPLIT = "train_dataset_options", "eval_dataset_options"

AUTOAUGMENT_POLICIES = {  # The share of full strength that each name stands for.
    "simple_classification_policy": 1.0,
    "simple_classification_policy_magnitude_scale_0.2": 0.2,
}
LAYERWISE_FIELDS = ("backbone_layer_decay", "backbone_tuned_blocks")
RAW_FORMATS = ("two_channel_png", "three_channel_png", "two_channel_numpy_array")

# The allowed values of numeric fields, by field name. Any number not listed must be 0 or more.
_RANGES: tuple[tuple[str, Callable[[float], bool], str], ...] = (
    (
        "above 0",
        lambda value: value > 0,
        """accumulation_steps aspp_channels atrous_rates
        backbone_layer_multiplier backbone_width_multiplier
        base_learning_rate batch_size batchnorm_epsilon channels channels_project count crop_size
        decoder_channels eval_interval eval_scales head_channels max_nonfinite_steps
        max_scale_factor max_thing_id min_scale_factor nms_kernel num_checkpoints_to_keep
        num_classes output_channels panoptic_label_divisor save_checkpoints_steps
        save_checkpoints_seconds
        save_summaries_steps sigma size std stem_width_multiplier steps steps_per_loop times
        training_number_of_steps max_objects num_mask_slots pixel_decoder_depths
        pixel_decoder_width_multiplier transformer_width_multiplier
        depth epsilon heads hidden_width patch stride trained_side width
        no_object_weight num_points num_queries num_query_blocks""",
    ),
    (
        "above 0 and at most 1",
        lambda value: 0 < value <= 1,
        "backbone_layer_decay drop_path_keep_prob transformer_drop_path_keep_prob top_k_percent",
    ),
    ("between 0 and 1", lambda value: 0 < value < 1, "share"),
    (
        "at least 0 and below 1",
        lambda v: 0 <= v < 1,
        "aspp_dropout_rate batchnorm_momentum dropout_rate ema_decay seed_quality",
    ),
    (
        "from 0 to 1",
        lambda value: 0 <= value <= 1,
        """iou_threshold overlapping_threshold pixel_confidence_threshold
        class_threshold importance_sample_ratio mask_threshold overlap_threshold
        transformer_class_confidence_threshold transformer_class_confidence_threshold_stuff
        transformer_class_confidence_threshold_thing""",
    ),
    (
        "above 0, or -1 for all",
        lambda v: v > 0 or v == -1,
        "backbone_tuned_blocks eval_steps keep_k_centers",
    ),
    ("1 or more", lambda value: value >= 1, "oversample_ratio"),
    ("-1 or more", lambda v: v >= -1, "continuous_eval_timeout use_sac_beyond_stride"),
    ("a number", math.isfinite, "black white id max_resize_value min_resize_value"),
)
_RANGE_OF = {name: (words, test) for words, test, names in _RANGES for name in names.split()}


def check_values(validator: ConfigValidator) -> None:
    for path, owner, field in fields.walk(validator.options):
        words, allowed = _RANGE_OF.get(field.name, ("0 or more", lambda value: value >= 0))
        for value in fields.values_of(owner, field.name):
            if not isinstance(value, str) and not (math.isfinite(value) and allowed(value)):
                validator.refuse(path, f"must be {words}, not {fields.show(value)}.")


def check_placeholders(validator: ConfigValidator, used: Collection[str]) -> None:
    """Refuses an unfilled ${NAME} in the fields whose paths start with one of `used`."""
    for path, owner, field in fields.walk(validator.options):
        if field.type == field.TYPE_STRING and path.startswith(tuple(used)):
            for name in PLACEHOLDER.findall(fill(" ".join(fields.values_of(owner, field.name)))):
                validator.refuse(
                    path,
                    f"${{{name}}} is not filled in. Set the environment variable {name}, "
                    f"or pass --override {path}=VALUE.",
                )


def check_trainer(trainer: ConfigValidator) -> None:
    trainer.choice("precision", ("auto", "float32", "bfloat16", "float16"))
    solver = trainer["solver_options"]
    options = solver.options
    solver.choice("optimizer", ("adam", "adamw", "sgd"))
    solver.choice("learning_policy", ("poly", "cosine"))
    solver.choice("frozen_batchnorm", ("none", "backbone", "all"))
    if options.optimizer != "adamw":
        solver.reject_if_set('without optimizer: "adamw"', "adamw_weight_decay")
    if options.learning_policy == "cosine":
        solver.reject_if_set(
            "on a cosine schedule", "poly_learning_power", "poly_end_learning_rate"
        )
    if not options.backbone_learning_rate_multiplier:
        solver.reject_if_set("on a frozen backbone", *LAYERWISE_FIELDS, "backbone_warmup_steps")
    if options.use_gradient_clipping:
        solver.require(options.clip_gradient_norm > 0, "clip_gradient_norm", "must be above 0.")
    else:
        solver.reject_if_set("without use_gradient_clipping: true", "clip_gradient_norm")
    if options.warmup_steps >= options.training_number_of_steps:
        solver.notes.append(
            f"The run ends within its {options.warmup_steps} warmup_steps, so the learning rate "
            "never reaches base_learning_rate."
        )


def check_evaluator(evaluator: ConfigValidator) -> None:
    evaluator.choice("raw_panoptic_format", RAW_FORMATS)
    if evaluator.options.fit_thresholds:
        fix = "would come before fit_thresholds. Remove either, or use `deeplab predict`."
        evaluator.require(not evaluator.options.save_raw_predictions, "save_raw_predictions", fix)


def check_split(split: ConfigValidator, *, training: bool) -> None:
    options = split.options
    _check_source(split)
    check_sizes(split)
    split.reject_if_set("here, as camera rigs are not supported", "cameras_to_use")
    if not options.increase_small_instance_weights:
        reason = "without increase_small_instance_weights: true"
        split.reject_if_set(reason, "small_instance_threshold")
        if options.small_instance_weight != 1:
            split.warn_if_set(reason, "small_instance_weight")
    if not training:
        split.reject_if_set("in evaluation", "augmentations", "echo")
        return
    split.require(
        options.decode_groundtruth_label, "decode_groundtruth_label", "training needs labels."
    )
    if options.echo.times == 1:
        split["echo"].reject_if_set("while `times` is 1", "steps", "cache_megabytes")
    augmentations = split["augmentations"]
    low, high = augmentations.options.min_scale_factor, augmentations.options.max_scale_factor
    augmentations.require(
        low <= high, "min_scale_factor", f"{low:g} is above the maximum, {high:g}."
    )
    if augmentations.options.autoaugment_policy_name:
        augmentations.choice("autoaugment_policy_name", AUTOAUGMENT_POLICIES)
    paste = augmentations["panoptic_copy_paste"]
    choices = [f"panoptic_copy_paste_{kind}_option" for kind in ("thing", "stuff", "void")]
    for name in choices:
        paste.choice(name, ("all", "random", "none"))
    if not paste.options.panoptic_copy_paste_scale:
        paste.reject_if_set("while panoptic_copy_paste_scale is 0", *choices)


def check_class_table(split: ConfigValidator) -> None:
    options, name = split.options, split.options.dataset
    if name in MULTI_CAMERA_DATASETS:
        split.refuse("dataset", f"{name!r} is a multi-camera dataset, which is not supported.")
    elif name in BUILTIN_DATASETS:
        reason = f"with the built-in dataset {name!r}"
        split.reject_if_set(reason, "categories", "ignore_label", "panoptic_label_divisor")
    elif name and not options.categories:
        split.refuse(
            "dataset",
            f"{name!r} is not a built-in dataset. {suggest(name, BUILTIN_DATASETS)} For your own "
            "data, list its `categories`, or leave `dataset` out and name an annotation file.",
        )
    for category in split.each("categories"):
        category.present("name")


def _check_source(split: ConfigValidator) -> None:
    options = split.options
    if options.HasField("generated_scenes"):
        of_files = ("file_pattern", "image_dir", "label_dir", "labels_ignore_exif", "mask_kind")
        of_classes = ("dataset", "ignore_label", "panoptic_label_divisor", "class_attribute")
        split.reject_if_set("with generated_scenes", *of_files, *of_classes, "mask_encoding")
    else:
        split.present("file_pattern")
        if options.mask_kind:
            split.choice("mask_kind", ("class", "instance"))
        if options.mask_encoding:
            split.choice("mask_encoding", ("values", "colors", "levels"))


def check_photos(photos: ConfigValidator) -> None:
    options = photos.options
    used = len(options.use_bands) or options.bands
    is_stored = all(1 <= band <= (options.bands or band) for band in options.use_bands)
    photos.require(is_stored, "use_bands", "must count the photos' bands from 1.")
    is_paired = len(options.black) == len(options.white) and all(
        black < white for black, white in zip(options.black, options.white, strict=True)
    )
    photos.require(is_paired, "white", "needs a lower `black` for each of its values.")
    fits = len(options.white) in (0, 1, used) or not used
    photos.require(fits, "white", f"must have one value, or one for each of {used} bands.")


def check_sizes(split: ConfigValidator) -> None:
    crop = list(split.options.crop_size)
    split.require(len(crop) == 2, "crop_size", f"must be [height, width], not {crop}.")
    for name in ("min_resize_value", "max_resize_value"):
        sides = list(getattr(split.options, name))
        split.require(len(sides) <= 2, name, f"must be [side] or [height, width], not {sides}.")
