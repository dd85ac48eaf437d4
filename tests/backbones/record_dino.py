"""Records what `transformers` and timm compute for DINO models, so that tests need no PyTorch.

Run it in an environment with both. It rewrites tests/reference/pytorch/dino.npz.
"""

import json
import tempfile
import zlib
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

REAL = {  # On the hub.
    "facebook/dinov2-small": "dinov2_small",
    "facebook/dinov2-with-registers-small": "dinov2_small_registers",
    "timm/vit_small_patch14_dinov2.lvd142m": "dinov2_small",
}
REAL_SIZES = [(518, 518), (210, 350)]
# Two blocks, 32 wide, with random weights. name: (ours, the gate's width, theirs, its options)
V2, V3 = {"image_size": 70}, {"intermediate_size": 128, "num_register_tokens": 4}
GATED = {"use_gated_mlp": True, "hidden_act": "silu"}
TINY = {
    "transformers v2": ("dinov2_small", 0, "Dinov2", V2),
    "transformers v2 gated": ("dinov2_giant", 88, "Dinov2", V2 | {"use_swiglu_ffn": True}),
    "transformers v2 registers": ("dinov2_small_registers", 0, "Dinov2WithRegisters", V2),
    "transformers v3": ("dinov3_small", 0, "DINOv3ViT", V3),
    "transformers v3 gated": ("dinov3_small_plus", 128, "DINOv3ViT", V3 | GATED),
    "timm v2": ("dinov2_small", 0, "vit_small_patch14_dinov2", {}),
    "timm v2 gated": ("dinov2_giant", 88, "vit_giant_patch14_dinov2", {"mlp_ratio": 5.5}),
    "timm v2 registers": ("dinov2_small_registers", 0, "vit_small_patch14_reg4_dinov2", {}),
    "timm v3": ("dinov3_small", 0, "vit_small_patch16_dinov3", {}),
    "timm v3 biased": ("dinov3_small", 0, "vit_small_patch16_dinov3_qkvb", {}),
    "timm v3 gated": ("dinov3_small_plus", 128, "vit_small_plus_patch16_dinov3", {}),
}


def tiny_sizes(ours):
    """The trained size, and one that is shrunk one way and stretched the other."""
    patch = 14 if "v2" in ours else 16
    return [(5 * patch, 5 * patch), (3 * patch, 7 * patch)]


def draw(name, shape):
    values = np.random.default_rng(zlib.crc32(name.encode())).normal(size=shape)
    scale = np.prod(shape[1:]) ** -0.5 if len(shape) in (2, 4) else 0.5
    return (values * scale).astype(np.float32)


def sample(patches):
    """Eight of [N, C] patches, from the first to the last."""
    return patches[np.linspace(0, len(patches) - 1, 8, dtype=int)]


def features(model, size, patch):
    import torch

    image = torch.tensor(draw("image", (*size, 3))).permute(2, 0, 1)[None].double()
    model = model.eval().double()  # So that no rounding of theirs counts against us.
    with torch.no_grad():
        is_timm = hasattr(model, "forward_features")
        tokens = model.forward_features(image) if is_timm else model(image).last_hidden_state
    return sample(tokens[0, -size[0] * size[1] // patch**2 :].float().numpy())


def tiny_of_transformers(stem, options):
    import transformers

    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = getattr(transformers, f"{stem}Config")(**sizes, **options)
    config.patch_size = 14 if "v2" in stem else 16
    with tempfile.TemporaryDirectory() as folder:  # Its files name tensors unlike its modules.
        kind, path = getattr(transformers, f"{stem}Model"), f"{folder}/model.safetensors"
        kind(config).save_pretrained(folder)
        shapes = {name: values.shape for name, values in load_file(path).items()}
        save_file({name: draw(name, shape) for name, shape in shapes.items()}, path)
        return kind.from_pretrained(folder), shapes


def tiny_of_timm(name, options):
    import timm
    import torch

    sizes = {"embed_dim": 32, "depth": 2, "num_heads": 2, "img_size": 70 if "v2" in name else 80}
    model = timm.create_model(name, dynamic_img_size=True, **sizes, **options)
    shapes = {name: tuple(values.shape) for name, values in model.state_dict().items()}
    model.load_state_dict({name: torch.tensor(draw(name, shape)) for name, shape in shapes.items()})
    return model, shapes


def record():
    import timm
    from transformers import AutoModel

    recorded = {}
    for name, (ours, _, theirs, options) in TINY.items():
        model, shapes = (tiny_of_timm if "timm" in name else tiny_of_transformers)(theirs, options)
        recorded[f"{name}/shapes"] = json.dumps(shapes)
        recorded[name] = [
            features(model, size, size[0] // n)
            for size, n in zip(tiny_sizes(ours), (5, 3), strict=True)
        ]
    for name in REAL:
        if name.startswith("timm/"):
            model = timm.create_model(f"hf-hub:{name}", pretrained=True, dynamic_img_size=True)
        else:
            model = AutoModel.from_pretrained(name)
        recorded[name] = [features(model, size, 14) for size in REAL_SIZES]
    np.savez_compressed(Path(__file__).parents[1] / "reference/pytorch/dino.npz", **recorded)


if __name__ == "__main__":
    record()
