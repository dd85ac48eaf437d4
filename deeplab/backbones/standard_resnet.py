"""The ResNets of torchvision, timm and the Model Garden (arXiv:1512.03385)."""

from collections.abc import Sequence

import tensorflow as tf

from deeplab.backbones.base import Backbone, BackboneSettings, Features, with_activations
from deeplab.backbones.resnet import plain_stem
from deeplab.backbones.stages import Blocks, block_specs
from deeplab.layers.base import Chain
from deeplab.weights.pretrained_config import MODEL_GARDEN
from deeplab.weights.rules import Scheme, keras_conv_norm, pytorch_conv_norm

# name: (whether its blocks are bottlenecks, depths)
VARIANTS = {
    "resnet18": (False, (2, 2, 2, 2)),
    "resnet34": (False, (3, 4, 6, 3)),
    "resnet50_standard": (True, (3, 4, 6, 3)),
    "resnet101": (True, (3, 4, 23, 3)),
}


class StandardResNet(Backbone):
    family = "standard_resnet"

    def __init__(self, variant: str, settings: BackboneSettings) -> None:
        super().__init__(variant, settings)
        (bottleneck, depths), blocks = VARIANTS[variant], Blocks(settings)
        make_block, width = (blocks.bottleneck, 256) if bottleneck else (blocks.basic, 64)
        self._units = (
            ("_conv1_bn_act", "_conv2_bn_act", "_conv3_bn")
            if bottleneck
            else ("_conv1_bn_act", "_conv2_bn")
        )
        self.stem = plain_stem(blocks)
        self.stages = []
        for level, depth in enumerate(depths, start=2):
            specs = block_specs(depth, max(2 ** (level - 1), 4), 2**level, settings.output_stride)
            members = [make_block(spec, width * 2 ** (level - 2)) for spec in specs]
            self.stages.append(Chain(members, f"_stage{level}"))

    def call(self, images: tf.Tensor) -> Features:
        current = self.stem(images)
        features = {"stage1": current}
        current, padding = tf.nn.relu(current), "SAME"
        if self.conventions.padding != "same":  # Zeros are neutral, after the ReLU.
            current, padding = tf.pad(current, [[0, 0], [1, 1], [1, 1], [0, 0]]), "VALID"
        current = tf.nn.max_pool2d(current, 3, strides=2, padding=padding)
        for level, stage in enumerate(self.stages, start=2):
            current = features[f"stage{level}"] = stage(current)
        return with_activations(features, tf.nn.relu)

    def schemes(self) -> Sequence[Scheme]:
        return [self._torchvision(), self._hugging_face(), self._model_garden()]

    def _torchvision(self) -> Scheme:
        """timm's names too."""
        theirs, ours = "layer{s}.{b}", "_stage{s+1}/_block{b+1}"
        rules = pytorch_conv_norm("conv1", "bn1", "_stem")
        rules += pytorch_conv_norm(
            f"{theirs}.downsample.0", f"{theirs}.downsample.1", f"{ours}/_shortcut"
        )
        for n, unit in enumerate(self._units, start=1):
            rules += pytorch_conv_norm(f"{theirs}.conv{n}", f"{theirs}.bn{n}", f"{ours}/{unit}")
        return Scheme(rules, r"layer\d", [("linear", "fc")], architectures=r"resnet\d+")

    def _hugging_face(self) -> Scheme:
        theirs, ours = "resnet.encoder.stages.{s}.layers.{b}", "_stage{s+2}/_block{b+1}"
        units = {"resnet.embedder.embedder": "_stem", f"{theirs}.shortcut": f"{ours}/_shortcut"}
        units |= {f"{theirs}.layer.{n}": f"{ours}/{unit}" for n, unit in enumerate(self._units)}
        rules = [
            rule
            for source, target in units.items()
            for rule in pytorch_conv_norm(
                f"{source}.convolution", f"{source}.normalization", target
            )
        ]
        return Scheme(rules, r"resnet\.", [("linear", "classifier.1")])

    def _model_garden(self) -> Scheme:
        """Its layers go by position: the stem's two, and then every block in turn."""
        layer = "backbone/layer_with_weights"
        rules = keras_conv_norm(f"{layer}-0", f"{layer}-1", "_stem")
        blocks = (f"{stage.name}/{block.name}" for stage in self.stages for block in stage.steps)
        for position, ours in enumerate(blocks, start=2):
            theirs = f"{layer}-{position}"
            rules += keras_conv_norm(f"{theirs}/_shortcut", f"{theirs}/_norm0", f"{ours}/_shortcut")
            for n, unit in enumerate(self._units, start=1):
                rules += keras_conv_norm(
                    f"{theirs}/_conv{n}", f"{theirs}/_norm{n}", f"{ours}/{unit}"
                )
        return Scheme(rules, layer, [("linear", "model/layer_with_weights-1")], MODEL_GARDEN)
