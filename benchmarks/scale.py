"""Grows one history from a million transactions to ten million. Run it alone: it reads its own memory."""

import json
import resource
from dataclasses import replace
from pathlib import Path
from statistics import mean
from time import perf_counter
from typing import NamedTuple

from benchmarks.quest import Quest
from miner import Miner
from miner.warmup import compile_kernels

_BATCH, _DRAWN = 1_000, 20_000


class Growth(NamedTuple):
    refresh_by_million: list[float]  # mean seconds, from 1 to 2 million, 2 to 3 million, and so on
    slowest: float
    full_searches: int
    bytes_per_entry: float
    peak_bytes_per_entry: float


def _resident() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def _peak() -> int:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024


def grow(millions: int = 10) -> Growth:
    """The default query after every batch of 1,000 orders, which have ids. The whole process is counted."""
    compile_kernels()
    shop, miner, seconds = Quest(seed=4), Miner(), []
    for first in range(0, millions * 1_000_000, _DRAWN):
        drawn = shop.batch(_DRAWN)
        drawn = replace(drawn, ids=[f"o-{number}" for number in range(first, first + _DRAWN)])
        if first < 1_000_000:
            miner.add(drawn)
            continue
        if not seconds:
            miner.patterns()
        for at in range(0, _DRAWN, _BATCH):
            batch, started = drawn[at : at + _BATCH], perf_counter()
            miner.add(batch)
            if not miner.patterns().complete:
                raise AssertionError("a refresh was not complete")
            seconds.append(perf_counter() - started)
    means = [mean(seconds[at : at + 1_000]) for at in range(0, len(seconds), 1_000)]
    entries = miner.size.entries
    return Growth(means, max(seconds), miner.work.full_searches - 1, _resident() / entries, _peak() / entries)


if __name__ == "__main__":
    print(json.dumps(grow()))
