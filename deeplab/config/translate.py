"""Spells out what a config leaves implied, or what DeepLab2 read from names, as options."""

from deeplab.config import fields
from deeplab.errors import ConfigError
from deeplab.protos.config_pb2 import ExperimentOptions


def translate_config(config: ExperimentOptions) -> None:
    model = config.model_options
    if model.backbone.name != model.backbone.name.lower():
        model.backbone.name = model.backbone.name.lower()
    if model.backbone.name.startswith("kmax_") and model.HasField("max_deeplab"):
        _translate_kmax(config)
    needs = {
        "use_two_frames": model.HasField("motion_deeplab"),
        "use_next_frame": model.HasField("vip_deeplab"),
        "use_depth": model.vip_deeplab.HasField("depth_head"),
    }
    for split in filter(config.HasField, ("train_dataset_options", "eval_dataset_options")):
        for name, is_needed in needs.items():
            if is_needed and not getattr(config, split).HasField(name):
                setattr(getattr(config, split), name, True)


def _translate_kmax(config: ExperimentOptions) -> None:
    """DeepLab2 picks kMaX by its backbone's name, and the variant by its dataset's."""
    model, backbone = config.model_options, config.model_options.backbone
    heeded = ("name", "pretrained_weights", "drop_path_keep_prob", "drop_path_schedule")
    for field, _ in backbone.ListFields():
        if field.name not in heeded and fields.is_changed(backbone, field.name):
            raise ConfigError(
                f"model_options.backbone.{field.name}: DeepLab2 ignores this for {backbone.name}. "
                "Remove it, or write the method as kmax_deeplab { } to have it honoured."
            )
    backbone.name = backbone.name.removeprefix("kmax_")
    backbone.drop_path_schedule = "linear"
    shared_fields = model.max_deeplab.SerializeToString()
    kmax = model.kmax_deeplab
    kmax.SetInParent()
    kmax.MergeFromString(shared_fields)

    dataset = config.train_dataset_options.dataset or config.eval_dataset_options.dataset
    if "cityscapes" in dataset:
        if not kmax.HasField("num_mask_slots"):
            kmax.num_mask_slots = 256
        kmax.pixel_decoder_depths[:] = [1, 5, 1, 1, 1]
        kmax.use_auxiliary_semantic_decoder = False
        kmax.ClearField("auxiliary_low_level")
        model.ClearField("decoder")
    elif "ade20k" in dataset:
        kmax.transformer_drop_path_keep_prob = 1.0
