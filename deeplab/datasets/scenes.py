"""Drawn scenes for trying the runner without a download: overlapping shapes on a landscape."""

import numpy as np

from deeplab.datasets.identity import PhotoId
from deeplab.datasets.info import Category, DatasetInfo
from deeplab.datasets.source import Example, Frame, Source
from deeplab.io.index import FileIndex
from deeplab.types import DEPTH_UNITS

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
_TOP_SPEED = 0.04  # Of a shape along each axis, in image sides per frame.


class SceneSource(Source):
    """Scene n depends only on the seed and n. With `frames`, each scene moves for so many."""

    def __init__(self, *, count: int, size: int, seed: int, frames: int = 0) -> None:
        self.info, self.origins = SCENE_CLASSES, [f"drawn://{seed}"]
        self.is_video = self.has_depth = frames > 0
        self._count, self._size, self._seed, self._frames = count, size, seed, max(frames, 1)

    def __len__(self) -> int:
        return self._count

    def place(self, index: int) -> str:
        return f"scene {index} of seed {self._seed}"

    def identify(self, index: FileIndex) -> list[PhotoId]:
        frames = (self.frame(n) for n in range(self._count))
        names = ((f"scene {self._seed} {scene}", time) for scene, time in frames)
        return [
            PhotoId(f"{scene} {time}", f"{scene} {time}", scene * self.is_video, time)
            for scene, time in names
        ]

    def __getitem__(self, index: int) -> Example:
        return Example(f"scene_{index:06d}.png", *self._draw(index)[:2])

    def frame(self, index: int) -> Frame:
        return Frame(f"{index // self._frames:04d}", index % self._frames)

    def depth(self, index: int) -> np.ndarray:
        return (DEPTH_UNITS * self._draw(index)[2]).astype(np.int32)

    def _draw(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The photo, the label, and the depth: small shapes are far, and so is the horizon."""
        if not 0 <= index < self._count:
            raise IndexError(index)
        scene, time = divmod(index, self._frames)
        rng = np.random.default_rng([self._seed, scene])
        shifts = time * np.random.default_rng([self._seed, scene, 1]).uniform(-1, 1, (7, 2))
        y, x = np.mgrid[: self._size, : self._size] / self._size
        horizon = rng.uniform(0.3, 0.6) + 0.06 * np.sin(rng.uniform(3, 9) * x + rng.uniform(0, 6))
        classes = np.where(y < horizon, _SKY, _FIELD)
        image = _COLORS[classes] + rng.normal(0, 15, 3)
        label = classes * self.info.label_divisor
        depth = np.where(y < horizon, 0, 4 / (abs(y - horizon) + 0.1))
        for instance in range(1, rng.integers(3, 7)):
            shape = rng.choice([_BALL, _CRATE, _CONE])
            radius = rng.uniform(0.08, 0.16)
            center = [rng.uniform(0.15, 0.85), rng.uniform(0.1, 0.9)] + _TOP_SPEED * shifts[
                instance
            ]
            dy, dx = (y - center[0]) / radius, (x - center[1]) / radius
            inside = {
                _BALL: np.hypot(dy, dx) < 1,
                _CRATE: np.maximum(abs(dy), abs(dx)) < 0.85,
                _CONE: (dy < 1) & (abs(dx) < (dy + 1.2) / 2),
            }[shape]
            shading = 1 - 0.15 * (dy + dx)[inside, None]
            image[inside] = (_COLORS[shape] + rng.normal(0, 20, 3)) * shading
            label[inside] = shape * self.info.label_divisor + instance
            depth[inside] = 0.6 / radius
        image += np.roll(rng.normal(0, 6, image.shape), 37 * time)
        return image.clip(0, 255).astype(np.uint8), label.astype(np.int32), depth
