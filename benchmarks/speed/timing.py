"""Times a piece of work."""

import time
from collections.abc import Callable

_FEWEST_REPEATS = 2


def measure(
    work: Callable[[], object],
    *,
    per: int = 1,
    warm_up: bool = True,
    most: int = 7,
    patience: float = 30,
) -> list[float]:
    """Seconds of each repeat, divided by `per`. Repeats end after `patience` seconds."""
    if warm_up:
        work()
    times: list[float] = []
    while len(times) < min(_FEWEST_REPEATS, most) or (len(times) < most and sum(times) < patience):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return [seconds / per for seconds in times]
