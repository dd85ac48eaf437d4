"""Small experiments, and what they leave behind."""

import json
from pathlib import Path
from typing import NamedTuple

import tensorflow as tf

from deeplab.config.load import apply_override, parse_config
from deeplab.models.config import imply_inputs
from deeplab.plugins import load_plugins

load_plugins()

MESSAGES = {
    "deeplab_v3": "deeplab_v3 {}",
    "deeplab_v3_plus": 'deeplab_v3_plus { low_level { feature_key: "res2" channels_project: 4 } }',
    "panoptic_deeplab": """panoptic_deeplab {
        low_level { feature_key: "res2" channels_project: 4 }
        semantic_head { head_channels: 8 }
        instance {
          center_head { head_channels: 4 output_channels: 1 }
          regression_head { head_channels: 4 output_channels: 2 }
        }
      }""",
}
OFFSETS = "{ head_channels: 4 output_channels: 2 }"
MESSAGES["motion_deeplab"] = MESSAGES["panoptic_deeplab"].replace(
    "panoptic_deeplab {", f"motion_deeplab {{ motion_head {OFFSETS}"
)
MESSAGES["vip_deeplab"] = (
    MESSAGES["panoptic_deeplab"]
    .replace("instance {", f"instance {{ next_regression_head {OFFSETS}")
    .replace(
        "panoptic_deeplab {",
        "vip_deeplab { depth_head { head_channels: 4 output_channels: 1 "
        "max_value_after_activation: 60 }",
    )
)
VIDEO_METHODS = ("motion_deeplab", "vip_deeplab")
MASK_HEADS = """num_mask_slots: 8 pixel_space_head { head_channels: 8 output_channels: 8 }
      auxiliary_semantic_head { head_channels: 8 }"""
MESSAGES["max_deeplab"] = f"max_deeplab {{ {MASK_HEADS} }}"
MESSAGES["kmax_deeplab"] = f"""kmax_deeplab {{
      {MASK_HEADS} instance_discrimination_sample_k: 16 semantic_sample_k: 3
      pixel_decoder_depths: [1, 1, 1, 1] pixel_decoder_width_multiplier: 0.01
      transformer_depths: [0, 1, 0] transformer_width_multiplier: 0.01
    }}"""
MESSAGES["box_deeplab"] = "box_deeplab { channels: 4 dropout_rate: 0.1 }"
MESSAGES["eomt"] = "eomt { num_queries: 8 num_query_blocks: 2 num_points: 64 }"
MESSAGES["toy"] = 'custom { name: "toy" }'  # See tests/plugins. The quickest by far.
BACKBONES = {
    "max_deeplab": '"max_deeplab_s" transformer_width_multiplier: 0.03 drop_path_keep_prob: 0.8',
    "eomt": '"dinov2_small" transformer { width: 16 depth: 3 heads: 2 trained_side: 4 }',
    "toy": '"toy"',
}
MASK_LOSSES = "pq_style_loss {} mask_id_cross_entropy_loss {} instance_discrimination_loss {}"
LOSSES = {
    "panoptic_deeplab": 'center_loss { name: "mse" } regression_loss { name: "l1" }',
    "max_deeplab": MASK_LOSSES,
    "kmax_deeplab": MASK_LOSSES,
    "box_deeplab": "dice_loss {} box_loss {} quality_loss {}",
    "eomt": "class_loss {} mask_loss {} dice_loss {}",
}
LOSSES["motion_deeplab"] = LOSSES["panoptic_deeplab"] + ' motion_loss { name: "l1" }'
LOSSES["vip_deeplab"] = (
    LOSSES["panoptic_deeplab"]
    + ' next_regression_loss {name: "l1"} depth_loss {name: "depth_loss"}'
)

NARROWING = (
    "stem_width_multiplier: 0.0625 backbone_width_multiplier: 0.03125 "
    "backbone_layer_multiplier: 0.34"
)
DECODER = (
    'decoder { feature_key: "res5" aspp_channels: 8 decoder_channels: 8 atrous_rates: [1, 2, 3] }'
)
TINY = """
experiment_name: "tiny"
model_options {{
  backbone {{
    name: {backbone}
    {narrowing}
  }}
  {decoder}
  {method}
}}
trainer_options {{
  save_checkpoints_steps: 2 save_summaries_steps: 2
  loss_options {{ semantic_loss {{ name: "softmax_cross_entropy" }} {losses} }}
  solver_options {{ training_number_of_steps: 4 base_learning_rate: 0.01 }}
}}
train_dataset_options {{ generated_scenes{{count: 10 size: 40}} batch_size: 2 crop_size: [33, 33] }}
eval_dataset_options {{
  generated_scenes {{ count: 3 size: 40 seed: 1 }} batch_size: 1 crop_size: [49, 49]
}}
"""


def tiny_text(method="panoptic_deeplab"):
    text = TINY.format(
        backbone=BACKBONES.get(method, '"resnet50"'),
        narrowing="" if method in ("toy", "eomt") else NARROWING,
        decoder="" if method in ("box_deeplab", "eomt") else DECODER,
        method=MESSAGES[method],
        losses=LOSSES.get(method, ""),
    )
    if method == "eomt":
        text = text.replace('semantic_loss { name: "softmax_cross_entropy" }', "")
        return text.replace("crop_size", "max_thing_id: 6 crop_size")
    return text.replace("size: 40", "size: 40 frames: 2") if method in VIDEO_METHODS else text


def tiny_config(*overrides, method="panoptic_deeplab"):
    config = parse_config(tiny_text(method))
    for override in overrides:
        apply_override(config, override)
    imply_inputs(config)
    return config


def tiny_flags(*overrides, method="panoptic_deeplab"):
    """Writes the config into the working folder, and returns the flags that name it."""
    Path("tiny.textproto").write_text(tiny_text(method))
    return ["--config_file=tiny.textproto", *(f"--override={item}" for item in overrides)]


def reading(split, pattern):
    """Overrides that point a split of the tiny config at files."""
    return [
        f"{split}_dataset_options.{item}"
        for item in ("generated_scenes=", f"file_pattern={pattern}")
    ]


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def succeeded(self):
        assert self.status == 0, self.err
        return self

    def refused(self, *phrases):
        """A user's mistake: a few lines on stderr that hold all the phrases."""
        assert self.status == 1, self.out
        assert "Traceback" not in self.err
        assert len(self.err.splitlines()) <= 12, self.err
        for phrase in phrases:
            assert str(phrase) in self.err, self.err
        return self


def journal(split, run="runs/tiny"):
    entries = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
    return [entry for entry in entries if entry["split"] == split]


def tensors(prefix):
    """A checkpoint as TensorFlow's own reader sees it."""
    reader = tf.train.load_checkpoint(str(prefix))
    keys = (key for key in reader.get_variable_to_shape_map() if not key.startswith("_"))
    return {key.partition("/.ATTRIBUTES")[0]: reader.get_tensor(key) for key in keys}


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
