"""How fast training goes, and whether its input holds it back."""

import dataclasses
from collections.abc import Callable

_INPUT_BOUND_SHARE = 0.25
_FEWEST_STEPS, _FEWEST_SECONDS = 10, 20.0  # Less may be a passing stall.


@dataclasses.dataclass
class Throughput:
    """Sums over a stretch of steps."""

    steps: int = 0
    seconds: float = 0.0
    seconds_waited: float = 0.0

    def add(self, other: "Throughput") -> None:
        self.steps += other.steps
        self.seconds += other.seconds
        self.seconds_waited += other.seconds_waited

    @property
    def input_wait_share(self) -> float:
        return self.seconds_waited / self.seconds


class InputWatch:
    """Says so, once, if a long stretch of steps has spent much of its time waiting."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._stretch, self._has_spoken = say, Throughput(), False

    def add(self, throughput: Throughput) -> None:
        self._stretch.add(throughput)
        if self._stretch.steps < _FEWEST_STEPS or self._stretch.seconds < _FEWEST_SECONDS:
            return
        share, self._stretch = self._stretch.input_wait_share, Throughput()
        if share > _INPUT_BOUND_SHARE and not self._has_spoken:
            self._has_spoken = True
            self._say(
                f"Input is the limit: {share:.0%} of the time is spent waiting for it. Use more "
                "CPU cores, a local disk, or photos that are no larger than training needs."
            )
