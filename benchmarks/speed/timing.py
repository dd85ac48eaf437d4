"""Times a piece of work."""

import time
from collections.abc import Callable

_MOST_REPEATS, _FEWEST_REPEATS, _SECONDS_OF_PATIENCE = 7, 2, 60


def measure(work: Callable[[], object], *, per: int = 1, warm_up: bool = True) -> list[float]:
    """Seconds of each repeat, divided by `per`. Slow work is repeated less."""
    if warm_up:
        work()
    times: list[float] = []
    while len(times) < _FEWEST_REPEATS or (
        len(times) < _MOST_REPEATS and sum(times) < _SECONDS_OF_PATIENCE
    ):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return [seconds / per for seconds in times]
