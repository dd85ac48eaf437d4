"""PyTorch's side of the rows that have one: python -m benchmarks.speed.peer TASK FILE MODE."""

import json
import sys

import numpy as np
import torch

from benchmarks.pytorch_peer import PanopticDeepLab
from benchmarks.speed.timing import measure


def resnet50(batch: str, mode: str) -> list[float]:
    """Seconds per image of Panoptic-DeepLab. Its targets are ready, whereas our step makes them."""
    arrays = np.load(batch)
    model = PanopticDeepLab().to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), 5e-4, fused=True)
    forward = torch.compile(model) if mode == "compiled" else model
    images = torch.tensor(arrays["image"]).permute(0, 3, 1, 2).float()
    classes, (targets, weights) = (
        torch.tensor(arrays["label"] // 256).long(),
        torch.rand(2, *images.shape),
    )

    def step() -> None:
        optimizer.zero_grad()
        forward(images, classes, targets, weights).backward()
        optimizer.step()

    return measure(step, per=len(images))


def eomt(batch: str, mode: str) -> list[float]:
    """Seconds per image of `transformers`' EoMT-S, with its loss, clipping and AdamW."""
    import transformers

    arrays = np.load(batch)
    shape = {"hidden_size": 384, "num_hidden_layers": 12, "num_attention_heads": 6}
    side = arrays["image"].shape[1]
    config = transformers.EomtConfig(**shape, num_blocks=3, num_labels=133, image_size=side)
    model = transformers.EomtForUniversalSegmentation(config).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, weight_decay=0.05, fused=True)
    images = torch.tensor(arrays["image"]).permute(0, 3, 1, 2) / 255
    masks, classes = [], []
    for label in arrays["label"]:
        ids = np.unique(label[label >= 256])  # COCO's class 0 is void.
        masks.append(torch.tensor(label == ids[:, None, None]).float())
        classes.append(torch.tensor(ids // 256 - 1).long())

    def step() -> None:
        optimizer.zero_grad()
        model(images, masks, classes).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.01)
        optimizer.step()

    return measure(step, per=len(images))


if __name__ == "__main__":
    task, *arguments = sys.argv[1:]
    print(json.dumps(globals()[task](*arguments)))
