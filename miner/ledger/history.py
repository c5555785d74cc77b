"""The transactions of one stream, or of all, inside one window: what a query is put to."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from weakref import WeakSet

import numpy as np

from miner.common.times import spell_time
from miner.ledger.coverage import Coverage
from miner.ledger.ledger import Index
from miner.ledger.store import Store
from miner.native.arrays import BoolArray, Int32Array, Int64Array
from miner.options import Options
from miner.view import DEFAULT_STREAM
from miner.window import Span

__all__ = ["History", "Index"]

StreamsOfRows = tuple[list[str], Int32Array]  # names, and the place of each row's stream among them


class History:
    """This one never changes. A `LiveHistory` follows a ledger."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.store = Store()
        self._span: Span | None = None
        self._previous: History | None = None
        self._times = self._customers = np.zeros(0, np.int64)
        self._streams: StreamsOfRows = [], np.zeros(0, np.int32)
        self._coverage = Coverage()
        self._watchers: WeakSet[Index] = WeakSet()

    @staticmethod
    def of(
        options: Options,
        store: Store,
        times: Int64Array,
        span: Span | None,
        previous: "History | None",
        customers: Int64Array | None = None,
        streams: StreamsOfRows | None = None,
    ) -> "History":
        made = History(options)
        made.store, made._times, made._span, made._previous = store, times, span, previous
        made._customers = np.zeros_like(times) if customers is None else customers
        made._streams = streams or ([DEFAULT_STREAM], np.zeros(len(times), np.int32))
        return made

    @property
    def decimals(self) -> int:
        return self.options.decimals

    @property
    def span(self) -> Span | None:
        return self._span

    @property
    def previous(self) -> "History | None":
        """The window of the same length before this one, if that is kept."""
        return self._previous

    @property
    def own_bytes(self) -> int:
        """About what would be freed without it."""
        return self.store.nbytes

    def times(self, rows: Int64Array) -> Int64Array:
        """The time of each of these rows of the store. An order that gave none has that of its arrival."""
        return self._times[rows]

    def customers(self, rows: Int64Array) -> Int64Array:
        """A hash of the buyer of each of these rows, or 0 where the order names none."""
        return self._customers[rows]

    def streams(self, rows: Int64Array) -> StreamsOfRows:
        return self._streams[0], self._streams[1][rows]

    def counted(self, period: tuple[int, int] | None) -> Int64Array:
        """The rows that count, and that lie in the period if one is given."""
        rows, is_within = np.flatnonzero(self.store.arena.live[: self.store.row_count]), self.within(period)
        return rows[is_within(rows)] if is_within else rows

    @property
    def coverage(self) -> Coverage:
        return self._coverage

    def coverages(self, with_previous: bool) -> list[Coverage]:
        """Of the window and, if asked for, of the one before."""
        previous = self.previous if with_previous else None
        return [self.coverage, *([previous.coverage] if previous else [])]

    def within(self, period: tuple[int, int] | None) -> Callable[[Int64Array], BoolArray] | None:
        """A test of which rows lie in the period; None if all do."""
        if not period:
            return None
        return lambda rows: ((times := self.times(rows)) >= period[0]) & (times < period[1])

    def describe(self, row: int) -> str:
        """Names the order in a row of the store."""
        return f"the order of {spell_time(int(self.times(np.array([row]))[0]), 'seconds')}"

    def watch(self, index: Index) -> None:
        """Tell it of every change, for as long as something else refers to it."""
        self._watchers.add(index)

    def sync(self) -> None:
        """Catch up. Only then are `store` and the watchers up to date."""

    def update(self, first_row: int, items: Int32Array, removed: Int64Array) -> None:
        for watcher in list(self._watchers):
            watcher.update(first_row, items, removed)

    def reset(self, store: Store) -> None:
        self.store = store
        for watcher in list(self._watchers):
            watcher.reset(store)

    def snapshot(self, with_previous: bool = True) -> "History":
        """A copy that does not change."""
        options, rows = replace(self.options, decimals=self.decimals), np.arange(self.store.row_count)
        previous = self.previous.snapshot() if with_previous and self.previous else None
        copy = History.of(
            options,
            deepcopy(self.store),
            self.times(rows),
            self.span,
            previous,
            self.customers(rows),
            self.streams(rows),
        )
        copy._coverage = self.coverage
        return copy
