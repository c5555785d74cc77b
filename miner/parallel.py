"""Splits one pass over many patterns between threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

MIN_PART = 20_000  # patterns; fewer take less time than starting a thread


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cuts(count: int, threads: int, weight: float = 1) -> list[int]:
    """Where the parts of range(count) begin, and then `count`. A pattern is `weight` times the usual work."""
    parts = max(1, min(threads, count, int(count * weight) // MIN_PART))
    return [count * part // parts for part in range(parts + 1)]


def in_parts(work: Callable[[int, int], None], bounds: list[int]) -> None:
    """Call `work(begin, end)` for each part, side by side."""
    first, *others = pairwise(bounds)
    if not others:
        work(*first)
        return
    with ThreadPoolExecutor(len(others)) as pool:
        futures = [pool.submit(work, *part) for part in others]
        work(*first)
    for future in futures:
        future.result()
