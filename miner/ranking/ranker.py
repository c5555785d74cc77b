"""Puts a query's patterns in the order of its ranking."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from math import inf
from typing import NamedTuple

import numpy as np

from miner.common.itemsets import Itemsets, Patterns, head
from miner.engine.contract import SHORT, Deadline, Found, Goal, Limit, OutOf, Search
from miner.engine.numbering import Numbering
from miner.engine.result_order import rank
from miner.engine.selection import by_name, by_number, empty
from miner.ledger.filters import NO_MARKS
from miner.native.arrays import Int64Array, Records, UInt8Array
from miner.query import Query
from miner.ranking import chance
from miner.ranking.evidence import BundleTests, PatternCounts, known_to, sums_in
from miner.ranking.goals import admitted
from miner.ranking.layers import FIRST_DEPTH, LayeredSearch, Ordered
from miner.ranking.listing import Listing
from miner.ranking.pairs import PairSearch

FEW_PASSING = 50_000  # patterns that pass a threshold, and can be compared with the window before one by one
# Clear patterns come from the pairs while few of those may be clear, and else from a search by utility, which
# then soon has enough. If it has not, the pairs serve after all.
MOST_PAIRS, DEEPEST = 3_000, 100_000
FEW_ROWS = 5_000  # an included item in so few has few patterns, and counting all pairs would be waste


class _Route(Enum):
    """Where the clear patterns come from."""

    FEW_PAIRS = auto()  # the pairs, while at most `MOST_PAIRS` may be clear
    SHALLOW_SEARCH = auto()  # a search by utility, down to `DEEPEST`
    ALL_PAIRS = auto()  # the pairs, since that search did not fill the list
    DEEP_SEARCH = auto()  # a search by utility of any depth, since the pairs do not fit in memory


_BY_PAIRS = _Route.FEW_PAIRS, _Route.ALL_PAIRS


class Ranking(NamedTuple):
    """The beginning of a query's list. Its items are places in the searched store's `names.ranked`."""

    itemsets: Itemsets
    bar: int  # ranked by utility, the least that its patterns are proved for
    limit: Limit | None  # None if the list is whole
    measures: dict[str, Records]


class Sources(NamedTuple):
    """The orders that a ranking looks at. Where two of them are the same, so are their counts."""

    shown: PatternCounts  # those of the window
    searched: PatternCounts  # with the signs that the ranking needs
    tested: PatternCounts  # those in which a pattern must be clear


class Ranker:
    """Serves one query. `pairs` are those of the tested orders, if they are all in one store."""

    def __init__(
        self,
        query: Query,
        sources: Sources,
        new_search: Callable[[], Search],
        pairs: PairSearch | None = None,
    ) -> None:
        self._query, self._sources, self._searched = query, sources, sources.searched.indexed
        self._search = None if query.tests_bundles or query.max_repeats else new_search()
        self._clear, self._others = LayeredSearch(new_search), LayeredSearch(new_search)
        self._bundle_tests = BundleTests(sources.tested, self._searched, query.least_customers)
        self._pairs = pairs if (query.max_size or inf) <= SHORT else None
        self._route = _Route.FEW_PAIRS

    def rank(self, goal: Goal | None, most: int, deadline: Deadline) -> Ranking:
        """The list, of at most `most` patterns. Without a goal, no pattern can pass."""
        if not goal:
            return self._measured(Ranking(empty(), 0, None, {}), deadline)
        self._goal, self._bundle_tests.max_entries = goal, goal.max_entries
        if not self._search:
            goal = goal._replace(threshold=1 if self._query.compares else goal.threshold, after_overflow=None)
            return self._measured(self._list(goal, most, deadline), deadline)
        found = self._search(goal._replace(max_patterns=min(most, goal.max_patterns)), deadline)
        itemsets = head(found.itemsets, goal.top_k or len(found.itemsets.utility))
        count = len(itemsets.utility)
        is_whole = count == goal.top_k or found.threshold == goal.threshold
        is_cut = count == goal.top_k or (count and found.limit is Limit.PATTERNS)
        bar = int(itemsets.utility[-1]) if is_cut else found.threshold
        return self._measured(Ranking(itemsets, bar, None if is_whole else found.limit, {}), deadline)

    def _list(self, goal: Goal, most: int, deadline: Deadline) -> Ranking:
        query, names, stopped = self._query, self._searched.store.names, None
        listing = Listing(names, goal, query.max_repeats, min(goal.top_k or most + 1, most + 1))
        try:
            few = self._passing_threshold(deadline) if query.compares and query.has_threshold else None
            clear, others = (
                (LayeredSearch(lambda: few), LayeredSearch(lambda: few))
                if few
                else (self._clear, self._others)
            )
            if query.tests_bundles and goal.max_size > 1:
                stopped = self._list_clear(listing, clear, goal, deadline)
            if listing.room and not stopped and not query.only_clear:
                stopped = self._list_others(listing, others, goal, deadline)
        except OutOf as error:
            stopped = Found(empty(), 1 + self._searched.store.gains, error.limit)
        itemsets = listing.itemsets
        itemsets = itemsets._replace(item=names.rank.take(itemsets.item))
        utility = itemsets.utility
        if len(utility) > most:
            stopped = Found(itemsets, int(utility[most]) + 1, Limit.PATTERNS)
        if not stopped:
            return Ranking(itemsets, goal.threshold if listing.room else int(utility[-1]), None, {})
        kept = np.count_nonzero(utility >= stopped.threshold) if query.rank == "utility" else most
        return Ranking(head(itemsets, int(kept)), stopped.threshold, stopped.limit, {})

    def _list_clear(
        self, listing: Listing, layers: LayeredSearch, goal: Goal, deadline: Deadline
    ) -> Found | None:
        def test(itemsets: Itemsets) -> UInt8Array:
            failed: UInt8Array = self._bundle_tests.tests(itemsets, deadline)["failed_test"]
            return failed

        listing.begin_order(test)
        goal = goal._replace(min_support=max(goal.min_support, chance.MIN_CLEAR_SUPPORT))
        if not self._pairs:
            return layers.run(listing, goal, self._above_chance, deadline)
        is_narrow = goal.include and self._searched.store.totals[goal.include[-1]]["support"] < FEW_ROWS
        if is_narrow and self._route is _Route.FEW_PAIRS:
            self._route = _Route.SHALLOW_SEARCH
            self._pairs.forget()
        if self._route in _BY_PAIRS and self._list_clear_from_pairs(listing, goal, deadline):
            return None
        if self._route is _Route.SHALLOW_SEARCH:
            shallow = goal._replace(max_patterns=min(goal.max_patterns, DEEPEST))
            stopped = layers.run(listing, shallow, self._above_chance, deadline)
            if not stopped or stopped.limit is Limit.TIME:
                return stopped
            self._route = _Route.ALL_PAIRS
            layers.forget()
            if self._list_clear_from_pairs(listing, goal, deadline):
                return None
        stopped = layers.run(listing, goal, self._above_chance, deadline)
        if stopped and stopped.limit is not Limit.TIME:  # neither fits, and other orders may suit either
            self._route = _Route.FEW_PAIRS
        return stopped

    def _list_clear_from_pairs(self, listing: Listing, goal: Goal, deadline: Deadline) -> bool:
        """If the pairs cannot serve, it turns to a search by utility and returns False."""
        assert self._pairs
        few = MOST_PAIRS * (2 if goal.needs_depth else 1)  # a search by utility then costs more
        most, otherwise = few if self._route is _Route.FEW_PAIRS else inf, _Route.SHALLOW_SEARCH
        marks = goal.marks if self._sources.tested is self._sources.searched else NO_MARKS  # by its numbers
        try:
            patterns = self._pairs.above_chance(goal._replace(marks=marks), most, deadline)
        except OutOf as error:
            if error.limit is not Limit.MEMORY:
                raise
            patterns, otherwise = None, _Route.DEEP_SEARCH
        if patterns is None:
            self._route = otherwise
            self._pairs.forget()
            return False
        found = self._counted(patterns, self._sources.tested.indexed.store.names.text, goal, deadline)
        itemsets = by_number(found, listing.names)
        listing.extend(itemsets, *self._above_chance(itemsets, False, deadline))
        return True

    def _list_others(
        self, listing: Listing, layers: LayeredSearch, goal: Goal, deadline: Deadline
    ) -> Found | None:
        """A clear pattern is in the list by now, or has an item that has used its repeats."""

        def unlisted(itemsets: Itemsets, has_skipped: bool, deadline: Deadline) -> Ordered:
            chosen = self._passing(itemsets, has_skipped, deadline)
            if len(clear.utility):
                (numbering := Numbering()).number(clear)
                chosen = chosen[numbering.number(itemsets)[chosen] >= len(clear.utility)]
            return Ordered(chosen, itemsets.utility[chosen])

        clear, names = listing.itemsets, listing.names
        listing.begin_order()
        is_plain = self._query.rank == "surplus" and goal.max_size > 1 and not goal.marks.required
        if self._pairs and self._route in _BY_PAIRS and is_plain:
            # If the tables ran out last time, the search is needed anyway, and it finds the top patterns too.
            if self._pairs.is_exhausted and layers.is_shallow:
                shallow = goal._replace(max_patterns=min(goal.max_patterns, FIRST_DEPTH))
                if not layers.run(listing, shallow, unlisted, deadline.within(deadline.left / 4)):
                    return None
                self._pairs.is_exhausted = False
            for patterns, bar in self._pairs.above_bar(goal, listing.repeats, deadline):
                itemsets = by_number(
                    self._counted(patterns, names.text, goal._replace(threshold=bar), deadline), names
                )
                listing.extend(itemsets, *unlisted(itemsets, False, deadline))
                if not listing.room or bar == goal.threshold:
                    return None
                if not deadline.left:
                    raise OutOf(Limit.TIME)
        # After a deep search for clear patterns, one deep search is quicker than several layers.
        return layers.run(listing, goal, unlisted, deadline, self._clear.depth // 16)

    def _above_chance(self, itemsets: Itemsets, has_skipped: bool, deadline: Deadline) -> Ordered:
        """In the order of the clear patterns. The listing makes the other tests, as far as it gets."""
        chosen = self._passing(itemsets, has_skipped, deadline)
        figures = self._bundle_tests.chance(itemsets, deadline)
        chosen = chosen[figures["failed_test"][chosen] == chance.CLEAR]
        if self._query.compares:
            return Ordered(chosen, itemsets.utility[chosen])
        surplus = chance.surpluses(itemsets, figures)
        chosen = chosen[np.argsort(-surplus[chosen], kind="stable")]
        return Ordered(chosen, surplus[chosen])

    def _passing(self, itemsets: Itemsets, has_skipped: bool, deadline: Deadline) -> Int64Array:
        """The patterns that pass what the search could not check."""
        chosen = np.arange(len(itemsets.utility))
        if self._query.compares and self._query.has_threshold:
            chosen = chosen[self._now(itemsets, deadline)["utility"] >= self._goal.threshold]
        if self._goal.closed and has_skipped:  # the search overlooked the skipped items
            chosen = self._searched.closed(itemsets, chosen, self._goal, deadline)
        return chosen

    def _now(self, itemsets: Itemsets, deadline: Deadline) -> Records:
        """The counts, in the window alone, of patterns that were found in both windows."""
        return sums_in(self._sources.shown, itemsets, self._searched.store.names.text, deadline)

    def _counted(
        self, patterns: Patterns | Itemsets, names: Sequence[str], goal: Goal, deadline: Deadline
    ) -> Itemsets:
        """What a search for the goal would find among some patterns, whose items index `names`."""
        store = self._searched.store
        known, _ = known_to(store, patterns, names)
        sums = self._sources.searched.sums(known, deadline)
        itemsets = Itemsets(*known, sums["utility"].copy(), sums["support"].copy())
        passes = (itemsets.utility >= goal.threshold) & (np.diff(known.start) >= goal.min_size)
        chosen = np.flatnonzero(passes & admitted(itemsets, goal))
        if goal.closed:
            chosen = self._searched.closed(itemsets, chosen, goal, deadline)
        return rank(by_name(itemsets, store.names, 1), chosen, 1).itemsets

    def _passing_threshold(self, deadline: Deadline) -> Search | None:
        """If few patterns of the window pass the threshold, a search that knows them all and no others."""
        shown, goal = self._sources.shown.indexed, self._goal
        if goal.threshold > shown.store.gains:
            return lambda *_: Found(empty(), 1)
        wide = goal._replace(top_k=FEW_PASSING, min_support=1, marks=NO_MARKS, include=(), closed=False)
        found = shown.search(wide, deadline.within(deadline.left / 2))
        if found.threshold > goal.threshold or len(found.itemsets.utility) >= FEW_PASSING:
            return None
        numbered = by_number(found.itemsets, shown.store.names)
        known = self._counted(numbered, shown.store.names.text, goal._replace(threshold=1), deadline)
        known = by_number(known, self._searched.store.names)  # since ranks can move
        return lambda *_: Found(known._replace(item=self._searched.store.names.rank.take(known.item)), 1)

    def _measured(self, ranking: Ranking, deadline: Deadline) -> Ranking:
        """With the utility and support that the window has, and what the ranking adds."""
        query, itemsets, deadline = self._query, ranking.itemsets, deadline.extended()
        if query.rank == "loss":
            return ranking._replace(itemsets=itemsets._replace(utility=-itemsets.utility))
        if not query.tests_bundles:
            return ranking
        numbered = by_number(itemsets, self._searched.store.names)
        try:
            figures = self._bundle_tests.measures(numbered, deadline)
            now = self._now(numbered, deadline) if query.compares else None
        except OutOf as error:
            return self._measured(Ranking(empty(), ranking.bar, error.limit, {}), deadline)
        if len(pending := np.flatnonzero(figures["failed_test"] == chance.PENDING)):
            return self._measured(Ranking(head(itemsets, pending[0]), ranking.bar, Limit.TIME, {}), deadline)
        measures = chance.measures(figures)
        if now is None:
            return ranking._replace(measures=measures | {"surplus": chance.surpluses(itemsets, figures)})
        utility, support = now["utility"].copy(), now["support"].copy()
        rise = itemsets.utility if query.rank == "rise" else -itemsets.utility
        measures |= {"previous_utility": utility - rise, "previous_support": itemsets.support - support}
        return ranking._replace(
            itemsets=itemsets._replace(utility=utility, support=support), measures=measures
        )
