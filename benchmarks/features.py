"""Times windows, small streams and options in the library, and finds how low a threshold can go."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from functools import partial
from time import perf_counter
from timeit import repeat

import numpy as np

from benchmarks.cases import load
from benchmarks.quest import Quest
from miner import Budget, Miner, PatternSet, Query
from miner.streams import Streams
from miner.view import View

_BATCH = 1_000


def window_refresh(transactions: int, by_time: bool) -> float:
    """Mean seconds for a batch and the default query, over one turnover of a full window."""
    shop = Quest(seed=5)
    miner = Miner(window=timedelta(milliseconds=transactions) if by_time else transactions)
    data = replace(shop.batch(2 * transactions), times=np.arange(2 * transactions))
    miner.add(data[:transactions])
    miner.patterns()
    started = perf_counter()
    for first in range(transactions, len(data), _BATCH):
        miner.add(data[first : first + _BATCH])
        miner.patterns()
    return (perf_counter() - started) * _BATCH / transactions


def small_streams(count: int) -> float:
    """Seconds for each stream to take 100 baskets and answer the default query."""
    data = replace(Quest(seed=6).batch(100 * count), streams=[str(row % count) for row in range(100 * count)])
    streams, started = Streams([View()]), perf_counter()
    streams.add(data)
    for name in streams:
        streams.patterns("", name)
    return (perf_counter() - started) / count


def extra_cost(transactions: int, closed: bool = False, explain: bool = False) -> float:
    """How many times as long as a plain search at 0.01% it takes to leave out or explain patterns."""
    miner = Miner()
    miner.add(Quest(seed=7).batch(transactions))

    def seconds(closed: bool, explain: bool) -> float:
        search = partial(miner.mine, Query(min_share="0.01%", closed=closed), explain=explain)
        return min(repeat(search, repeat=3, number=1))

    return seconds(closed, explain) / seconds(False, False)


def lowest_complete(
    data: str, high: int, low: int, seconds: float = 10
) -> tuple[PatternSet, float, PatternSet]:
    """Bisects to 0.1%. Returns the last complete result, its seconds, and the result just under it."""
    miner = Miner(budget=Budget(max_seconds=seconds))
    miner.add(load(data))
    results, threshold = {}, high
    while len(results) < 2 or high - low > high / 1000:
        started = perf_counter()
        result = miner.mine(Query(min_utility=Decimal(threshold)))
        results[result.complete] = result, perf_counter() - started
        high, low = (threshold, low) if result.complete else (high, threshold)
        if high - low < 2:
            raise AssertionError(f"the cliff of {data} is not between the given thresholds")
        threshold = (high + low) // 2
    return *results[True], results[False][0]
