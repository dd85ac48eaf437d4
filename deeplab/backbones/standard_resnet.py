"""The ResNets of torchvision and timm (arXiv:1512.03385), with the stride on the 3x3."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from deeplab.backbones.base import Backbone, BackboneSettings, Features, with_activations
from deeplab.backbones.resnet import plain_stem
from deeplab.backbones.stages import BlockMaker, Blocks, sites
from deeplab.layers.base import Chain
from deeplab.weights.rules import Rule, pytorch_conv_norm

# name: (kind of block, output channels of the first stage, depths)
DESIGNS: dict[str, tuple[BlockMaker, int, tuple[int, ...]]] = {
    "resnet18": (Blocks.basic, 64, (2, 2, 2, 2)),
    "resnet34": (Blocks.basic, 64, (3, 4, 6, 3)),
    "resnet50_standard": (Blocks.bottleneck, 256, (3, 4, 6, 3)),
    "resnet101": (Blocks.bottleneck, 256, (3, 4, 23, 3)),
}


class StandardResNet(Backbone):
    def __init__(self, variant: str, settings: BackboneSettings) -> None:
        super().__init__(variant, settings)
        make_block, width, depths = DESIGNS[variant]
        blocks = Blocks(settings)
        self.stem = plain_stem(blocks)
        self.stages = []
        for level, depth in enumerate(depths, start=2):
            channels = width * 2 ** (level - 2)
            places = sites(depth, max(2 ** (level - 1), 4), 2**level, settings.output_stride)
            members = [make_block(blocks, site, channels) for site in places]
            self.stages.append(Chain(members, f"_stage{level}"))

    def call(self, images: tf.Tensor) -> Features:
        current = self.stem(images)
        features = {"stage1": current}
        # Zero padding is neutral here, as the ReLU has left nothing below zero.
        padded = tf.pad(tf.nn.relu(current), [[0, 0], [1, 1], [1, 1], [0, 0]])
        current = tf.nn.max_pool2d(padded, 3, strides=2, padding="VALID")
        for level, stage in enumerate(self.stages, start=2):
            current = features[f"stage{level}"] = stage(current)
        return with_activations(features, tf.nn.relu)

    def name_rules(self) -> Mapping[str, Sequence[Rule]]:
        units = ["_conv1_bn_act", "_conv2_bn_act", "_conv3_bn"]
        if DESIGNS[self.variant][0] is Blocks.basic:
            units = ["_conv1_bn_act", "_conv2_bn"]
        theirs, ours = "layer{s}.{b}", "_stage{s+1}/_block{b+1}"
        rules = [
            *pytorch_conv_norm("conv1", "bn1", "_stem"),
            *pytorch_conv_norm(
                f"{theirs}.downsample.0", f"{theirs}.downsample.1", f"{ours}/_shortcut"
            ),
            Rule("fc.weight", None),
            Rule("fc.bias", None),
        ]
        for n, unit in enumerate(units, start=1):
            rules += pytorch_conv_norm(f"{theirs}.conv{n}", f"{theirs}.bn{n}", f"{ours}/{unit}")
        return {"timm and torchvision": rules}
