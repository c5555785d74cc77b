"""Compiles the kernels ahead of their first use: `python -m miner.warmup`."""

from dataclasses import replace
from datetime import timedelta
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from miner.batch import INSERT, Batch
from miner.common.amounts import DECIMALS
from miner.common.rows import Rows
from miner.common.stats import Work
from miner.engine.contract import Deadline, Goal
from miner.engine.iihum.lists import Lists
from miner.engine.iihum.refresh.tracker import Tracker
from miner.engine.iihum.refresh.trie import count_gainers
from miner.engine.iihum.search.depth_first import advance
from miner.engine.iihum.search.full import FullSearch
from miner.engine.iihum.search.loading import compiling_search
from miner.formats.files.read import read
from miner.formats.layout import Layout, Pricing
from miner.formats.messages.decoder import Decoder
from miner.ledger.clock import DAY
from miner.ledger.retention import SPARE_ORDERS
from miner.ledger.store import Store
from miner.miner import Miner
from miner.native.jit import is_cached
from miner.query import Budget, Query
from miner.ranking.buyers import Purchases
from miner.spread.merger import Merger
from miner.spread.reporter import Reporter
from miner.streams import Streams
from miner.view import View
from miner.writers.lines import render
from miner.writers.messages import encode


def is_compiled() -> bool:
    """Whether `compile_kernels` has been run."""
    return is_cached(advance) and is_cached(count_gainers)  # the first and the last


def compile_kernels() -> None:
    """Run every path on a few baskets, which compiles its kernels or loads them from the cache."""
    with compiling_search(max_size=None):
        baskets = _read_baskets()
        miner = Miner(Query(), window=20)
        miner.add(baskets)
        for _ in range(2):  # the second keeps counts up to date
            miner.add(baskets[:1])
            miner.patterns()
        list(render(miner.mine(Query(top_k=2, closed=True), explain=True), "jsonl"))
    (plain := Miner()).add(baskets[:-1])
    plain.patterns()  # without the rich basket, the pairs' table serves the patterns that are not clear
    plain.mine(Query(top_k=1, max_size=2))
    Purchases().drop_entries()
    miner.recommend(["1"])
    miner.rules()
    miner.bundle(["1", "2"])
    miner.mine(Query(min_utility=1), Budget(max_patterns=1))  # which looks for an order to blame
    merger = Merger(Query(closed=True), 1, baskets.decimals)
    for _ in range(3):
        merger.merge([Reporter().report(miner, merger.request())])
    _streams(baskets)
    compile_ledger(are_lines=False)
    _refresh(baskets)


def _read_baskets() -> Batch:
    with TemporaryDirectory() as folder:
        path = Path(folder, "baskets.txt")
        path.write_text("1 2 3:9:2 3 4\n" * 200 + "4:9999:9999\n")
        baskets = read(path)
    timed = b'{"id": "1", "time": "2020-01-01T00:00:00Z", "items": [{"item": 1, "name": "a", "utility": 1}]}'
    Decoder(Layout(), Pricing(), baskets.decimals).decode([*encode(baskets[:2]), timed, b""])
    return baskets


def _streams(baskets: Batch) -> None:
    """Small streams, under a count window, with ids."""
    streams, ids = Streams([View(window=20)]), list(map(str, range(len(baskets))))
    for _ in range(2):
        streams.add(replace(baskets, ids=ids, streams=[number[-1] for number in ids]))
    streams.add(replace(baskets, streams=["0"] * len(baskets)))
    streams.patterns("", "0")


def compile_ledger(are_lines: bool) -> None:
    """What edits, time windows and deleting need, so that the first such batch need not wait."""
    size, streams = SPARE_ORDERS, Streams([View(window=timedelta(1)), View(name="count", window=1)])
    rows = Rows(np.arange(size + 1), np.zeros(size, np.int32), np.ones(size, np.int64))
    for turn in range(3):
        ids, times = [f"{turn} {number}" for number in range(size)], np.full(size, turn * DAY)
        batch = Batch(rows, ["1"], DECIMALS, ids=ids, times=times, ops=np.full(size, INSERT, np.uint8))
        batch = replace(batch, are_lines=are_lines, line_ids=ids, ids_are_keys=np.ones(size, np.bool_))
        streams.accept(batch)
    streams.accept(replace(batch, times=times + 1))


def _refresh(baskets: Batch) -> None:
    """A miner this small would not track, so this drives a tracker itself."""
    store, deadline = Store(), Deadline(inf)
    lists, goal = Lists(store, Work()), Goal(threshold=1, max_patterns=100)
    lists.update(store.add(baskets.rows, baskets.names), np.zeros(0, np.int64))
    search = FullSearch(lists, goal)
    search.lower(1, deadline)
    summary = search.summary()
    assert summary
    lists.first_items(summary.itemsets)
    tracker = Tracker(lists, goal, summary)
    lists.update(store.add(baskets[:1].rows, baskets.names), np.zeros(0, np.int64))
    for _ in range(2):  # the second keeps the first one's patterns
        tracker.refresh(goal, deadline)
    tracker.tracked.count_gainers(summary.roots, summary.roots)


if __name__ == "__main__":
    compile_kernels()
