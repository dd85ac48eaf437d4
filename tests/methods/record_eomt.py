"""Records what `transformers` computes for small EoMTs, so that tests need no PyTorch.

Run `python -m tests.methods.record_eomt` in an environment that has it. It rewrites
tests/reference/pytorch/eomt.npz.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from tests.backbones.record_dino import draw

NAMES = ["sky-other-merged", "person", "road", "car"]  # Stuff and things, mixed.
STUFF, SIDE, POINTS = [0, 2], 96, 200
SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "num_blocks": 2,
    "num_queries": 12,
    "image_size": SIDE,
    "train_num_points": POINTS,
    "id2label": dict(enumerate(NAMES)),
}
MODELS = {
    "plain": ("Eomt", {}),
    "gated": ("Eomt", {"use_swiglu_ffn": True, "num_register_tokens": 0, "patch_size": 8}),
    "rotary": ("EomtDinov3", {"intermediate_size": 64, "pos_embed_rescale": None}),
}
PHOTO_SIZES = [(96, 96), (150, 217), (61, 40), (139, 47)]
THRESHOLDS = {"threshold": 0.4, "overlap_mask_area_threshold": 0.1}  # Random masks overlap much.


def weights(shapes, masking):
    tensors = {name: draw(name, shape) for name, shape in shapes.items()}
    for name, values in tensors.items():  # Or all queries, and all pixels, would come out alike.
        values *= 30 if name == "query.weight" else 0.1 if name.endswith("bias") else 1
        if name.endswith("conv2.weight"):
            values -= values.mean(axis=(2, 3), keepdims=True)
    tensors["class_predictor.weight"] *= 4
    tensors["mask_head.fc3.weight"] *= 5
    tensors["criterion.empty_weight"] = np.float32([1] * len(NAMES) + [0.1])
    return tensors | {"attn_mask_probs": np.full(2, masking, np.float32)}


def photo(size):
    rng = np.random.default_rng(size)
    blocks = rng.uniform(30, 225, (12, 12, 3)).repeat(19, 0).repeat(23, 1)[: size[0], : size[1]]
    return (blocks + rng.uniform(-30, 30, blocks.shape)).astype(np.uint8)


def labels():
    """class * 1000 + instance. The first has void, and the second ten segments."""
    maps = np.zeros((2, SIDE, SIDE), np.int32)
    maps[0, 60:], maps[0, 10:50, 20:45], maps[0, :9] = 2000, 1001, 255_000
    for n in range(9):
        maps[1, 8 * n : 8 * n + 20, 10 * n : 10 * n + 9] = (1000, 3000)[n % 2] + n + 1
    return maps


def points(count):
    """[count, 2] of x and y. Every draw of that many gives these."""
    return np.random.default_rng(count).random((count, 2), np.float32)


def record(kind, options, folder):
    import torch
    import transformers

    build = getattr(transformers, f"{kind}ForUniversalSegmentation")
    build(getattr(transformers, f"{kind}Config")(**SMALL, **options)).save_pretrained(folder)
    edges = {"shortest_edge": SIDE, "longest_edge": SIDE}
    (processor := transformers.EomtImageProcessor(size=edges, do_pad=True)).save_pretrained(folder)
    shapes = {name: v.shape for name, v in load_file(folder / "model.safetensors").items()}
    recorded = {"shapes": json.dumps(shapes)}
    recorded |= {path.stem: path.read_text() for path in folder.glob("*.json")}

    def load(masking):
        save_file(weights(shapes, masking), folder / "model.safetensors", {"format": "pt"})
        return build.from_pretrained(folder).eval()

    images = torch.tensor(draw("images", (2, SIDE, SIDE, 3)) * 100).permute(0, 3, 1, 2)
    for masking in (1, 0):
        with torch.no_grad():
            outputs = (model := load(masking))(images)
        recorded[f"{masking}/masks"] = outputs.masks_queries_logits[..., ::5, ::5].numpy()
        recorded[f"{masking}/classes"] = outputs.class_queries_logits.numpy()
    for number, size in enumerate(PHOTO_SIZES):
        with torch.no_grad():
            outputs = model(**processor(images=[photo(size)], return_tensors="pt"))
        (result,) = processor.post_process_panoptic_segmentation(
            outputs, [size], stuff_classes=STUFF, **THRESHOLDS
        )
        recorded[f"{number}/ids"] = result["segmentation"].numpy().astype(np.int8)
        recorded[f"{number}/segments"] = json.dumps(result["segments_info"])

    ids = [np.setdiff1d(label, 255_000) for label in labels()]
    masks = [
        torch.tensor(m == n[:, None, None]).float() for m, n in zip(labels(), ids, strict=True)
    ]
    model, rand = load(masking=1).train(), torch.rand
    torch.rand = lambda *shape, **_: torch.tensor(points(shape[1])).expand(shape).clone()
    loss = model(images, masks, [torch.tensor(n // 1000).long() for n in ids]).loss
    torch.rand = rand
    loss.backward()
    recorded["loss"] = loss.item()
    model.load_state_dict({name: p.grad for name, p in model.named_parameters()}, strict=False)
    model.save_pretrained(folder)  # Which gives them the file's names.
    if not options:
        gradients = load_file(folder / "model.safetensors")
        recorded |= {f"gradients/{name}": values for name, values in gradients.items()}
    return recorded


if __name__ == "__main__":
    everything = {}
    for name, (kind, options) in MODELS.items():
        with tempfile.TemporaryDirectory() as scratch:
            everything |= {
                f"{name}/{k}": v for k, v in record(kind, options, Path(scratch)).items()
            }
    np.savez_compressed(Path(__file__).parents[1] / "reference/pytorch/eomt.npz", **everything)
