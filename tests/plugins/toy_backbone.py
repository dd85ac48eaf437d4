"""A backbone from another package: one convolution, pooled to every stride of an even grid."""

import tensorflow as tf

from deeplab.backbones.base import Backbone, with_stage_names
from deeplab.backbones.catalog import BACKBONES, Family
from deeplab.layers.activations import relu
from deeplab.layers.conv import ConvNorm
from deeplab.ops.resize import Grid


class ToyBackbone(Backbone):
    grid = Grid(16, align_corners=False)

    def __init__(self, variant, settings):
        super().__init__(variant, settings)
        self.stem = ConvNorm(16, 3, name="_stem", norm=settings.norm, activation=relu)

    def call(self, images):
        features = self.stem(images)
        strides = {name: stride for name, stride in self.strides.items() if "res" in name}
        return with_stage_names(
            {name: tf.nn.avg_pool2d(features, side, side, "SAME") for name, side in strides.items()}
        )


BACKBONES["toy"] = Family(ToyBackbone)
