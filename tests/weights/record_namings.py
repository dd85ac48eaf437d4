"""Records what torchvision and efficientnet_pytorch compute from weights that a test can redraw.

Run `python -m tests.weights.record_namings` in an environment with both. It rewrites
tests/reference/pytorch/namings.npz.
"""

import functools
import json
import zlib

import numpy as np

from tests.weights.record_pytorch import FOLDER, SIZES, make_image

MODELS = {
    "torchvision mobilenet_v3_small": "mobilenet_v3_small",
    "torchvision mobilenet_v3_large": "mobilenet_v3_large",
    "torchvision efficientnet_b0": "efficientnet_b0",
    "torchvision efficientnet_b5": "efficientnet_b5",  # From here on it has another epsilon.
    "torchvision convnext_tiny": "convnext_tiny",
    "efficientnet_pytorch efficientnet-b0": "efficientnet_b0",
    "efficientnet_pytorch efficientnet-b2": "efficientnet_b2",  # It pads for maps of odd sizes.
}


def draw(name, shape):
    values = np.random.default_rng(zlib.crc32(name.encode())).normal(size=shape)
    if len(shape) > 1:
        return np.float32(values * np.prod(shape[1:]) ** -0.5)
    is_scale = name.endswith(("weight", "gamma", "var", "variance"))
    return np.float32(1 + 0.1 * values if is_scale else 0.1 * values)


def record(library, name):
    import efficientnet_pytorch
    import torch
    import torchvision

    if library == "torchvision":
        model = torchvision.models.get_model(name, num_classes=7)
    else:
        model = efficientnet_pytorch.EfficientNet.from_name(name, num_classes=7)
    shapes = {key: list(values.shape) for key, values in model.state_dict().items()}
    model.load_state_dict({key: torch.tensor(draw(key, shape)) for key, shape in shapes.items()})
    pixels = (make_image(SIZES["even"]) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    images = torch.tensor(pixels, dtype=torch.float32).permute(0, 3, 1, 2)
    variances = {}

    def fit_variance(key, norm, inputs):  # Or the image would fade from layer to layer.
        norm.running_var *= variances.setdefault(key, float(inputs[0].square().mean()))

    hooks = [
        layer.register_forward_pre_hook(functools.partial(fit_variance, f"{key}.running_var"))
        for key, layer in model.named_modules()
        if isinstance(layer, torch.nn.BatchNorm2d)
    ]
    with torch.no_grad():
        model.eval()(images)
        for hook in hooks:
            hook.remove()
        trunk = model.features if library == "torchvision" else model.extract_features
        features = trunk(images).permute(0, 2, 3, 1)[..., :32].numpy()
        tables = {"shapes": json.dumps(shapes), "variances": json.dumps(variances)}
        return {**tables, "features": features, "logits": model(images).numpy()}


if __name__ == "__main__":
    everything = {f"{n}/{k}": v for n in MODELS for k, v in record(*n.split()).items()}
    np.savez_compressed(FOLDER / "namings.npz", **everything)
