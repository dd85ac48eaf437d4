"""Work on many files at once. Decoders and file systems release the GIL, so threads do."""

import collections
import concurrent.futures
import os
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Input = TypeVar("Input")
Output = TypeVar("Output")


def map_in_order(
    function: Callable[[Input], Output], inputs: Iterable[Input], threads: int = 0
) -> Iterator[Output]:
    """Like `map`. It runs only a few inputs ahead, so memory does not grow with their number."""
    workers = threads or min(os.cpu_count() or 1, 16)
    if workers == 1:
        yield from map(function, inputs)
        return
    pending: collections.deque[concurrent.futures.Future[Output]] = collections.deque()
    pool = concurrent.futures.ThreadPoolExecutor(workers)
    try:
        for value in inputs:
            pending.append(pool.submit(function, value))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_aside(function: Callable[[Input], Output], inputs: Iterable[Input]) -> Iterator[Output]:
    """Like `map`, but one call is under way in another thread while this one goes on."""
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pending: list[concurrent.futures.Future[Output]] = []
        for value in inputs:
            done = [future.result() for future in pending]
            pending = [pool.submit(function, value)]
            yield from done
        yield from (future.result() for future in pending)
