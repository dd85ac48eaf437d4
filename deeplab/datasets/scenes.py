"""Drawn scenes for trying the runner without a download: overlapping shapes on a landscape."""

import numpy as np

from deeplab.datasets.info import Category, DatasetInfo
from deeplab.datasets.source import Example, Source

SCENE_CLASSES = DatasetInfo(
    categories=(
        Category(1, "sky", is_thing=False),
        Category(2, "field", is_thing=False),
        Category(3, "ball", is_thing=True),
        Category(4, "crate", is_thing=True),
        Category(5, "cone", is_thing=True),
    )
)
_SKY, _FIELD, _BALL, _CRATE, _CONE = range(5)
_COLORS = np.array([(140, 190, 240), (80, 150, 70), (220, 70, 70), (160, 110, 60), (240, 190, 50)])


class SceneSource(Source):
    """Scene n depends only on the seed and n."""

    def __init__(self, *, count: int, size: int, seed: int) -> None:
        self.info = SCENE_CLASSES
        self._count, self._size, self._seed = count, size, seed

    def __len__(self) -> int:
        return self._count

    def place(self, index: int) -> str:
        return f"scene {index} of seed {self._seed}"

    def __getitem__(self, index: int) -> Example:
        if not 0 <= index < self._count:
            raise IndexError(index)
        rng = np.random.default_rng([self._seed, index])
        y, x = np.mgrid[: self._size, : self._size] / self._size
        horizon = rng.uniform(0.3, 0.6) + 0.06 * np.sin(rng.uniform(3, 9) * x + rng.uniform(0, 6))
        classes = np.where(y < horizon, _SKY, _FIELD)
        image = _COLORS[classes] + rng.normal(0, 15, 3)
        label = classes * self.info.label_divisor
        for instance in range(1, rng.integers(3, 7)):
            shape = rng.choice([_BALL, _CRATE, _CONE])
            radius = rng.uniform(0.08, 0.16)
            dy, dx = (y - rng.uniform(0.15, 0.85)) / radius, (x - rng.uniform(0.1, 0.9)) / radius
            inside = {
                _BALL: np.hypot(dy, dx) < 1,
                _CRATE: np.maximum(abs(dy), abs(dx)) < 0.85,
                _CONE: (dy < 1) & (abs(dx) < (dy + 1.2) / 2),
            }[shape]
            shading = 1 - 0.15 * (dy + dx)[inside, None]
            image[inside] = (_COLORS[shape] + rng.normal(0, 20, 3)) * shading
            label[inside] = shape * self.info.label_divisor + instance
        image += rng.normal(0, 6, image.shape)
        pixels = image.clip(0, 255).astype(np.uint8)
        return Example(f"scene_{index:06d}.png", pixels, label.astype(np.int32))
