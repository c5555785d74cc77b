"""A dataset: the orders of one stream, window and level, with all that is built on them to answer queries."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import Event, RLock
from time import perf_counter
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from miner.bundles import Bundle, Rules
from miner.common.stats import Work
from miner.engine.contract import ANY_SIZE, Deadline, Engine
from miner.engine.iihum.engine import ListEngine
from miner.errors import BadSetting
from miner.ledger.filters import ItemFilter
from miner.ledger.history import History
from miner.ledger.store import Store
from miner.native.arrays import Int32Array, Int64Array
from miner.query import Budget, BundleQuery, Filters, Query, RulesQuery
from miner.ranking.stores import IndexedStore, Origin, StoreCopy

if TYPE_CHECKING:
    from miner.suggestions.recommender import Recommender


@dataclass(eq=False)
class Shared:
    """What all the datasets of one ledger have in common.

    Searches and changes hold `turn`. Changes also hold `rows`, as do brief readers, which therefore
    never wait for a search.
    """

    engine: str
    budget: Budget
    labels: dict[str, str]
    resolve: Callable[[Filters, str | None], ItemFilter]  # for a level
    code_of: Callable[[str, str | None], str]  # of an item that may be given by its label, at a level
    work: Work = field(default_factory=Work)
    turn: RLock = field(default_factory=RLock)
    rows: RLock = field(default_factory=RLock)
    is_broken: bool = False  # a change failed midway

    def require_sound(self) -> None:
        if self.is_broken:
            raise RuntimeError("an earlier change failed midway, so this miner cannot be used any more")


class Dataset:
    """Views of the same window and level share one. Its engine is built by the first search.

    The tree engine is built for one threshold, which is that of `query`.
    """

    def __init__(self, history: History, shared: Shared, query: Query) -> None:
        self.history, self.shared, self._query = history, shared, query
        self._copies: WeakValueDictionary[object, StoreCopy] = WeakValueDictionary()
        self._is_sound = True
        self._recommenders: dict[bool, Recommender] = {}  # for all orders, and for the period last asked for

    def item_filter(self, filters: Filters) -> ItemFilter:
        """What the filters mean now, at this level."""
        return self.shared.resolve(filters, self.history.options.level)

    @contextmanager
    def reading(self) -> Iterator[History]:
        """The history, up to date and unchanging, for a brief look."""
        with self.shared.rows:
            self.shared.require_sound()
            self.history.sync()
            with self.history.store.lock:
                yield self.history

    @contextmanager
    def searching(self, query: Query) -> Iterator[None]:
        """Hold the turn, with the engine ready for this query."""
        with self.shared.turn:
            with self.reading():
                whole = self.whole
            if not self._is_sound:  # an interrupt can leave anything half done but the store
                self.reset(self.history.store)
            whole.engine.prepare(query.max_size or ANY_SIZE)
            self._is_sound = False
            yield
            self._is_sound = True

    def look_up(
        self, query: Query, wants: BundleQuery | RulesQuery, budget: Budget, stop: Event | None
    ) -> Bundle | Rules:
        """These need no engine. The caller holds the turn."""
        from miner.ranking.bundle import find_bundle
        from miner.ranking.rules import find_rules

        deadline = Deadline(perf_counter() + budget.max_seconds, stop)
        with self.reading() as history:
            item_filter = self.item_filter(query)
        found: Bundle | Rules
        if isinstance(wants, BundleQuery):
            found = find_bundle(history, query, wants, item_filter, deadline)
        else:
            found = find_rules(history, query, wants, item_filter, budget, deadline)
        return replace(found, level=history.options.level, unmatched=item_filter.unmatched)

    @cached_property
    def whole(self) -> IndexedStore:
        """From its first use on, its engine follows every change."""
        history = self.history
        whole = IndexedStore(history.store, self._new_engine(history.store), history.customers)
        history.watch(self)
        return whole

    def part(self, period: tuple[int, int] | None, signs: tuple[int, ...] = (1,)) -> IndexedStore:
        """The transactions of a period and, with a second sign, of the whole window before.

        Amounts are multiplied by the signs. Queries that need the same copy share it.
        """
        if not period and signs == (1,):
            return self.whole
        if not (copy := self._copies.get((period, signs))):
            origins = [Origin(self.whole, signs[0], self.history.within(period))] if signs[0] else []
            if len(signs) > 1:
                origins.append(Origin(self.previous, signs[1], None))
            copy = self._copies[period, signs] = StoreCopy(origins, self._new_engine)
        return copy

    @property
    def previous(self) -> History:
        """The window before, for a rise or fall."""
        if previous := self.history.previous:
            return previous
        if self.history.options.window is None:
            raise BadSetting(
                "rank", "is rise or fall, which compares two periods, so it needs a {}", "window"
            )
        raise BadSetting(
            "rank",
            "is rise or fall, but the period before this window is not kept. Use a {} of at most half "
            "the length, or keep the earlier period with {}",
            "window",
            "compare",
        )

    def recommender(self, period: tuple[int, int] | None) -> "Recommender":
        """Use it while `reading`."""
        from miner.suggestions.recommender import Recommender

        known = self._recommenders.get(bool(period))
        if not known or known.period != period:
            known = self._recommenders[bool(period)] = Recommender(self.history, period)
        return known

    @property
    def counters(self) -> dict[str, int]:
        """Of all its engines together."""
        if "whole" not in vars(self):
            return {}
        engines = [self.whole.engine, *(copy.engine for copy in self._copies.values())]
        return {name: sum(engine.counters[name] for engine in engines) for name in engines[0].counters}

    def update(self, first_row: int, items: Int32Array, removed: Int64Array) -> None:
        if self._is_sound:
            self._is_sound = False
            self.whole.update(first_row, items, removed)
            self._is_sound = True

    def reset(self, store: Store) -> None:
        self.whole.reset(store)
        self._is_sound = True

    @property
    def _new_engine(self) -> Callable[[Store], Engine]:
        """It does not refer to the dataset, which can therefore be freed as soon as it is unused."""
        history, work, query = self.history, self.shared.work, self._query
        if self.shared.engine == "iihum":
            return lambda store: ListEngine(store, history.options, work)
        from miner.engine.fuup.engine import TreeEngine

        return lambda store: TreeEngine(store, lambda gains: query.threshold(gains, history.decimals), work)
