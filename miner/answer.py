"""Puts a query to an engine, and makes a result of what that finds."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from threading import Event
from time import perf_counter
from weakref import WeakValueDictionary

import numpy as np

from miner.amounts import MAX_TOTAL, to_amount
from miner.errors import BadInput, BadSetting
from miner.history.history import History
from miner.history.store import Store
from miner.iihum.engine import ListEngine
from miner.native.arrays import BoolArray, Int32Array, Int64Array
from miner.native.threads import cores
from miner.patterns import PatternSet
from miner.query import Budget, Query
from miner.ranking.counts import Counts
from miner.ranking.datasets import Copy, Dataset, Origin
from miner.ranking.goals import make_goal
from miner.ranking.ranker import Ranker
from miner.ranking.reasons import blame, reason
from miner.search.contract import ANY_SIZE, Deadline, Engine, Goal, Limit
from miner.search.explain import item_parts
from miner.search.selection import numbers_in
from miner.stats import Work

Answer = Callable[[Budget, Event | None, bool], PatternSet]  # takes a budget, `stop` and `explain`

_SIGNS = {"loss": (-1,), "rise": (1, -1), "fall": (-1, 1)}  # for the window, and the one before


class Answers:
    """Answers queries about one history, whose index it is. `query` is the one that is asked most."""

    def __init__(self, history: History, engine: str, query: Query, work: Work) -> None:
        self.history = history
        self._make_engine = partial(_make_engine, engine, query, history, work)
        self._whole = Dataset(history.store, self._make_engine(history.store))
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
        return partial(self._answer, _Question(self, query, is_standing=False))

    def standing(self, query: Query) -> Answer:
        return partial(self._answer, _Question(self, query, is_standing=True))

    def dataset(self, period: tuple[int, int] | None, signs: tuple[int, ...] = (1,)) -> Dataset:
        """The transactions of a period. Queries that need the same copy share it."""
        if not period and signs == (1,):
            return self._whole
        if not (copy := self._copies.get((period, signs))):
            origins = [Origin(self._whole, signs[0], _within(period, self.history))]
            if len(signs) > 1:
                previous = _previous(self.history)
                origins.append(Origin(previous, signs[1], _within(period, previous)))
            copy = self._copies[period, signs] = Copy(origins, self._make_engine)
        return copy

    @cached_property
    def _copies(self) -> WeakValueDictionary[object, Copy]:
        return WeakValueDictionary()

    def _answer(self, question: "_Question", budget: Budget, stop: Event | None, explain: bool) -> PatternSet:
        """An interrupt can leave anything half done but the store, so all else is then built again."""
        if not self._is_sound:
            self.reset(self.history.store)
        self.engine.prepare(question.query.max_size or ANY_SIZE)
        self._is_sound = False
        result = question.answer(budget, Deadline(perf_counter() + budget.max_seconds, stop), explain)
        self._is_sound = True
        return result


def _make_engine(name: str, query: Query, history: History, work: Work, store: Store) -> Engine:
    if name == "iihum":
        return ListEngine(store, history.options, work)
    if name == "fuup":
        from miner.fuup.engine import TreeEngine

        return TreeEngine(store, lambda gains: query.threshold(gains, history.decimals), work)
    raise BadInput(f"engine is {name!r}, but must be 'iihum' or 'fuup'")


def _within(period: tuple[int, int] | None, history: History) -> Callable[[Int64Array], BoolArray] | None:
    if not period:
        return None
    return lambda rows: ((times := history.times(rows)) >= period[0]) & (times < period[1])


def _previous(history: History) -> History:
    if history.previous is None:
        needs = "{}" if history.options.window is None else "the window before, which is kept only with {}"
        other = "window" if history.options.window is None else "compare"
        raise BadSetting("rank", f"is rise or fall, which needs {needs}", other)
    return history.previous


class _Question:
    """One query, and what is kept from one of its answers to the next."""

    def __init__(self, answers: Answers, query: Query, is_standing: bool) -> None:
        self._history, self.query, period = answers.history, query, query.period
        self._shown = answers.dataset(period)
        self._searched = answers.dataset(period, _SIGNS.get(query.rank or "", (1,)))
        engine = self._searched.engine
        new_search = engine.standing_search if is_standing else lambda: engine.search
        self._ranker = Ranker(query, self._searched, self._shown, new_search, Counts)

    def answer(self, budget: Budget, deadline: Deadline, explain: bool) -> PatternSet:
        query, history, decimals = self.query, self._history, self._history.decimals
        self._shown.catch_up()
        if fits := not query.compares or _fit_together(history.store, _previous(history).store):
            self._searched.catch_up()
        store, searched = self._shown.store, self._searched.store
        threshold = query.threshold(store.gains, decimals)
        goal = make_goal(query, threshold, budget, searched, history.options.threads or cores())
        itemsets, bar, limit, measures = self._ranker.rank(
            goal if fits else None, budget.max_patterns, deadline
        )
        why = self._reason(limit, bar, budget, goal, deadline) if limit and goal else None
        names = searched.names
        numbers = names.ranked if store is searched else numbers_in(store.names, names.ranked_text)
        supports = store.totals["support"]
        result = PatternSet(
            itemsets=itemsets,
            names=names.ranked_text,
            item_support=(supports if store is searched else np.append(supports, 0))[numbers].astype(
                np.int64
            ),
            decimals=decimals,
            query=query,
            min_utility=to_amount(max(bar, threshold) if query.rank == "utility" else threshold, decimals),
            reason=why if fits else "the two windows together pass what 64 bits hold; try fewer --decimals",
            transactions=store.transactions,
            total_utility=to_amount(store.net, decimals),
            window=history.span,
            **measures,
        )
        result = result.abridged() if budget.abridge else result
        if not explain:
            return result
        parts, done = item_parts(
            store, result.itemsets._replace(item=numbers[result.itemsets.item]), deadline
        )
        result = replace(result, parts=parts)
        if goal and done < len(result):  # time ran out, so only the best patterns are kept
            return result.head(done, result.reason or reason(Limit.TIME, query, budget, goal, deadline))
        return result

    def _reason(self, limit: Limit, bar: int, budget: Budget, goal: Goal, deadline: Deadline) -> str:
        text, history = reason(limit, self.query, budget, goal, deadline), self._history
        if deadline.stop and deadline.stop.is_set():
            return text

        def describe(row: int) -> str:
            origin, row = self._searched.origin_of(row)
            return (_previous(history) if origin else history).describe(row)

        return text + blame(self._searched.store, goal, bar, history.decimals, describe)


def _fit_together(*stores: Store) -> bool:
    return sum(2 * store.gains - store.net for store in stores) <= MAX_TOTAL
