"""What `transformers` and timm call the tensors of DINOv2, DINOv3 and EoMT."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from deeplab.layers.vit import Shape
from deeplab.weights.pretrained_config import PYTORCH_IMAGENET
from deeplab.weights.rules import (
    DEPTHWISE_TO_HWCM,
    Rule,
    Scheme,
    pytorch_layer_norm,
    pytorch_linear,
)

_BLOCK = "blocks/{b}"
_ATTENTION = ("query", "key", "value")
_CLASS_ROW = ((0, 0), (1, 0), (0, 0))


def of_transformers(shape: Shape) -> Scheme:
    rules = [
        Rule("embeddings.cls_token", "embedding/class_token"),
        Rule("embeddings.mask_token", None),
        *[Rule("embeddings.register_tokens", "embedding/registers")] * bool(shape.registers),
    ]
    if shape.rotary:
        rules += pytorch_linear("embeddings.patch_embeddings", "embedding/patches")
        rules += pytorch_layer_norm("norm", "norm")
        block = "layer.{b}"
        layers = {f"attention.{name[0]}_proj": [name] for name in (*_ATTENTION, "out")}
        layers |= {"mlp.up_proj": ["widen"], "mlp.down_proj": ["narrow"]}
        layers |= {"mlp.gate_proj": ["gate"]} if shape.gated else {}
    else:
        rules += pytorch_linear("embeddings.patch_embeddings.projection", "embedding/patches")
        rules += pytorch_layer_norm("layernorm", "norm")
        rules += [Rule("embeddings.position_embeddings", "embedding/positions")]
        block = "encoder.layer.{b}"
        layers = {f"attention.attention.{name}": [name] for name in _ATTENTION}
        layers |= {"attention.output.dense": ["out"], "mlp.fc1": ["widen"], "mlp.fc2": ["narrow"]}
        layers |= {"mlp.weights_in": ["gate", "widen"], "mlp.weights_out": ["narrow"]}
    rules += _block_rules(block, layers, "layer_scale{n}.lambda1")
    conventions = dataclasses.replace(PYTORCH_IMAGENET, antialias=bool(shape.registers))
    return Scheme(rules, r"embeddings\.|(encoder\.)?layer\.", conventions=conventions)


def of_eomt(shape: Shape) -> Scheme:
    """`transformers`' whole model. Its table of positions has no row for the class token."""
    patches = "embeddings.patch_embeddings" + ".projection" * (not shape.rotary)
    positions = "embeddings.position_embeddings.weight"
    theirs, ours = "upscale_block.block.{b}", "head/upscale/{b}"
    rules = [
        Rule("embeddings.cls_token", "embedding/class_token"),
        Rule("embeddings.register_tokens", "embedding/registers" if shape.registers else None),
        Rule(positions, "embedding/positions", edit=lambda v: np.pad(v[None], _CLASS_ROW)),
        *pytorch_linear(patches, "embedding/patches"),
        *pytorch_layer_norm("layernorm", "norm"),
        Rule("query.weight", "head/queries"),
        Rule("attn_mask_probs", "head/masking"),
        Rule("criterion.empty_weight", None),
        *pytorch_linear("class_predictor", "head/classes", (1, 0)),
        *pytorch_linear("mask_head.fc{n}", "head/masks/{n}", (1, 0)),
        Rule(f"{theirs}.conv1.weight", f"{ours}/spread/kernel", edit=_cells_last),
        Rule(f"{theirs}.conv1.bias", f"{ours}/bias"),
        Rule(f"{theirs}.conv2.weight", f"{ours}/mix/depthwise_kernel", DEPTHWISE_TO_HWCM),
        *pytorch_layer_norm(f"{theirs}.layernorm2d", f"{ours}/norm"),
    ]
    layers = {f"attention.{name[0]}_proj": [name] for name in (*_ATTENTION, "out")}
    layers |= {"attention.out_proj": ["out"], "mlp.fc1": ["widen"], "mlp.fc2": ["narrow"]}
    layers |= {"mlp.gate_proj": ["gate"], "mlp.up_proj": ["widen"], "mlp.down_proj": ["narrow"]}
    layers |= {"mlp.weights_in": ["gate", "widen"], "mlp.weights_out": ["narrow"]}
    rules += _block_rules("layers.{b}", layers, "layer_scale{n}.lambda1")
    return Scheme(rules, r"embeddings\.|layers\.", conventions=PYTORCH_IMAGENET)


def _cells_last(kernel: np.ndarray) -> np.ndarray:
    """A transposed convolution's [C, D, 2, 2] as a dense layer's [C, 4 D]."""
    return np.moveaxis(kernel, 1, -1).reshape(len(kernel), -1)


def of_timm(shape: Shape) -> Scheme:
    block, scale = "blocks.{b}", "gamma_{n}" if shape.rotary else "ls{n}.gamma"
    rules = [
        Rule("cls_token", "embedding/class_token"),
        *[Rule("reg_token", "embedding/registers")] * bool(shape.registers),
        *pytorch_linear("patch_embed.proj", "embedding/patches"),
        *pytorch_layer_norm("norm", "norm"),
    ]
    layers = {"attn.qkv": list(_ATTENTION), "attn.proj": ["out"], "mlp.fc2": ["narrow"]}
    if shape.gated and shape.rotary:
        layers |= {"mlp.fc1_g": ["gate"], "mlp.fc1_x": ["widen"]}
    else:
        layers |= {"mlp.fc1": ["gate", "widen"] if shape.gated else ["widen"]}
    if shape.rotary:
        for name in ("query", "value"):  # Most files leave these biases out, as they are zero.
            target = f"{_BLOCK}/{name}/bias"
            rules += [Rule(f"{block}.attn.qkv.weight", target, edit=lambda w: np.zeros(w.shape[1]))]
            rules += [Rule(f"{block}.attn.{name[0]}_bias", target)]
    else:  # With registers, the class token has had its position added.
        widths = [(0, 0), (int(shape.registers > 0), 0), (0, 0)]
        rules += [Rule("pos_embed", "embedding/positions", edit=lambda v: np.pad(v, widths))]
    rules += _block_rules(block, layers, scale)
    conventions = dataclasses.replace(PYTORCH_IMAGENET, antialias=True)
    trunk, names = r"blocks\.|reg_token|pos_embed", r"vit_\w+_dinov\d\w*"
    return Scheme(rules, trunk, conventions=conventions, architectures=names)


def _block_rules(block: str, layers: dict[str, list[str]], scale: str) -> list[Rule]:
    """`layers` lists, for each of theirs, those of ours that it holds one above the other."""
    rules = []
    for n in (1, 2):
        rules += pytorch_layer_norm(f"{block}.norm{n}", f"{_BLOCK}/norm{n}")
        rules += [Rule(f"{block}.{scale.format(n=n)}", f"{_BLOCK}/scale{n}")]
    for theirs, ours in layers.items():
        for name in ours:
            whole = pytorch_linear(f"{block}.{theirs}", f"{_BLOCK}/{name}", (1, 0))
            rules += [_part(rule, name, ours) for rule in whole]
    return rules


def _part(rule: Rule, name: str, names: Sequence[str]) -> Rule:
    return rule._replace(edit=lambda values: np.array_split(values, len(names))[names.index(name)])
