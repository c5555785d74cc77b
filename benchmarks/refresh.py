"""Times `add` and `patterns()` against a full search, batch after batch."""

from collections.abc import Iterable
from statistics import mean
from time import perf_counter
from typing import NamedTuple

import numpy as np

from benchmarks.cases import Case, load
from miner import Batch, Miner, PatternSet, Query

BATCHES = 200
_SAMPLES = 10  # full searches for each case


class Timing(NamedTuple):
    patterns: int
    full: float
    refresh: float
    full_searches: int

    @property
    def gain(self) -> float:
        return self.full / self.refresh


def _same(one: PatternSet, other: PatternSet) -> bool:
    names = [np.array(result.names, object)[result.itemsets.item] for result in (one, other)]
    numbers = [(result.itemsets.utility, result.itemsets.support) for result in (one, other)]
    return one.complete and np.array_equal(*names) and np.array_equal(*numbers)


def follow(
    query: Query, history: Batch, batches: Iterable[Batch], window: int | None = None, samples: int = _SAMPLES
) -> Timing:
    """A second miner gets the same batches, and searches in full after some. The answers must agree."""
    batches = list(batches)
    miner, twin = Miner(query, window=window), Miner(query, window=window)
    for each in (miner, twin):
        each.add(history)
    miner.patterns()
    twin.mine(query)
    refreshes, searches = [], []
    every = max(1, len(batches) // samples)
    for index, batch in enumerate(batches):
        started = perf_counter()
        miner.add(batch)
        result = miner.patterns()
        refreshed = perf_counter()
        refreshes.append(refreshed - started)
        twin.add(batch)
        if index % every == every // 2:
            searched = twin.mine(query)
            searches.append(perf_counter() - refreshed)
            if not _same(result, searched):
                raise AssertionError(f"the refresh differs from the full search after batch {index + 1}")
    return Timing(len(result), mean(searches), mean(refreshes), miner.work.full_searches - 1)


def replay(
    case: Case, share: float = 0.001, count: int = BATCHES, windowed: bool = False, samples: int = _SAMPLES
) -> Timing:
    """The end of the data set, in its own order, as `count` batches of `share` of the history before it."""
    data = load(case.data)
    size = max(1, int(len(data) * share / (1 + share * count)))
    first = len(data) - size * count
    batches = (data[at : at + size] for at in range(first, len(data), size))
    return follow(case.query, data[:first], batches, first if windowed else None, samples)
