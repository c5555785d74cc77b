"""Puts a query to a dataset, and makes a result of what its engine finds."""

from dataclasses import replace
from threading import Event
from time import perf_counter

from miner.asking.dataset import Dataset
from miner.common.amounts import MAX_TOTAL
from miner.engine.contract import Deadline, Limit
from miner.engine.explain import item_parts
from miner.engine.selection import numbers_in
from miner.errors import option
from miner.ledger.coverage import with_coverage
from miner.native.threads import thread_count
from miner.patterns import PatternSet
from miner.query import Budget, Query
from miner.ranking.evidence import LocalCounts
from miner.ranking.goals import make_goal
from miner.ranking.pairs import PairSearch
from miner.ranking.ranker import Ranker, Sources
from miner.ranking.reasons import long_order_note, out_of_memory, reason
from miner.ranking.results import make_result

_SIGNS = {"loss": (-1,), "rise": (1, -1), "fall": (-1, 1)}  # for the window, and the one before


class QueryStores:
    """A query's transactions: as shown, with the signs that it searches for, and as tested for bundles."""

    def __init__(self, dataset: Dataset, query: Query) -> None:
        self.dataset, self._compares = dataset, query.compares
        self.shown = dataset.part(query.period)
        self.searched = dataset.part(query.period, _SIGNS.get(query.rank or "", (1,)))
        self.tested = dataset.part(query.period, (0, 1)) if query.rank == "fall" else self.shown

    def counts(self) -> list[LocalCounts]:
        """New counts of the shown, the searched and the tested transactions."""
        stores = self.shown, self.searched, self.tested
        counts = {store: LocalCounts(store) for store in set(stores)}
        return [counts[store] for store in stores]

    def catch_up(self, budget: Budget) -> str | None:
        """Returns why they cannot be searched, if so."""
        windows = [self.dataset.history.store, self.dataset.previous.store] if self._compares else []
        if sum(2 * store.gains - store.net for store in windows) > MAX_TOTAL:
            return (
                "the two windows' amounts together are too large to add exactly; try fewer "
                f"{option('decimals')}"
            )
        for store in self.shown, self.searched, self.tested:
            if not store.catch_up(budget.max_bytes):
                return (
                    f"{out_of_memory(budget)} while the orders were being copied; try a shorter window or "
                    "period"
                )
        return None

    def describe(self, row: int) -> str:
        """Names the order in a row of the searched store."""
        origin, row = self.searched.origin_of(row)
        return (self.dataset.previous if origin else self.dataset.history).describe(row)


class StandingQuery:
    """A query that is answered again and again, at a cost that follows what was added in between.

    One that is asked only `once` keeps nothing for a next time.
    """

    def __init__(self, dataset: Dataset, query: Query, once: bool = False) -> None:
        self._dataset, self.query, self._is_asked_once = dataset, query, once
        self._ranker: Ranker | None = None

    @property
    def dataset(self) -> Dataset:
        return self._dataset

    def patterns(
        self, budget: Budget | None = None, stop: Event | None = None, *, explain: bool = False
    ) -> PatternSet:
        """The answer to the standing query, refreshed incrementally.

        Setting `stop` ends a search early. `explain` adds each item's part of the utility.
        """
        shared = self.dataset.shared
        with shared.turn:
            result = self.search(budget or shared.budget, stop, explain)
            with shared.rows:
                result = with_coverage(result, *self.dataset.history.coverages(self.query.compares))
        return result.labelled(shared.labels) if shared.labels else result

    def search(self, budget: Budget, stop: Event | None, explain: bool) -> PatternSet:
        """The same, without labels and without a word on the orders that the window lacks."""
        if not self._ranker or self._stores.dataset is not self.dataset:
            self._ranker = self._new_ranker()
        with self.dataset.searching(self.query):
            return self._rank(
                self._ranker, budget, Deadline(perf_counter() + budget.max_seconds, stop), explain
            )

    def _new_ranker(self) -> Ranker:
        with self.dataset.reading():
            self._stores = QueryStores(self.dataset, self.query)
        engine = self._stores.searched.engine
        new_search = (lambda: engine.search) if self._is_asked_once else engine.standing_search
        shown, searched, tested = self._stores.counts()
        self._buyers = tested.buyer_counter
        pairs = PairSearch(tested, self.dataset.shared.work) if self.query.tests_bundles else None
        return Ranker(self.query, Sources(shown, searched, tested), new_search, pairs)

    def _rank(self, ranker: Ranker, budget: Budget, deadline: Deadline, explain: bool) -> PatternSet:
        query, history, stores = self.query, self.dataset.history, self._stores
        why = stores.catch_up(budget)
        shown, searched = stores.shown.store, stores.searched.store
        threshold = query.threshold(shown.gains, history.decimals)
        threads = thread_count(history.options.threads)
        item_filter = self.dataset.item_filter(query)
        goal = None if why else make_goal(query, item_filter, threshold, budget, searched, threads)
        self._buyers.max_bytes = budget.max_bytes // 4
        ranking = ranker.rank(goal, budget.max_patterns, deadline)
        if goal and ranking.limit:
            why = reason(ranking.limit, query, budget, goal, deadline)
            if not deadline.is_stopped:
                why += long_order_note(searched, goal, ranking.bar, history.decimals, stores.describe)
        result = make_result(query, ranking, why, shown, searched.names, history.decimals, history.span)
        result = replace(result, level=history.options.level, unmatched=item_filter.unmatched)
        result = result.abridged() if budget.abridge else result
        if not explain:
            return result
        item = numbers_in(shown.names, result.names)[result.itemsets.item]
        parts, done = item_parts(shown, result.itemsets._replace(item=item), deadline)
        result = replace(result, parts=parts)
        if goal and done < len(result):  # time ran out, so only the best patterns are kept
            return result.head(done, result.reason or reason(Limit.TIME, query, budget, goal, deadline))
        return result
