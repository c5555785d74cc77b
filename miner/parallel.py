"""Splits one pass over many patterns between threads."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise

MIN_PART = 20_000  # patterns; fewer take less time than waking a thread


@cache
def helpers() -> ThreadPoolExecutor:
    """Threads that stay between calls. It starts another only when all are busy."""
    return ThreadPoolExecutor(sys.maxsize, "search")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=helpers.cache_clear)  # a child has none of the threads


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cuts(count: int, threads: int, weight: float = 1) -> list[int]:
    """Where the parts of range(count) begin, and then `count`. A pattern is `weight` times the usual work."""
    parts = max(1, min(threads, count, int(count * weight) // MIN_PART))
    return [count * part // parts for part in range(parts + 1)]


def in_parts(work: Callable[[int, int], None], bounds: list[int]) -> None:
    """Call `work(begin, end)` for each part, side by side."""
    first, *others = pairwise(bounds)
    futures = [helpers().submit(work, *part) for part in others]
    try:
        work(*first)
    finally:
        if futures:
            wait(futures)
    for future in futures:
        future.result()
