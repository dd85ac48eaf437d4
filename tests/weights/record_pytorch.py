"""Records what PyTorch computes, so that the tests need no PyTorch.

Run it in an environment with torch, timm and transformers. It rewrites tests/reference/pytorch/.
"""

import argparse
import collections
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[1] / "reference/pytorch"
SIZES = {"odd": (97, 129), "even": (128, 96)}
MODELS = {
    "timm/resnet18.a1_in1k": "resnet18",
    "timm/resnet50.a1_in1k": "resnet50_standard",
    "timm/mobilenetv3_small_100.lamb_in1k": "mobilenet_v3_small",
    "timm/efficientnet_b0.ra_in1k": "efficientnet_b0",
    "timm/convnext_tiny.fb_in22k_ft_in1k": "convnext_tiny",
    "microsoft/resnet-50": "resnet50_standard",
}


def make_image(size):
    """Coloured blocks under noise: uint8 [1, H, W, 3]."""
    rng = np.random.RandomState(0)
    blocks = rng.uniform(30, 225, (16, 16, 3)).repeat(11, 0).repeat(13, 1)[: size[0], : size[1]]
    return (blocks + rng.uniform(-30, 30, blocks.shape)).astype(np.uint8)[None]


def sample(features):
    """Two corners of [1, H, W, C], where padding shows, and its centre."""
    height, width = features.shape[1:3]
    return features[0, [0, height // 2, -1], [0, width // 2, -1]]


def record_model(repository):
    import timm
    import torch

    is_timm, recorded = repository.startswith("timm/"), {}
    if is_timm:
        model = timm.create_model(f"hf-hub:{repository}", pretrained=True).eval()
    else:
        from transformers import ResNetForImageClassification

        model = ResNetForImageClassification.from_pretrained(repository).eval()
    for name, size in SIZES.items():
        pixels = (make_image(size) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        images = torch.tensor(pixels, dtype=torch.float32).permute(0, 3, 1, 2)
        with torch.no_grad():
            if not is_timm:
                outputs = model(images, output_hidden_states=True)
                logits, features = outputs.logits, outputs.hidden_states[-1]
            elif "convnext" in repository:
                logits, features = model(images), model.stages(model.stem(images))
            else:
                logits, features = model(images), model.forward_features(images)
        recorded[f"{name}/logits"] = logits.numpy()
        recorded[f"{name}/features"] = sample(features.permute(0, 2, 3, 1).numpy())
    np.savez_compressed(FOLDER / f"{repository.replace('/', '_')}.npz", **recorded)


def record_shapes():
    """The names and shapes of the tensors of timm's models whose weights are not tested."""
    import timm

    names = {f"efficientnet_b{n}": f"efficientnet_b{n}" for n in range(8)}
    names |= {"mobilenet_v3_large": "mobilenetv3_large_100", "resnet34": "resnet34"}
    tables = {}
    for ours, theirs in names.items():
        state = timm.create_model(theirs).state_dict()
        tables[ours] = [f"{key} {' '.join(map(str, value.shape))}" for key, value in state.items()]
    np.savez_compressed(FOLDER / "timm_shapes.npz", **tables)


def record_files():
    import torch

    values = torch.arange(24.0)
    tensors = collections.OrderedDict(
        {
            "module.plain": values.reshape(2, 3, 4),
            "module.transposed": values.reshape(4, 6).T,
            "module.slice": values[5:20:3],
            "module.repeated": values[:2].expand(3, 2),
            "module.half": values.half() / 4,
            "module.bfloat16": (values.bfloat16() / 4)[::2],
            "module.parameter": torch.nn.Parameter(values[:3].double()),
            "module.count": torch.tensor(7),
            "module.empty": torch.zeros(0, 3),
        }
    )
    tensors._metadata = {"": {"version": 1}}
    extras = {"epoch": 3, "rate": 0.1, "tags": {"a"}, "note": b"hi", "size": values.shape}
    for name, zipped in (("zip", True), ("legacy", False)):
        content = {**extras, "state_dict": tensors}
        torch.save(content, FOLDER / f"{name}.pth", _use_new_zipfile_serialization=zipped)
    torch.save({"model": tensors}, FOLDER / "protocol4.pth", pickle_protocol=4)
    torch.save({"model": tensors, "args": argparse.Namespace()}, FOLDER / "namespace.pth")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for repository in MODELS:
        record_model(repository)
    record_shapes()
    record_files()
