"""Puts a query's patterns in the order of its ranking."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from miner.itemsets import Itemsets, head
from miner.native.arrays import Int64Array, Records
from miner.query import Query
from miner.ranking import chance
from miner.ranking.any_of import AnyOf
from miner.ranking.counts import Counter
from miner.ranking.datasets import Dataset
from miner.ranking.goals import admitted
from miner.ranking.walk import Listing, Ordered, Walk
from miner.search.contract import Deadline, Found, Goal, Limit, Search
from miner.search.result_order import rank
from miner.search.selection import by_name, by_number, empty, numbers_in, take

Outcome = TypeVar("Outcome")

_FEW = 50_000  # patterns that pass a threshold, and can be compared with the window before one by one


class Ranking(NamedTuple):
    """The beginning of a query's list. Its items are places in the searched store's `names.ranked`."""

    itemsets: Itemsets
    bar: int  # ranked by utility, the least that its patterns are proved for
    limit: Limit | None  # None if the list is whole
    measures: dict[str, Records]


class _OutOf(Exception):
    """A budget ran out. The argument is its `Limit`."""


class Ranker:
    """Serves one query. `searched` is `shown`, or a copy of it with the signs that the ranking needs.

    `count(dataset, utility)` gives a counter of patterns in either.
    """

    def __init__(
        self,
        query: Query,
        searched: Dataset,
        shown: Dataset,
        new_search: Callable[[], Search],
        count: Callable[[Dataset, bool], Counter],
    ) -> None:
        self._query, self._searched, self._shown, self._count = query, searched, shown, count
        if query.include_any:
            new_search = partial(AnyOf, searched, new_search)
        self._is_plain = query.rank != "surplus" and not query.max_repeats
        self._is_plain &= not (query.compares and query.has_threshold)
        self._search = new_search() if self._is_plain else None
        self._clear, self._others = Walk(new_search), Walk(new_search)
        self._counts = count(shown, query.compares) if query.rank == "surplus" or query.compares else None

    def rank(self, goal: Goal | None, most: int, deadline: Deadline) -> Ranking:
        """The list, of at most `most` patterns. Without a goal, no pattern can pass."""
        if self._counts:
            self._counts.catch_up()
        if not goal:
            return self._measured(Ranking(empty(), 0, None, {}), deadline)
        self._goal, self._threshold = goal, goal.threshold
        if self._query.compares:
            goal = goal._replace(threshold=1)
        if not self._search:
            return self._measured(self._walk(goal._replace(after_overflow=None), most, deadline), deadline)
        found = self._search(goal._replace(max_patterns=min(most, goal.max_patterns)), deadline)
        itemsets = head(found.itemsets, goal.top_k or len(found.itemsets.utility))
        count = len(itemsets.utility)
        is_whole = count == goal.top_k or found.threshold == goal.threshold
        is_cut = count == goal.top_k or (count and found.limit is Limit.PATTERNS)
        bar = int(itemsets.utility[-1]) if is_cut else found.threshold
        return self._measured(Ranking(itemsets, bar, None if is_whole else found.limit, {}), deadline)

    def _walk(self, goal: Goal, most: int, deadline: Deadline) -> Ranking:
        query, names, stopped = self._query, self._searched.store.names, None
        listing = Listing(names, goal, query.max_repeats, min(goal.top_k or most + 1, most + 1))
        try:
            if query.rank == "surplus" and goal.max_size > 1:
                frequent = goal._replace(min_support=max(goal.min_support, chance.MIN_CLEAR_SUPPORT))
                stopped = self._clear.run(listing, frequent, self._by_surplus, deadline)
            if listing.room and not stopped:
                few = self._passing_threshold(deadline) if query.compares and query.has_threshold else None
                walk = Walk(lambda: few) if few else self._others
                # After a deep search for clear patterns, one deep search is quicker than several layers.
                stopped = walk.run(listing, goal, self._by_utility, deadline, self._clear.depth // 16)
        except _OutOf as error:
            stopped = Found(empty(), 1 + self._searched.store.gains, error.args[0])
        itemsets = listing.itemsets
        itemsets = itemsets._replace(item=names.rank.take(itemsets.item))
        utility = itemsets.utility
        if len(utility) > most:
            stopped = Found(itemsets, int(utility[most]) + 1, Limit.PATTERNS)
        if not stopped:
            return Ranking(itemsets, goal.threshold if listing.room else int(utility[-1]), None, {})
        kept = np.count_nonzero(utility >= stopped.threshold) if query.rank == "utility" else most
        return Ranking(head(itemsets, int(kept)), stopped.threshold, stopped.limit, {})

    def _by_surplus(self, itemsets: Itemsets, has_skipped: bool, deadline: Deadline) -> Ordered:
        chosen = self._passing(itemsets, has_skipped, deadline)
        _, surplus, clear = self._chance(itemsets, deadline)
        chosen = chosen[clear[chosen]]
        chosen = chosen[np.argsort(-surplus[chosen], kind="stable")]
        return Ordered(chosen, surplus[chosen])

    def _by_utility(self, itemsets: Itemsets, has_skipped: bool, deadline: Deadline) -> Ordered:
        chosen = self._passing(itemsets, has_skipped, deadline)
        if self._query.rank == "surplus":
            is_clear = itemsets.support >= chance.MIN_CLEAR_SUPPORT
            is_clear[is_clear] = self._chance(take(itemsets, np.flatnonzero(is_clear)), deadline).clear
            chosen = chosen[~is_clear[chosen]]
        return Ordered(chosen)

    def _passing(self, itemsets: Itemsets, has_skipped: bool, deadline: Deadline) -> Int64Array:
        """The patterns that pass what the search could not check."""
        chosen = np.arange(len(itemsets.utility))
        if self._query.compares and self._query.has_threshold:
            chosen = chosen[self._now(itemsets, deadline)["utility"] >= self._threshold]
        if self._goal.closed and has_skipped:  # the search overlooked the skipped items
            chosen = self._closed(itemsets, chosen, deadline)
        return chosen

    def _closed(self, itemsets: Itemsets, chosen: Int64Array, deadline: Deadline) -> Int64Array:
        return _in_time(self._searched.closed(itemsets, chosen, self._goal.exclude, deadline))

    def _chance(self, itemsets: Itemsets, deadline: Deadline) -> chance.Chance:
        store, sizes = self._searched.store, itemsets.start[1:] - itemsets.start[:-1]
        if len(sizes) and sizes @ (sizes - 1) > self._goal.max_entries:
            raise _OutOf(Limit.PATTERNS)
        assert self._counts
        sums = _in_time(self._counts.of(chance.remainders(itemsets), deadline))
        supports = store.totals["support"][itemsets.item].astype(np.int64)
        return chance.compare(itemsets, sums, supports, store.entries)

    def _now(self, itemsets: Itemsets, deadline: Deadline) -> Records:
        """The counts, in the window alone, of patterns that were found in both windows."""
        assert self._counts
        return _in_time(self._counts.of_named(itemsets, self._searched.store.names.text, deadline))

    def _passing_threshold(self, deadline: Deadline) -> Search | None:
        """If few patterns of the window pass the threshold, a search that knows them all and no others."""
        shown, store, goal = self._shown, self._searched.store, self._goal
        if self._threshold > shown.store.gains:
            return lambda *_: Found(empty(), 1)
        wide = goal._replace(top_k=_FEW, min_support=1, include=(), include_any=(), exclude=(), closed=False)
        found = shown.search(wide, deadline.within(deadline.left / 2))
        if found.threshold > self._threshold or len(found.itemsets.utility) >= _FEW:
            return None
        names = shown.store.names.ranked_text
        sums = _in_time(self._count(self._searched, True).of_named(found.itemsets, names, deadline))
        item = np.maximum(numbers_in(store.names, names), 0)[found.itemsets.item]
        changes = Itemsets(found.itemsets.start, item, sums["utility"].copy(), sums["support"].copy())
        chosen = np.flatnonzero((changes.utility > 0) & admitted(changes, goal))
        chosen = self._closed(changes, chosen, deadline) if goal.closed else chosen
        known = rank(by_name(changes, store.names, 1), chosen, 1).itemsets
        return lambda *_: Found(known, 1)

    def _measured(self, ranking: Ranking, deadline: Deadline) -> Ranking:
        """With the utility and support that the window has, and what the ranking adds."""
        query, itemsets = self._query, ranking.itemsets
        if query.rank == "loss":
            return ranking._replace(itemsets=itemsets._replace(utility=-itemsets.utility))
        if not self._counts:
            return ranking
        numbered = by_number(itemsets, self._searched.store.names)
        try:
            if not query.compares:
                return ranking._replace(measures=self._chance(numbered, deadline.extended())._asdict())
            now = self._now(numbered, deadline.extended())
        except _OutOf as error:
            return self._measured(Ranking(empty(), ranking.bar, error.args[0], {}), deadline)
        utility, support = now["utility"].copy(), now["support"].copy()
        rise = itemsets.utility if query.rank == "rise" else -itemsets.utility
        return ranking._replace(
            itemsets=itemsets._replace(utility=utility, support=support),
            measures={"previous_utility": utility - rise, "previous_support": itemsets.support - support},
        )


def _in_time(outcome: Outcome | None) -> Outcome:
    if outcome is None:
        raise _OutOf(Limit.TIME)
    return outcome
