"""What is searched: a history's own transactions, or a copy of some of them, perhaps with turned signs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol
from weakref import WeakSet

import numpy as np

from miner.common.itemsets import Itemsets
from miner.engine import closedness
from miner.engine.contract import Deadline, Engine, Found, Goal, Limit, OutOf
from miner.ledger.history import Index
from miner.ledger.store import Store
from miner.native.arrays import BoolArray, Int32Array, Int64Array, grown

NO_ROWS = np.zeros(0, np.int64)

_ENTRY_BYTES = 36  # at the peak of making a copy


class RowSource(Protocol):
    @property
    def store(self) -> Store: ...

    def watch(self, index: Index) -> None:
        """Tell the index of each change, for as long as something else refers to it."""

    def customers(self, rows: Int64Array) -> Int64Array:
        """The customer of each of these live rows, or 0."""


class StoreChanges:
    """Collects what happens to a store until it is asked."""

    def __init__(self, source: RowSource) -> None:
        self._source, self._seen = source, 0
        self._removed: list[Int64Array] = []
        self.is_reset = True  # what was built on the store must be built again
        source.watch(self)

    def update(self, first_row: int, items: Int32Array, removed: Int64Array) -> None:
        if len(removed) and not self.is_reset:
            self._removed.append(removed)

    def reset(self, store: Store) -> None:
        self.is_reset, self._seen, self._removed = True, 0, []

    @property
    def is_pending(self) -> bool:
        return self.is_reset or bool(self._removed) or self._seen < self._source.store.row_count

    def take(self) -> tuple[range, Int64Array]:
        """The rows that were added since the last call, and those that were then removed."""
        added = range(self._seen, self._source.store.row_count)
        removed = np.concatenate(self._removed) if self._removed else NO_ROWS
        self.is_reset, self._seen, self._removed = False, added.stop, []
        return added, removed


class IndexedStore:
    """A store with an engine on it. It is the store's index, and passes each change on."""

    def __init__(self, store: Store, engine: Engine, customers: Callable[[Int64Array], Int64Array]) -> None:
        self.store, self.engine, self._find_customers = store, engine, customers
        self._watchers: WeakSet[Index] | None = None

    def watch(self, index: Index) -> None:
        self._watchers = self._watchers or WeakSet()
        self._watchers.add(index)

    def customers(self, rows: Int64Array) -> Int64Array:
        return self._find_customers(rows)

    def update(self, first_row: int, items: Int32Array, removed: Int64Array) -> None:
        for index in self.engine, *(self._watchers or ()):
            index.update(first_row, items, removed)

    def reset(self, store: Store) -> None:
        self.store = store
        for index in self.engine, *(self._watchers or ()):
            index.reset(store)

    def catch_up(self, max_bytes: int) -> bool:
        """Called before each search. False if building it would take more memory than this."""
        return True

    def search(self, goal: Goal, deadline: Deadline) -> Found:
        return self.engine.search(goal, deadline)

    def closed(self, itemsets: Itemsets, chosen: Int64Array, goal: Goal, deadline: Deadline) -> Int64Array:
        """Those of the chosen patterns that are closed. Raises `OutOf` time."""
        verdicts = closedness.judge(self.store, itemsets, chosen, goal, deadline)
        if verdicts is None:
            raise OutOf(Limit.TIME)
        closed: Int64Array = chosen[verdicts == closedness.CLOSED]
        return closed

    def origin_of(self, row: int) -> tuple[int, int]:
        """Which origin the row came from, and its number there."""
        return 0, row


class Origin(NamedTuple):
    """Where a copy's rows come from."""

    source: RowSource
    sign: int
    wanted: Callable[[Int64Array], BoolArray] | None  # which of these rows; None for all


def _wanted(origin: Origin, rows: range) -> Int64Array:
    live = rows.start + np.flatnonzero(origin.source.store.arena.live[rows.start : rows.stop])
    return live[origin.wanted(live)] if origin.wanted and len(live) else live


def _entries(origin: Origin) -> int:
    store = origin.source.store
    rows = _wanted(origin, range(store.row_count))
    return int((store.arena.start[rows + 1] - store.arena.start[rows]).sum())


class StoreCopy(IndexedStore):
    """Follows its origins at a cost that follows their changes."""

    def __init__(self, origins: Sequence[Origin], make_engine: Callable[[Store], Engine]) -> None:
        store = Store()
        super().__init__(store, make_engine(store), NO_ROWS.take)
        self._customers = NO_ROWS
        self._origins = origins
        self._changes = [StoreChanges(origin.source) for origin in origins]
        self._places = [NO_ROWS for _ in origins]  # for each row of an origin, its row here plus 1, or 0

    def catch_up(self, max_bytes: int) -> bool:
        if any(changes.is_reset for changes in self._changes):
            if _ENTRY_BYTES * sum(map(_entries, self._origins)) > max_bytes:
                return False
            for changes in self._changes:
                changes.reset(self.store)
            self._places = [NO_ROWS for _ in self._origins]
            self.reset(Store())
        store, first_row = self.store, self.store.row_count
        items, removed = zip(*map(self._follow, range(len(self._origins))), strict=True)
        gone = np.concatenate(removed)
        if len(gone):
            store.remove(gone)
        if len(gone) or store.row_count > first_row:
            self.update(first_row, np.concatenate(items), gone)
        return True

    def customers(self, rows: Int64Array) -> Int64Array:
        return self._customers[rows]

    def origin_of(self, row: int) -> tuple[int, int]:
        matches = (np.flatnonzero(places == row + 1) for places in self._places)
        return next((origin, int(rows[0])) for origin, rows in enumerate(matches) if len(rows))

    def _follow(self, index: int) -> tuple[Int32Array, Int64Array]:
        """Copy an origin's new rows. Returns their items, and the copies of its removed rows."""
        origin, (added, removed) = self._origins[index], self._changes[index].take()
        rows, items = _wanted(origin, added), np.zeros(0, np.int32)
        places = self._places[index] = grown(self._places[index], added.stop)
        if len(rows):
            places[rows] = self.store.row_count + 1 + np.arange(len(rows))
            self._customers = grown(self._customers, self.store.row_count + len(rows))
            self._customers[places[rows] - 1] = origin.source.customers(rows)
            copied, names = origin.source.store.copied(rows)
            copied.utility[:] *= origin.sign
            items = self.store.add(copied, names)
        copies = places[removed]
        return items, copies[copies > 0] - 1
