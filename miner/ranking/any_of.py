"""Patterns with any of some items: the union of one search for each."""

from collections.abc import Callable

import numpy as np

from miner.engine.collector import Collector
from miner.engine.contract import Deadline, Found, Goal, Search
from miner.engine.selection import by_number, holds_any, take
from miner.ranking.stores import IndexedStore

_MAX_STANDING = 16  # a standing search has memory for every item, so further ones are full searches


class AnyOf:
    """A search for goals with `include_any`."""

    def __init__(self, indexed: IndexedStore, new_search: Callable[[], Search]) -> None:
        self._indexed = indexed
        self._searches = [new_search() for _ in range(_MAX_STANDING)]

    def __call__(self, goal: Goal, deadline: Deadline) -> Found:
        store, items = self._indexed.store, goal.include_any
        collector, worst = Collector(store, goal._replace(closed=False)), None
        for index, item in enumerate(items):
            search = self._searches[index] if index < _MAX_STANDING else self._indexed.search
            include = sorted({*goal.include, item}, key=lambda i: -store.totals[i]["support"])
            if len(include) > goal.max_size:
                continue
            allowed = deadline.within(deadline.left / 2) if index + 1 < len(items) else deadline
            found = search(goal._replace(include=tuple(include), include_any=()), allowed)
            worst = found if not worst or found.threshold > worst.threshold else worst
            itemsets = by_number(found.itemsets, store.names)
            itemsets = take(itemsets, np.flatnonzero(~holds_any(itemsets, items[:index])))
            collector.add(itemsets, itemsets.support, deadline)
        union = collector.finish(worst.threshold if worst else 0)
        return union._replace(limit=worst.limit) if worst and worst.threshold == union.threshold else union
