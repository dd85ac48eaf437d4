"""The two decoders of kMaX-DeepLab (arXiv:2207.04044)."""

from collections.abc import Mapping, Sequence

import keras
import tensorflow as tf

from deeplab.backbones.base import BackboneSettings
from deeplab.backbones.stages import Blocks, block_specs
from deeplab.decoders.masks import MaskHead, MaskHeadShape
from deeplab.layers.activations import gelu
from deeplab.layers.attention import whole_heads
from deeplab.layers.base import Block, Chain, Layer
from deeplab.layers.conv import ConvNorm
from deeplab.layers.fuse import Fuse
from deeplab.layers.norm import BatchNorm, LayerNorm, Norm
from deeplab.layers.transformer import TransformerParts, as_sequence
from deeplab.types import Masks


class PixelDecoder(Layer):
    """Refines the backbone's stages from coarse to fine; the first two levels attend."""

    def __init__(self, depths: Sequence[int], *, width: float, norm: Norm) -> None:
        super().__init__("pixel_decoder")
        blocks = Blocks(BackboneSettings(norm), gelu)
        self.norms, self.joins, self.stages = [], [], []
        for level, depth in enumerate(depths):
            channels = whole_heads(512 / 2**level * width)
            make_block = blocks.axial if level < 2 else blocks.bottleneck
            places = block_specs(depth, 32, 32, output_stride=16)  # Every 3x3 is dilated by 2.
            members = [make_block(spec, 4 * channels) for spec in places]
            self.norms.append(LayerNorm(f"_backbone_norms.{level}"))
            self.stages.append(Chain(members, f"_stages.{level}"))
            if level:
                name = f"_skip_connections.{level - 1}"
                self.joins.append(Fuse(name, channels, norm=norm, activation=gelu))

    def call(self, features: Mapping[str, tf.Tensor]) -> list[tf.Tensor]:
        """Un-activated maps, one for each level."""
        maps: list[tf.Tensor] = []
        for level, (norm, stage) in enumerate(zip(self.norms, self.stages, strict=True)):
            skip = norm(features[f"stage{5 - level}"])
            maps.append(stage(self.joins[level - 1]([maps[-1], skip]) if level else skip))
        return maps


class ClusteringLayer(Block):
    """One k-means step: pixels go to their nearest centre, and centres gather their pixels."""

    def __init__(self, name: str, make: TransformerParts, head: MaskHeadShape) -> None:
        super().__init__(name)
        self._make, channels = make, 2 * make.keys
        self.centers_in = make.entry("_memory_conv1_bn_act")
        self.pixels_in = make.entry("_pixel_conv1_bn_act")
        self.assign = MaskHead(head, "_auxiliary_clustering_predictor")
        self.pixel_values = make.projection("_pixel_v_conv_bn", channels)
        self.cluster_norm = BatchNorm(make.norm, "_kmeans_memory_batch_norm_retrieved_value")
        self.cluster_out = make.exit("_kmeans_memory_conv3_bn", channels)
        self.qkv = make.qkv("_memory_qkv_conv_bn")
        self.attention = make.attention("_memory_attention")
        self.attention_out = make.exit("_memory_conv3_bn", channels)
        self.feed_forward = make.feed_forward(channels)

    def call(self, pixels: tf.Tensor, centers: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """The new centres, and then the fields of this step's `Masks`."""
        queries, sequence = self.centers_in(centers), self.pixels_in(gelu(as_sequence(pixels)))
        grid = tf.reshape(sequence, [-1, *pixels.shape[1:3], sequence.shape[-1]])
        masks = self.assign(grid, queries, queries)
        nearest = tf.argmax(as_sequence(masks.mask_logits), axis=-1)
        # In float32, as sums over thousands of pixels can overflow float16.
        members = tf.one_hot(nearest, centers.shape[1])
        values = tf.cast(self.pixel_values(sequence), tf.float32)
        clusters = self.cluster_norm(tf.matmul(members, values, transpose_a=True))

        attended = self.attention(*self._make.split(self.qkv(queries)))
        centers = gelu(centers + self.cluster_out(clusters) + self.attention_out(attended))
        return gelu(centers + self.feed_forward(centers)), *masks


class ClusterDecoder(Layer):
    """Runs `depths[n]` clustering layers on the n-th level of the pixel decoder."""

    def __init__(
        self,
        depths: Sequence[int],
        *,
        slots: int,
        width: float,
        keep_prob: float,
        head: MaskHeadShape,
    ) -> None:
        super().__init__("transformer_decoder")
        make = TransformerParts(
            whole_heads(128 * width), whole_heads(2048 * width), head.norm, gelu, keep_prob
        )
        self._centers_shape = (1, slots, 2 * make.keys)
        self._levels = tuple(level for level, depth in enumerate(depths) for _ in range(depth))
        self.steps = [
            ClusteringLayer(f"_kmax_decoder.{number}._block1_transformer", make, head)
            for number in range(len(self._levels))
        ]
        self.for_class, self.for_mask = (
            ConvNorm(
                2 * make.keys, name=f"_{role}_embedding_projection", norm=head.norm, activation=gelu
            )
            for role in ("class", "mask")
        )

    def build(self, input_shape: Sequence[Sequence[int]]) -> None:
        initializer = keras.initializers.TruncatedNormal(stddev=1)
        self.centers = self.add_weight(self._centers_shape, initializer, name="cluster_centers")

    def call(self, maps: Sequence[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor, tuple[Masks, ...]]:
        """Slot features for classes and for masks, and each layer's own masks."""
        centers, auxiliary = tf.tile(self.centers, [tf.shape(maps[0])[0], 1, 1]), []
        for level, step in zip(self._levels, self.steps, strict=True):
            centers, *masks = step(maps[level], centers)
            auxiliary.append(Masks(*masks))
        return self.for_class(centers), self.for_mask(centers), tuple(auxiliary)
