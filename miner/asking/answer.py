"""Puts a query to an engine, and makes a result of what that finds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from threading import Event
from time import perf_counter
from weakref import WeakValueDictionary

from miner.common.amounts import MAX_TOTAL
from miner.common.stats import Work
from miner.engine.contract import ANY_SIZE, Deadline, Engine, Limit
from miner.engine.explain import item_parts
from miner.engine.iihum.engine import ListEngine
from miner.engine.selection import numbers_in
from miner.errors import BadInput, BadSetting
from miner.ledger.history import History
from miner.ledger.store import Store
from miner.native.arrays import BoolArray, Int32Array, Int64Array
from miner.native.threads import cores
from miner.patterns import PatternSet
from miner.query import Budget, Query
from miner.ranking.datasets import Copy, Dataset, Origin
from miner.ranking.evidence import LocalCounts
from miner.ranking.goals import make_goal
from miner.ranking.pairs import PairSearch
from miner.ranking.ranker import Ranker, Sources
from miner.ranking.reasons import blame, out_of_memory, reason
from miner.ranking.results import make_result

Answer = Callable[[Budget, Event | None, bool], PatternSet]  # takes a budget, `stop` and `explain`

_SIGNS = {"loss": (-1,), "rise": (1, -1), "fall": (-1, 1)}  # for the window, and the one before


class Answers:
    """Answers queries about one history, whose index it is. `query` is the one that is asked most."""

    def __init__(self, history: History, engine: str, query: Query, work: Work) -> None:
        self.history, self.work = history, work
        self._make_engine = partial(_make_engine, engine, query, history, work)
        self._whole = Dataset(history.store, self._make_engine(history.store), history.customers)
        self._is_sound = True

    @property
    def engine(self) -> Engine:
        return self._whole.engine

    @property
    def counters(self) -> dict[str, int]:
        counters = self.engine.counters
        for copy in self._copies.values():
            counters = {name: count + copy.engine.counters[name] for name, count in counters.items()}
        return counters

    def update(self, first_row: int, items: Int32Array, removed: Int64Array) -> None:
        if self._is_sound:
            self._is_sound = False
            self._whole.update(first_row, items, removed)
            self._is_sound = True

    def reset(self, store: Store) -> None:
        self._whole.reset(store)
        self._is_sound = True

    def once(self, query: Query) -> Answer:
        return _Question(self, query, is_standing=False)

    def standing(self, query: Query) -> Answer:
        return _Question(self, query, is_standing=True)

    def dataset(self, period: tuple[int, int] | None, signs: tuple[int, ...] = (1,)) -> Dataset:
        """The transactions of a period and, with a second sign, the whole window before.

        Queries that need the same copy share it.
        """
        if not period and signs == (1,):
            return self._whole
        if not (copy := self._copies.get((period, signs))):
            origins = [Origin(self._whole, signs[0], within(period, self.history))] if signs[0] else []
            if len(signs) > 1:
                origins.append(Origin(_previous(self.history), signs[1], None))
            copy = self._copies[period, signs] = Copy(origins, self._make_engine)
        return copy

    @cached_property
    def _copies(self) -> WeakValueDictionary[object, Copy]:
        return WeakValueDictionary()

    @contextmanager
    def searching(self, query: Query) -> Iterator[None]:
        """An interrupt can leave anything half done but the store, so all else is then built again."""
        if not self._is_sound:
            self.reset(self.history.store)
        self.engine.prepare(query.max_size or ANY_SIZE)
        self._is_sound = False
        yield
        self._is_sound = True


def _make_engine(name: str, query: Query, history: History, work: Work, store: Store) -> Engine:
    if name == "iihum":
        return ListEngine(store, history.options, work)
    if name == "fuup":
        from miner.engine.fuup.engine import TreeEngine

        return TreeEngine(store, lambda gains: query.threshold(gains, history.decimals), work)
    raise BadInput(f"engine is {name!r}, but must be 'iihum' or 'fuup'")


def within(period: tuple[int, int] | None, history: History) -> Callable[[Int64Array], BoolArray] | None:
    if not period:
        return None
    return lambda rows: ((times := history.times(rows)) >= period[0]) & (times < period[1])


def _previous(history: History) -> History:
    if history.previous is None:
        needs = "{}" if history.options.window is None else "the window before, which is kept only with {}"
        other = "window" if history.options.window is None else "compare"
        raise BadSetting("rank", f"is rise or fall, which needs {needs}", other)
    return history.previous


class Datasets:
    """A query's transactions: as shown, with the signs that it searches for, and as tested for bundles."""

    def __init__(self, answers: Answers, query: Query) -> None:
        self._history, self._compares = answers.history, query.compares
        self.shown = answers.dataset(query.period)
        self.searched = answers.dataset(query.period, _SIGNS.get(query.rank or "", (1,)))
        self.tested = answers.dataset(query.period, (0, 1)) if query.rank == "fall" else self.shown

    def counts(self) -> list[LocalCounts]:
        """New counts of the shown, the searched and the tested transactions."""
        datasets = self.shown, self.searched, self.tested
        counts = {dataset: LocalCounts(dataset) for dataset in set(datasets)}
        return [counts[dataset] for dataset in datasets]

    def catch_up(self, budget: Budget) -> str | None:
        """Returns why they cannot be searched, if so."""
        stores = [self._history.store, _previous(self._history).store] if self._compares else []
        if sum(2 * store.gains - store.net for store in stores) > MAX_TOTAL:
            return "the two windows together pass what 64 bits hold; try fewer --decimals"
        for dataset in self.shown, self.searched, self.tested:
            if not dataset.catch_up(budget.max_bytes):
                return f"{out_of_memory(budget)} in copying the orders; try a shorter window or period"
        return None

    def describe(self, row: int) -> str:
        """Names the order in a row of the searched store."""
        origin, row = self.searched.origin_of(row)
        return (_previous(self._history) if origin else self._history).describe(row)


class _Question:
    """One query, and what is kept from one of its answers to the next."""

    def __init__(self, answers: Answers, query: Query, is_standing: bool) -> None:
        self._answers, self._query = answers, query
        self._datasets = datasets = Datasets(answers, query)
        engine = datasets.searched.engine
        new_search = engine.standing_search if is_standing else lambda: engine.search
        shown, searched, tested = datasets.counts()
        self._buyers = tested.buyer_counter
        pairs = PairSearch(tested, answers.work) if query.tests_bundles else None
        self._ranker = Ranker(query, Sources(shown, searched, tested), new_search, pairs)

    def __call__(self, budget: Budget, stop: Event | None, explain: bool) -> PatternSet:
        with self._answers.searching(self._query):
            return self._answer(budget, Deadline(perf_counter() + budget.max_seconds, stop), explain)

    def _answer(self, budget: Budget, deadline: Deadline, explain: bool) -> PatternSet:
        query, history, datasets = self._query, self._answers.history, self._datasets
        why = datasets.catch_up(budget)
        shown, searched = datasets.shown.store, datasets.searched.store
        threshold = query.threshold(shown.gains, history.decimals)
        goal = (
            None if why else make_goal(query, threshold, budget, searched, history.options.threads or cores())
        )
        self._buyers.max_bytes = budget.max_bytes // 4
        ranking = self._ranker.rank(goal, budget.max_patterns, deadline)
        if goal and ranking.limit:
            why = reason(ranking.limit, query, budget, goal, deadline)
            if not deadline.is_stopped:
                why += blame(searched, goal, ranking.bar, history.decimals, datasets.describe)
        result = make_result(query, ranking, why, shown, searched.names, history.decimals, history.span)
        result = result.abridged() if budget.abridge else result
        if not explain:
            return result
        item = numbers_in(shown.names, result.names)[result.itemsets.item]
        parts, done = item_parts(shown, result.itemsets._replace(item=item), deadline)
        result = replace(result, parts=parts)
        if goal and done < len(result):  # time ran out, so only the best patterns are kept
            return result.head(done, result.reason or reason(Limit.TIME, query, budget, goal, deadline))
        return result
