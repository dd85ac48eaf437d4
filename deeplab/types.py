"""The values that pass between the stages of training and inference.

Shapes use B for the batch, H and W for height and width, and C for classes. A *label* is
`class * divisor + instance`; instance 0 is a stuff region or a crowd of things.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import tensorflow as tf

Size = tuple[int, int]
"""(height, width)."""

TILE_MODES = ("auto", "on", "off")

DEPTH_UNITS = 256
"""Depth is stored as whole numbers, so many to the metre. Zero is unknown."""


class Batch(NamedTuple):
    """All that the host sends to a device for one training step."""

    image: tf.Tensor  # uint8 [B, H, W, 3]
    label: tf.Tensor  # int32 [B, H, W]


class EncodedBatch(NamedTuple):
    """The same, with what a frozen transformer makes of the images."""

    image: tf.Tensor
    label: tf.Tensor
    tokens: tf.Tensor  # float16 [B, H / 16, W / 16, C]


class VideoBatch(NamedTuple):
    """The same for a video model. A frame's neighbour is the one before it or the one after."""

    image: tf.Tensor
    label: tf.Tensor
    neighbour_image: tf.Tensor
    neighbour_label: tf.Tensor
    depth: tf.Tensor | None = None  # int32 [B, H, W], in `DEPTH_UNITS`


AnyBatch = Batch | EncodedBatch | VideoBatch


class EvalBatch(NamedTuple):
    """Whole images, padded at the bottom and right to the largest of the batch."""

    image: tf.Tensor  # uint8 [B, H, W, 3]
    label: tf.Tensor  # int32 [B, H, W]; all void for a split without labels
    size: tf.Tensor  # int32 [B, 2], before padding
    name: tf.Tensor  # string [B]
    example: tf.Tensor  # int64 [B], the position in the source


class DenseOutputs(NamedTuple):
    """Per-pixel predictions. Each method leaves out those that it does not make."""

    semantic_logits: tf.Tensor  # [B, H, W, C]
    center_heatmap: tf.Tensor | None = None  # [B, H, W]
    offset_map: tf.Tensor | None = None  # [B, H, W, 2]: (y, x) pixels to the instance's centre
    frame_offset_map: tf.Tensor | None = None  # The same, to its centre in the frame before
    next_offset_map: tf.Tensor | None = None  # The same, from the next frame's pixels
    depth_pred: tf.Tensor | None = None  # [B, H, W], in metres
    box_map: tf.Tensor | None = None  # [B, H, W, 4]: the instance's box, as `Boxes` encodes it
    box_quality: tf.Tensor | None = None  # [B, H, W]: the logit of that box's expected IoU


VECTOR_OUTPUTS = ("offset_map", "frame_offset_map", "next_offset_map")
"""The fields of `DenseOutputs` whose values change when the image is resized or mirrored."""

MIRROR_SIGNS = {**dict.fromkeys(VECTOR_OUTPUTS, (1.0, -1.0)), "box_map": (1.0, -1.0, 1.0, 1.0)}


class Masks(NamedTuple):
    """The N slots of a mask transformer, on a grid that is coarser than the image."""

    mask_logits: tf.Tensor  # [B, h, w, N]
    class_logits: tf.Tensor  # [B, N, things + stuff + 1], in that order; the last is "no segment"
    embeddings: tf.Tensor  # [B, h, w, D], of unit length before any resizing


class MaskOutputs(NamedTuple):
    masks: Masks
    semantic_logits: tf.Tensor  # [B, h', w', C]; only a training aid
    auxiliary: tuple[Masks, ...] = ()  # Of earlier layers, in training.


class QueryOutputs(NamedTuple):
    """EoMT's Q queries. Each mask stands by itself, with a sigmoid."""

    mask_logits: tf.Tensor  # [B, h, w, Q]
    class_logits: tf.Tensor  # [B, Q, C + 1]: the table's classes less void, and "no segment"
    auxiliary: tuple[tuple[tf.Tensor, tf.Tensor], ...] = ()  # Of earlier blocks, in training.


class LabelMaps(NamedTuple):
    """Post-processed predictions, all [H, W]. Semantic-only models give two of them."""

    semantic: tf.Tensor  # The likeliest class, before instances vote and segments are dropped.
    category: tf.Tensor | None = None  # The class of the pixel's segment, or the ignore label.
    instance: tf.Tensor | None = None  # Above 0 on things, and distinct within a class.
    class_score: tf.Tensor | None = None  # The probability of `category`, else of `semantic`.
    instance_score: tf.Tensor | None = None  # The confidence in `instance`.
    depth: tf.Tensor | None = None  # In metres.
    segment_score: tf.Tensor | None = None  # The chance that the segment is right, once fitted.
