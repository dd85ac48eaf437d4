"""MaX-DeepLab's matching, PQ-style loss and mask-id loss (arXiv:2012.00759, section 3.2).

Mask logits are [B, P, N] over pixels and slots, and class logits are [B, N, K + 1].
"""

from typing import NamedTuple

import tensorflow as tf

from deeplab.losses.pixel import top_k_mean
from deeplab.losses.segments import Segments
from deeplab.ops.matching import match

_MATCHED_SHARE = 0.75  # The weight of matched slots, against 0.25 for empty ones.
_FLOOR = 1e-5  # Keeps a hopeless match from getting no gradient at all.


class Matching(NamedTuple):
    """Constants for the losses. PQ is a product, so each factor weights the other's loss."""

    slot: tf.Tensor  # int32 [B, M] of each segment; -1 if it is absent, or no slot was left
    mask_weight: tf.Tensor  # [B, M] the matched slot's probability of the right class
    slot_class: tf.Tensor  # int32 [B, N]; K for an empty slot
    class_weight: tf.Tensor  # [B, N] its Dice score, or if empty the share of it that is on void


def similarities(
    segments: Segments, mask_probs: tf.Tensor, class_logits: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """[B, M, N] Dice scores, and probabilities of each segment's class."""
    predicted_area = tf.einsum("bpn,bp->bn", mask_probs, segments.labelled)
    mean_area = (segments.area[..., None] + predicted_area[:, None]) / 2
    class_probs = tf.transpose(tf.nn.softmax(class_logits), [0, 2, 1])
    dice = segments.total(mask_probs) / (mean_area + _FLOOR)
    return dice, tf.gather(class_probs, segments.kinds, batch_dims=1)


def match_slots(segments: Segments, mask_logits: tf.Tensor, class_logits: tf.Tensor) -> Matching:
    probs = tf.nn.softmax(tf.stop_gradient(mask_logits))
    dice, class_prob = similarities(segments, probs, tf.stop_gradient(class_logits))
    slot = match(-dice * class_prob, segments.present)
    pairs = tf.one_hot(slot, probs.shape[-1])  # [B, M, N]
    is_used = tf.reduce_max(pairs, axis=1) > 0
    kinds = tf.reduce_sum(tf.cast(pairs, tf.int32) * segments.kinds[..., None], axis=1)
    on_void = tf.einsum("bpn,bp->bn", probs, 1 - segments.labelled)
    on_void /= tf.reduce_sum(probs, axis=1) + _FLOOR
    mask_weight = tf.maximum(tf.reduce_sum(pairs * class_prob, axis=2), _FLOOR)
    return Matching(
        slot=slot,
        mask_weight=tf.where(slot >= 0, mask_weight, 0),
        slot_class=tf.where(is_used, kinds, class_logits.shape[-1] - 1),
        class_weight=tf.where(
            is_used,
            _MATCHED_SHARE * tf.maximum(tf.reduce_sum(pairs * dice, axis=1), _FLOOR),
            (1 - _MATCHED_SHARE) * tf.maximum(on_void, _FLOOR),
        ),
    )


def class_term(matching: Matching, class_logits: tf.Tensor) -> tf.Tensor:
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(matching.slot_class, class_logits)
    return top_k_mean(losses * matching.class_weight)


def dice_term(segments: Segments, matching: Matching, mask_logits: tf.Tensor) -> tf.Tensor:
    probs, slot = tf.nn.softmax(mask_logits), tf.maximum(matching.slot, 0)
    own_probs = tf.reduce_sum(probs * tf.one_hot(segments.spread(slot, -1), probs.shape[-1]), -1)
    areas = tf.gather(tf.einsum("bpn,bp->bn", probs, segments.covered), slot, batch_dims=1)
    dice = (2 * segments.total(own_probs) + 1) / (areas + segments.area + 1)
    return (
        tf.reduce_sum(matching.mask_weight * (1 - dice), axis=1) * _MATCHED_SHARE / probs.shape[-1]
    )


def mask_id_loss(
    segments: Segments, matching: Matching, mask_logits: tf.Tensor, keep: float = 1.0
) -> tf.Tensor:
    """Cross-entropy of each pixel's slot. Segments for which no slot was left do not count.

    A crowd pixel's target is all zeros. That adds nothing to the value, but the fused op still
    pushes its highest logits down, as it did in the published training runs.
    """
    slot = segments.spread(matching.slot, -1)
    weights = tf.where((segments.index >= 0) & (slot < 0), 0.0, segments.labelled)
    losses = tf.nn.softmax_cross_entropy_with_logits(
        tf.one_hot(slot, mask_logits.shape[-1]), mask_logits
    )
    return top_k_mean(losses * weights, keep)
