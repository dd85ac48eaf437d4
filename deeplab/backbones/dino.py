"""DINOv2 (arXiv:2304.07193) and DINOv3 (arXiv:2508.10104), as a feature pyramid."""

import contextlib
import contextvars
import math
import re
from collections.abc import Iterator, Sequence

import tensorflow as tf

from deeplab.backbones import dino_names
from deeplab.backbones.base import Backbone, BackboneSettings, Features, with_stage_names
from deeplab.layers.activations import relu
from deeplab.layers.conv import ConvNorm
from deeplab.layers.norm import LayerNorm
from deeplab.layers.vit import PatchEmbedding, Shape, TransformerBlock, rotary_angles
from deeplab.ops.resize import Grid
from deeplab.protos.model_pb2 import TransformerOptions
from deeplab.types import Size
from deeplab.weights.pretrained_config import PretrainedConfig
from deeplab.weights.rules import Scheme

_SIZES = {"small": Shape(384, 12, 6), "base": Shape(768, 12, 12), "large": Shape(1024, 24, 16)}
_V2 = {**_SIZES, "giant": Shape(1536, 40, 24, 4096, gated=True)}
_V3 = {
    **_SIZES,
    "small_plus": Shape(384, 12, 6, gated=True),
    "huge_plus": Shape(1280, 32, 20, gated=True),
}
VARIANTS = {
    **{f"dinov2_{size}": shape for size, shape in _V2.items()},
    **{f"dinov2_{size}_registers": shape._replace(registers=4) for size, shape in _V2.items()},
    **{
        f"dinov3_{size}": shape._replace(patch=16, registers=4, rotary=True, epsilon=1e-5)
        for size, shape in _V3.items()
    },
}
TAPS = (0.25, 0.5, 0.75, 1.0)  # The shares of the depth after which tokens are read.
_TOKEN_STRIDE = 16
_DETAIL_WIDTHS = (16, 32, 64)

_given: contextvars.ContextVar[tf.Tensor | None] = contextvars.ContextVar("tokens", default=None)


@contextlib.contextmanager
def given_tokens(tokens: tf.Tensor | None) -> Iterator[None]:
    """Inside, a `Dino` takes these for what its `tokens` would compute."""
    before = _given.set(tokens)
    try:
        yield
    finally:
        _given.reset(before)


def encoded_bytes(variant: str) -> int:
    """Of what `Dino.encode` gives, for each pixel. Zero for other backbones."""
    width = VARIANTS[variant].width if variant in VARIANTS else 0
    return math.ceil(2 * len(TAPS) * width / _TOKEN_STRIDE**2)


def shape_of(variant: str, changes: TransformerOptions) -> Shape:
    return VARIANTS[variant]._replace(**{field.name: v for field, v in changes.ListFields()})


class VisionTransformer(Backbone):
    """The pretrained part, without a `call`."""

    family = "dino"
    is_transformer = True

    def __init__(self, variant: str, settings: BackboneSettings) -> None:
        super().__init__(variant, settings)
        self.shape = shape = shape_of(variant, settings.transformer)
        self.depth, self.embedding = shape.depth, PatchEmbedding(shape)
        last = max(shape.depth - 1, 1)
        self.blocks = [
            TransformerBlock(f"blocks.{n}", shape, settings.keep_prob(n / last))
            for n in range(shape.depth)
        ]
        self.norm = LayerNorm("norm", shape.epsilon)

    def fitted(self, images: tf.Tensor) -> tf.Tensor:
        """Resized so that a patch stands for `stride` pixels."""
        shape = self.shape
        height, width = (math.ceil(s / shape.stride) * shape.patch for s in images.shape[1:3])
        return self.grid.bilinear(images, (height, width))

    def angles(self, patches: Size, queries: int = 0) -> list[tf.Tensor]:
        """A block's argument after the tokens, if it has one."""
        shape, others = self.shape, queries + 1 + self.shape.registers
        depth = shape.width // shape.heads
        return [tf.constant(rotary_angles(patches, others, depth))] if shape.rotary else []

    def layer_of(self, key: str) -> int:
        if block := re.search(r"blocks/(\d+)/", key):
            return int(block[1]) + 1
        return 0 if "embedding/" in key else self.depth

    def adopt(self, conventions: PretrainedConfig) -> None:
        super().adopt(conventions)
        self.embedding.antialias = conventions.antialias

    def schemes(self) -> Sequence[Scheme]:
        return [dino_names.of_transformers(self.shape), dino_names.of_timm(self.shape)]


class Dino(VisionTransformer):
    """The transformer gives `res4` and `res5`. It knows what is where, but only patch by patch,
    so three fresh convolutions on the image give the finer levels: the *detail path*."""

    grid = Grid(32, align_corners=False)

    def __init__(self, variant: str, settings: BackboneSettings) -> None:
        super().__init__(variant, settings)
        self.strides["backbone_output"] = _TOKEN_STRIDE
        self.details = [
            ConvNorm(width, 3, name=f"detail{n}", norm=settings.norm, activation=relu, stride=2)
            for n, width in enumerate(_DETAIL_WIDTHS, start=1)
        ]

    def call(self, images: tf.Tensor) -> Features:
        features, current = {}, images
        for level, detail in enumerate(self.details, start=1):
            current = features[f"res{level}"] = detail(current)
        given = _given.get()
        tokens = self.tokens(images) if given is None else tf.cast(given, images.dtype)
        features["res4"] = features["res5"] = tokens
        if self.strides["res5"] > _TOKEN_STRIDE:
            features["res5"] = tf.nn.avg_pool2d(tokens, 2, strides=2, padding="SAME")
        return with_stage_names(features) | {"backbone_output": tokens[..., -self.shape.width :]}

    def encode(self, image: tf.Tensor) -> tf.Tensor:
        """One uint8 image's `tokens`, in half the bytes."""
        images = tf.cast(self.normalize(image[None]), self.compute_dtype)
        return tf.cast(self.tokens(images)[0], tf.float16)

    def tokens(self, images: tf.Tensor) -> tf.Tensor:
        """One for every 16 x 16 pixels."""
        return self.transform(self.fitted(images))

    def transform(self, images: tf.Tensor) -> tf.Tensor:
        """[B, H / patch, W / patch, C]. The last `width` channels are the published output."""
        shape, others = self.shape, 1 + self.shape.registers
        patches = images.shape[1] // shape.patch, images.shape[2] // shape.patch
        angles = self.angles(patches)
        states = [self.embedding(images)]
        for block in self.blocks:
            states.append(block(states[-1], *angles))
        taps = [self.norm(states[round(share * self.depth)])[:, others:] for share in TAPS]
        return tf.reshape(tf.concat(taps, axis=-1), [-1, *patches, len(taps) * shape.width])

    def is_pretrained(self, key: str) -> bool:
        return not re.search(r"\bdetail\d", key)
