"""From pixel features and a memory to masks and their classes (arXiv:2012.00759)."""

import dataclasses
import math

import keras
import tensorflow as tf

from deeplab.decoders.dense import Head
from deeplab.layers.activations import Activation
from deeplab.layers.base import Layer, Role
from deeplab.layers.conv import Conv, ConvNorm
from deeplab.layers.norm import BatchNorm, Norm
from deeplab.types import Masks

_VOID_PRIOR = 0.9  # Most slots stay empty, so a new model starts out believing that.


@dataclasses.dataclass(frozen=True)
class MaskHeadShape:
    classes: int  # Things and stuff; "no segment" is added.
    hidden: int
    embedding: int
    separable: bool
    norm: Norm
    activation: Activation


class MaskHead(Layer):
    """A mask is the product of its slot's vector with every pixel's embedding. All in float32.

    The network's own head is inline; those inside kMaX's layers have a `name`.
    """

    def __init__(self, shape: MaskHeadShape, name: str = "") -> None:
        super().__init__(name or "mask_head")
        self.inline = not name
        prefix, norm = "_" if name else "", shape.norm
        self.embed = Head(
            body_name=f"{prefix}pixel_space_head.conv_block",
            last_name=f"{prefix}pixel_space_head.final_conv",
            hidden=shape.hidden,
            channels=shape.embedding,
            separable=shape.separable,
            norm=norm,
            activation=shape.activation,
        )
        self.embedding_norm = BatchNorm(norm, f"{prefix}pixel_space_feature_batch_norm")
        self.vectors = ConvNorm(shape.embedding, name=f"{prefix}transformer_mask_head", norm=norm)
        self.logit_norm = BatchNorm(norm, f"{prefix}pixel_space_mask_batch_norm", gamma=0.1)
        self.classify = Conv(
            shape.classes + 1,
            name=f"{prefix}transformer_class_head._conv",
            bias=True,
            initializer=keras.initializers.TruncatedNormal(stddev=0.01),
            dtype="float32",
        )
        self.classify.role = Role.MASK_CLASSES
        void_logit = math.log(shape.classes * _VOID_PRIOR / (1 - _VOID_PRIOR))
        self._prior = (0.0,) * shape.classes + (void_logit,)

    def call(self, pixels: tf.Tensor, for_class: tf.Tensor, for_mask: tf.Tensor) -> Masks:
        embeddings = tf.math.l2_normalize(self.embedding_norm(self.embed(pixels)), axis=-1)
        vectors = tf.cast(self.vectors(for_mask), tf.float32)
        logits = tf.einsum("bhwd,bnd->bhwn", embeddings, vectors)
        logits = tf.squeeze(self.logit_norm(logits[..., None]), -1)  # One scale for all slots.
        return Masks(logits, self.classify(for_class) + self._prior, embeddings)
