"""Puts a query to an engine, and makes a result of what that finds."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from threading import Event
from time import perf_counter

import numpy as np

from miner.amounts import to_amount
from miner.errors import BadInput
from miner.history.history import History
from miner.history.store import Store
from miner.iihum.engine import ListEngine
from miner.itemsets import head
from miner.native.arrays import Int32Array, Int64Array
from miner.native.threads import cores
from miner.patterns import PatternSet
from miner.query import Budget, Query
from miner.search.collector import MAX_ENTRIES
from miner.search.contract import ANY_SIZE, Deadline, Engine, Found, Goal, Search
from miner.search.explain import item_parts
from miner.search.selection import empty
from miner.stats import Work

Answer = Callable[[Budget, Event | None, bool], PatternSet]  # takes a budget, `stop` and `explain`


class Answers:
    """Answers queries about one history, whose index it is. `query` is the one that is asked most."""

    def __init__(self, history: History, engine: str, query: Query, work: Work) -> None:
        self._history = history
        self.engine: Engine
        if engine == "iihum":
            self.engine = ListEngine(history.store, history.options, work)
        elif engine == "fuup":
            from miner.fuup.engine import TreeEngine

            threshold_for = partial(query.threshold, decimals=history.options.decimals)
            self.engine = TreeEngine(history.store, threshold_for, work)
        else:
            raise BadInput(f"engine is {engine!r}, but must be 'iihum' or 'fuup'")

    @property
    def counters(self) -> dict[str, int]:
        return self.engine.counters

    def update(self, first_row: int, items: Int32Array, removed: Int64Array) -> None:
        self.engine.update(first_row, items, removed)

    def reset(self, store: Store) -> None:
        self.engine.reset(store)

    def once(self, query: Query) -> Answer:
        return partial(answer, self._history, self.engine.search, query)

    def standing(self, query: Query) -> Answer:
        return partial(answer, self._history, self.engine.standing_search(), query)


def answer(
    history: History, search: Search, query: Query, budget: Budget, stop: Event | None, explain: bool
) -> PatternSet:
    store, decimals = history.store, history.options.decimals
    deadline = Deadline(perf_counter() + budget.max_seconds, stop)
    threshold = query.threshold(store.gains, decimals)
    goal = _goal(query, threshold, budget, store, history.options.threads or cores())
    found = search(goal, deadline) if goal else Found(empty(), threshold)
    count = len(found.itemsets.utility)
    itemsets = head(found.itemsets, min(count, query.top_k or count))
    filled = len(itemsets.utility) == query.top_k
    least = int(itemsets.utility[-1]) if filled or (count and found.overflowed) else found.threshold
    is_complete = filled or found.threshold == threshold
    result = PatternSet(
        itemsets=itemsets,
        names=store.names.ranked_text,
        item_support=store.totals["support"][store.names.ranked].astype(np.int64),
        decimals=decimals,
        query=query,
        min_utility=to_amount(least, decimals),
        reason=None if is_complete else _reason(found.overflowed, query, budget, stop),
        transactions=store.transactions,
        total_utility=to_amount(store.net, decimals),
        window=history.ledger.span,
    )
    return _explained(result, store, budget, deadline) if explain else result


def _explained(result: PatternSet, store: Store, budget: Budget, deadline: Deadline) -> PatternSet:
    """If time runs out, only the best patterns are kept."""
    itemsets = result.itemsets._replace(item=store.names.ranked[result.itemsets.item])
    parts, done = item_parts(store, itemsets, deadline)
    result = replace(result, parts=parts)
    if done == len(result):
        return result
    return result.head(done, result.reason or _reason(False, result.query, budget, deadline.stop))


def _goal(query: Query, threshold: int, budget: Budget, store: Store, threads: int) -> Goal | None:
    """None if it is plain that no pattern can pass."""
    numbers, max_size = store.names.numbers, query.max_size or ANY_SIZE
    if (
        threshold > store.gains
        or len(query.include) > max_size
        or not all(i in numbers for i in query.include)
    ):
        return None
    return Goal(
        threshold=threshold,
        top_k=query.top_k,
        min_size=query.min_size or 1,
        max_size=max_size,
        min_support=query.least_support(store.transactions),
        include=tuple(
            sorted((numbers[item] for item in query.include), key=lambda i: -store.totals[i]["support"])
        ),
        exclude=tuple(numbers[item] for item in query.exclude if item in numbers),
        closed=query.closed,
        max_patterns=budget.max_patterns,
        threads=threads,
    )


def _reason(overflowed: bool, query: Query, budget: Budget, stop: Event | None) -> str:
    size = "a smaller --max-size" if query.max_size else "--max-size"
    narrower = (
        f"{size}, a higher --min-support or {'a smaller --top-k' if query.top_k else 'a higher threshold'}"
    )
    if overflowed:
        most = f"--max-patterns {budget.max_patterns}, with {MAX_ENTRIES // 10**6} million items in all"
        return f"the pattern budget ({most}) ran out; try {narrower}"
    if stop and stop.is_set():
        return "the search was stopped early"
    return f"the time budget (--max-seconds {budget.max_seconds:g}) ran out; try {narrower}, or more time"
