"""Panoptic copy-paste (arXiv:2206.08948): segments of one crop, laid over another."""

import dataclasses

import tensorflow as tf

from deeplab.datasets.info import DatasetInfo

PADDING = -1
"""The label for the padding of the crop that is copied from. It is never pasted."""


@dataclasses.dataclass(frozen=True)
class CopyPaste:
    """Each kind of segment is pasted always ("all"), by chance ("random") or never ("none")."""

    scale: float  # The size of the second image relative to the first.
    things: str = "random"
    stuff: str = "random"
    void: str = "none"

    def __call__(
        self,
        base: tuple[tf.Tensor, tf.Tensor],
        donor: tuple[tf.Tensor, tf.Tensor],
        info: DatasetInfo,
        seed: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Takes two (image, label) crops of one size, and returns one."""
        (image, label), (donor_image, donor_label) = base, donor
        segments, rows = tf.unique(tf.reshape(donor_label, [-1]))
        classes, numbers = segments // info.label_divisor, segments % info.label_divisor
        is_thing = tf.gather(info.is_thing, tf.maximum(classes, 0))

        # One threshold for all makes every number of chosen segments equally likely.
        draws = tf.random.stateless_uniform([tf.size(segments) + 1], seed)
        policies = {"all": True, "none": False, "random": draws[1:] < draws[0]}
        chosen = tf.where(is_thing, policies[self.things], policies[self.stuff])
        chosen = tf.where(classes == info.ignore_label, policies[self.void], chosen)
        chosen &= segments != PADDING

        # Pasted instances are numbered on from the base's, for as long as numbers last.
        is_instance = chosen & is_thing & (numbers > 0)
        taken = tf.reduce_max(label % info.label_divisor)
        numbers = tf.where(is_instance, taken + tf.cumsum(tf.cast(is_instance, tf.int32)), 0)
        chosen &= numbers < info.label_divisor

        rows = tf.reshape(rows, label.shape)
        pasted = tf.gather(chosen, rows)
        new_label = tf.gather(classes * info.label_divisor + numbers, rows)
        return tf.where(pasted[..., None], donor_image, image), tf.where(pasted, new_label, label)
