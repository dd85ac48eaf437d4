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


class Batch(NamedTuple):
    """All that the host sends to a device for one training step."""

    image: tf.Tensor  # uint8 [B, H, W, 3]
    label: tf.Tensor  # int32 [B, H, W]


class EvalBatch(NamedTuple):
    """Whole images, padded at the bottom and right to the largest of the batch."""

    image: tf.Tensor  # uint8 [B, H, W, 3]
    label: tf.Tensor  # int32 [B, H, W]; all void for a split without labels
    size: tf.Tensor  # int32 [B, 2], before padding
    name: tf.Tensor  # string [B]
    example: tf.Tensor  # int64 [B], the position in the source


class DenseOutputs(NamedTuple):
    """Per-pixel predictions. A semantic-only model leaves the last two out."""

    semantic_logits: tf.Tensor  # [B, H, W, C]
    center_heatmap: tf.Tensor | None = None  # [B, H, W]
    offset_map: tf.Tensor | None = None  # [B, H, W, 2]: (y, x) pixels to the instance's centre


class Masks(NamedTuple):
    """The N slots of a mask transformer, on a grid that is coarser than the image."""

    mask_logits: tf.Tensor  # [B, h, w, N]
    class_logits: tf.Tensor  # [B, N, things + stuff + 1], in that order; the last is "no segment"
    embeddings: tf.Tensor  # [B, h, w, D], of unit length before any resizing


class MaskOutputs(NamedTuple):
    masks: Masks
    semantic_logits: tf.Tensor  # [B, h', w', C]; only a training aid
    drafts: tuple[Masks, ...] = ()  # Of earlier layers, in training.


class LabelMaps(NamedTuple):
    """Post-processed predictions, all [H, W]. Semantic-only models give two of them."""

    semantic: tf.Tensor  # The likeliest class, before instances vote and segments are dropped.
    category: tf.Tensor | None = None  # The class of the pixel's segment, or the ignore label.
    instance: tf.Tensor | None = None  # Above 0 on things, and distinct within a class.
    class_score: tf.Tensor | None = None  # The probability of `category`, else of `semantic`.
    instance_score: tf.Tensor | None = None  # The confidence in `instance`.
