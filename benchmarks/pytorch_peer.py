"""Times Panoptic-DeepLab on ResNet-50 in PyTorch, under bfloat16 and `torch.compile`.

python benchmarks/pytorch_peer.py [BATCH [SIDE]]

The network, losses and optimizer are those of configs/coco/panoptic_deeplab/resnet50_os32. Its
targets are ready on the device, whereas our step also makes them.
"""

import json
import statistics
import sys
import time

import torch
from torch import Tensor, nn
from torch.nn import functional

CLASSES, REPEATS = 134, 20


def conv(
    before: int, after: int, size: int = 1, stride: int = 1, rate: int = 1, groups: int = 1
) -> nn.Sequential:
    layer = nn.Conv2d(before, after, size, stride, size // 2 * rate, rate, groups, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(after), nn.ReLU())


def separable(before: int, after: int) -> nn.Sequential:
    return nn.Sequential(conv(before, before, 5, groups=before), conv(before, after))


def resize(maps: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(maps, like.shape[-2:], mode="bilinear", align_corners=True)


class Bottleneck(nn.Module):
    def __init__(self, before: int, after: int, stride: int) -> None:
        super().__init__()
        width = after // 4
        self.branch = nn.Sequential(
            conv(before, width), conv(width, width, 3, stride), conv(width, after)[:2]
        )
        self.shortcut = conv(before, after, 1, stride)[:2] if before != after else nn.Identity()

    def forward(self, maps: Tensor) -> Tensor:
        return functional.relu(self.branch(maps) + self.shortcut(maps))


class Decoder(nn.Module):
    def __init__(self, width: int, skips: tuple[int, int]) -> None:
        super().__init__()
        dilated = (conv(2048, 256, 3, rate=rate) for rate in (3, 6, 9))
        self.branches = nn.ModuleList([conv(2048, 256), *dilated])
        self.pooled = nn.Sequential(nn.AdaptiveAvgPool2d(1), conv(2048, 256))
        self.project = nn.Sequential(conv(1280, 256), nn.Dropout(0.1))
        self.skips = nn.ModuleList([conv(512, skips[0]), conv(256, skips[1])])
        self.mixers = nn.ModuleList(
            [separable(256 + skips[0], width), separable(width + skips[1], width)]
        )

    def forward(self, features: list[Tensor]) -> Tensor:
        top = features[3]
        context = self.pooled(top).expand(-1, -1, *top.shape[2:])
        maps = self.project(torch.cat([*(branch(top) for branch in self.branches), context], 1))
        for skip, mix, feature in zip(self.skips, self.mixers, features[1::-1], strict=True):
            maps = mix(torch.cat([resize(maps, feature), skip(feature)], 1))
        return maps


class PanopticDeepLab(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.stages, before = conv(3, 64, 7, 2), nn.ModuleList(), 64
        for after, depth in ((256, 3), (512, 4), (1024, 6), (2048, 3)):
            rest = (Bottleneck(after, after, 1) for _ in range(depth - 1))
            self.stages.append(nn.Sequential(Bottleneck(before, after, 2), *rest))
            before = after
        self.semantic, self.instance = Decoder(256, (64, 32)), Decoder(128, (32, 16))
        self.classes = nn.Sequential(separable(256, 256), nn.Conv2d(256, CLASSES, 1))
        self.centers = nn.Sequential(separable(128, 32), nn.Conv2d(32, 1, 1))
        self.offsets = nn.Sequential(separable(128, 32), nn.Conv2d(32, 2, 1))

    def forward(self, images: Tensor, classes: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """The loss. `targets` are the heatmap and the offsets, and `weights` one for each term."""
        maps, features = self.stem(images / 127.5 - 1), []
        for stage in self.stages:
            features.append(maps := stage(maps))
        logits, instance = self.classes(self.semantic(features)), self.instance(features)
        errors = functional.cross_entropy(resize(logits, images), classes, reduction="none")
        hardest = (errors * weights[:, 0]).flatten(1).topk(errors[0].numel() // 5, sorted=False)[0]
        center = (resize(self.centers(instance), images) - targets[:, :1]) ** 2 * weights[:, 1:2]
        offset = (4 * resize(self.offsets(instance), images) - targets[:, 1:]).abs() * weights[
            :, 2:
        ]
        return hardest.mean() + 200 * center.mean() + 0.01 * offset.mean()


def main(batch: int = 16, side: int = 641) -> None:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.backends.cudnn.benchmark = True
    model = PanopticDeepLab().to(device, memory_format=torch.channels_last)
    optimizer, compiled = (
        torch.optim.Adam(model.parameters(), 5e-4, fused=True),
        torch.compile(model),
    )
    images, targets, weights = torch.rand(3, batch, 3, side, side, device=device)
    images = (255 * images).contiguous(memory_format=torch.channels_last)
    classes, times = torch.randint(CLASSES, (batch, side, side), device=device), []
    for _ in range(5 + REPEATS):
        start = time.perf_counter()
        with torch.autocast(device.type, torch.bfloat16):
            loss = compiled(images, classes, targets, weights)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        times.append(time.perf_counter() - start)
        if len(times) == 5 and device.type == "cuda":
            torch.cuda.reset_peak_memory_stats()  # Tuning takes memory that training does not.
    seconds = statistics.median(times[5:])
    figures = {
        "seconds": seconds,
        "spread": (max(times[5:]) - min(times[5:])) / seconds,
        "gigabytes": torch.cuda.max_memory_allocated() / 1e9,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
    }
    print(json.dumps({"resnet50.pytorch": figures}))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
