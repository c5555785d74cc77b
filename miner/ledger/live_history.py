"""A history that follows a ledger. It does no work until it is asked, so an idle stream costs nothing."""

import numpy as np

from miner.ledger.coverage import Coverage
from miner.ledger.history import History, StreamsOfRows
from miner.ledger.membership import COUNTED
from miner.ledger.outliers import name_order
from miner.ledger.selection import LastBefore, Selection
from miner.ledger.store import Store
from miner.ledger.update import NONE
from miner.native.arrays import Int32Array, Int64Array, grown
from miner.native.interrupts import Uninterrupted
from miner.window import Span


class LiveHistory(History):
    """Of one stream or, with None, of all. Where it would equal the ledger's store, it uses that."""

    def __init__(self, selection: Selection, stream: str | None) -> None:
        super().__init__(selection.options)
        self._selection, self._ledger, self._stream = selection, selection.ledger, stream
        self._windows = selection.windows
        self._orders: Int32Array = np.zeros(0, np.int32)  # of each row, unless the store is the ledger's
        self._basis: tuple[object, ...] = ()  # if this changes, it must start again
        self._changes: list[int] = []
        self._log_ends: list[int] = []
        self._can_follow = not isinstance(selection, LastBefore)
        self._has_rows = False  # whether the selection knows them
        self.sync()

    @property
    def decimals(self) -> int:
        return self._ledger.decimals

    @property
    def span(self) -> Span | None:
        return self._selection.span(self._number())

    @property
    def previous(self) -> History | None:
        if not self._previous:
            with self._ledger.store.lock:
                earlier = self._selection.previous()
                self._previous = LiveHistory(earlier, self._stream) if earlier else None
        return self._previous

    @property
    def coverage(self) -> Coverage:
        return self._selection.coverage(self._stream)

    @property
    def own_bytes(self) -> int:
        """With its window's note of each order, which may be shared with other streams."""
        own = 0 if self.store is self._ledger.store else self.store.nbytes
        return own + self._selection.membership.status.nbytes + self._selection.rows.nbytes

    def times(self, rows: Int64Array) -> Int64Array:
        return self._ledger.orders["time"][self._owners()[rows]]

    def customers(self, rows: Int64Array) -> Int64Array:
        return self._ledger.customers(self._owners()[rows])

    def streams(self, rows: Int64Array) -> StreamsOfRows:
        return list(self._ledger.names), self._ledger.orders["stream"][self._owners()[rows]]

    def describe(self, row: int) -> str:
        name = name_order(self._ledger, int(self._owners()[row]), self._selection.outliers)
        return f"{name}, {super().describe(row)}" if name.startswith("transaction") else name

    def sync(self) -> None:
        ledger, selection, number = self._ledger, self._selection, self._number()
        if selection.is_whole_store(number):
            if self.store is not ledger.store:
                self._basis = ()
                with Uninterrupted():
                    ledger.store.keep_lists()
                self.reset(ledger.store)
                ledger.watchers.add(self)
        else:
            basis = number, ledger.generation, selection.level and selection.level.catch_up()
            tallied = number if self._can_follow else None
            changes = [
                0 if number == NONE else int(membership.tally(tallied)["changes"])
                for membership in self._windows
            ]
            if (basis, changes) != (self._basis, self._changes):
                with Uninterrupted():
                    was, self._basis = self._basis, ()
                    if basis != was or not self._can_follow or not self._follow(number):
                        self._build(number)
                    self._basis, self._changes = basis, changes
            self._log_ends = [membership.log_end for membership in self._windows]
        if self._previous:
            self._previous.sync()

    def _number(self) -> int | None:
        return None if self._stream is None else self._ledger.numbers.get(self._stream, NONE)

    def _owners(self) -> Int32Array:
        return self._ledger.arrays.owner if self.store is self._ledger.store else self._orders

    def _build(self, number: int | None) -> None:
        self._ledger.watchers.discard(self)
        store = Store()
        self._orders, self._has_rows = np.zeros(0, np.int32), False
        if number != NONE:
            self._orders = self._selection.counted(number)
            self._add(store, self._orders)
        for membership in self._windows:
            membership.is_followed = True
        self.reset(store)

    def _follow(self, number: int | None) -> bool:
        """Make just the changes, unless it is better to start again."""
        store, selection = self.store, self._selection
        logs = [
            membership.changed_since(end, number)
            for membership, end in zip(self._windows, self._log_ends, strict=True)
        ]
        if any(log is None for log in logs):
            return False
        changed = np.sort(np.concatenate([log for log in logs if log is not None]))
        changed = changed[np.diff(changed, prepend=NONE) != 0]
        selection.rows = grown(selection.rows, self._ledger.orders.size)
        if not self._has_rows:
            selection.rows[self._orders], self._has_rows = np.arange(store.row_count), True
        rows = selection.rows[changed].astype(np.int64)
        is_here = rows < store.row_count
        rows = rows[is_here][self._orders[rows[is_here]] == changed[is_here]]
        removed = rows[store.arena.live[rows]]
        added = selection.without_newer(changed[selection.membership.status[changed] == COUNTED])
        if 2 * (store.row_count - store.transactions + len(removed)) > store.transactions + len(added):
            return False
        first_row = store.row_count
        items = self._add(store, added)
        self._orders = grown(self._orders, store.row_count)
        self._orders[first_row : store.row_count] = added
        selection.rows[added] = np.arange(first_row, store.row_count)
        if len(removed):
            store.remove(removed)
        self.update(first_row, items, removed)
        return True

    def _add(self, store: Store, orders: Int32Array) -> Int32Array:
        source, level = self._ledger.store, self._selection.level
        rows = self._ledger.orders["row"][orders].astype(np.int64)
        return store.add(*(level.copied(source, rows) if level else source.copied(rows)))
