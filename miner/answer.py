"""Puts a query to an engine, and makes a result of what that finds."""

from dataclasses import replace
from threading import Event
from time import perf_counter

import numpy as np

from miner.amounts import to_amount
from miner.history.history import History
from miner.history.store import Store
from miner.itemsets import head
from miner.native.threads import cores
from miner.patterns import PatternSet
from miner.query import Budget, Query
from miner.search.collector import MAX_ENTRIES
from miner.search.contract import ANY_SIZE, Deadline, Found, Goal, Search
from miner.search.explain import item_parts
from miner.search.selection import empty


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
    return result.above(done, result.reason or _reason(False, result.query, budget, deadline.stop))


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
        min_support=query.min_support or 1,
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
