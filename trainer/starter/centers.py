"""What the video methods add to Panoptic-DeepLab's template."""

import math

import numpy as np

from deeplab.datasets.source import Source
from deeplab.datasets.video import Clips
from deeplab.types import DEPTH_UNITS

_OFFSET_HEAD = "{ head_channels: 32 output_channels: 2 }"
_OFFSET_LOSS = '{ name: "l1" weight: 0.05 }'
_DEPTH_SAMPLE = 20


def extras(recipe: str, training: Source, evaluation: Source) -> dict[str, str]:
    """Values for the template. Refuses data that the recipe could not train on."""
    heads, instance_heads, losses = [], [], []
    has_depth = recipe == "vip_deeplab" and training.has_depth
    if recipe != "panoptic_deeplab":
        for source in (training, evaluation):
            Clips(source, direction=0, depth=has_depth).require_no_known_fault()
    if recipe == "motion_deeplab":
        heads.append(f"motion_head {_OFFSET_HEAD}")
        losses.append(f"motion_loss {_OFFSET_LOSS}")
    if recipe == "vip_deeplab":
        instance_heads.append(f"next_regression_head {_OFFSET_HEAD}")
        losses.append(f"next_regression_loss {_OFFSET_LOSS}")
    if has_depth:
        limit = f"max_value_after_activation: {_farthest(training)}"
        heads.append(f"depth_head {{ head_channels: 32 output_channels: 1 {limit} }}")
        losses.append('depth_loss { name: "depth_loss" weight: 0.5 }')
    return {
        "method": recipe,
        "more_heads": "".join(f"\n    {line}" for line in heads),
        "more_instance_heads": "".join(f"\n      {line}" for line in instance_heads),
        "more_losses": "".join(f"\n    {line}" for line in losses),
    }


def _farthest(source: Source) -> int:
    """In metres, with room for the crops that augmentation shrinks."""
    sample = np.linspace(0, len(source) - 1, min(len(source), _DEPTH_SAMPLE), dtype=int).tolist()
    return math.ceil(1.5 * max(source.depth(n).max() for n in sample) / DEPTH_UNITS) or 1
