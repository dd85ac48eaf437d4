"""A method from another package, with outputs and targets of its own: a linear probe."""

from typing import NamedTuple

import tensorflow as tf

from deeplab.layers.base import Role
from deeplab.layers.conv import Conv
from deeplab.methods.base import Method, Network
from deeplab.methods.shared import builders, checks
from deeplab.types import LabelMaps


class Scores(NamedTuple):
    logits: tf.Tensor


class OneHot(NamedTuple):
    classes: tf.Tensor  # All zeros on void.


class Probe(Network):
    def __init__(self, config):
        super().__init__()
        self.encoder = builders.create_backbone(config)
        classes = config.model_options.custom.num_classes
        self.last = Conv(classes, name="semantic_last_layer", bias=True, dtype="float32")
        self.last.role = Role.PIXEL_CLASSES

    def call(self, images, training=False):
        return self.last(self.encoder(self.encoder.normalize(images))["res1"])


class Toy(Method[Scores, OneHot]):
    name, title = "toy", "Toy"
    is_panoptic = False
    loss_names = ("semantic_loss",)

    @classmethod
    def check(cls, validator, *, training):
        checks.check_backbone(validator["model_options"]["backbone"])
        validator["evaluator_options"].reject_if_set("in Toy", "eval_scales", "add_flipped_images")

    def create_network(self):
        return Probe(self._config)

    def forward(self, images, *, training=False):
        logits = self.network(images, training=training)
        return Scores(self.grid.bilinear(logits, tuple(images.shape[1:3])))

    def targets(self, labels, options):
        return OneHot(tf.one_hot(labels // self.info.label_divisor, self.info.num_classes))

    def losses(self, targets, outputs):
        likelihood = targets.classes * tf.nn.log_softmax(outputs.logits)
        return {"semantic_loss": -tf.reduce_mean(tf.reduce_sum(likelihood, -1), (1, 2))}

    def postprocess(self, outputs, size):
        score = tf.reduce_max(tf.nn.softmax(outputs.logits), -1)
        return LabelMaps(tf.argmax(outputs.logits, -1, tf.int32), class_score=score)
