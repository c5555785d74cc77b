"""The orders of all streams that any window needs, and the one way in which they change."""

from collections.abc import Iterable, Sequence
from itertools import product, repeat
from typing import Any, Protocol
from weakref import WeakSet, WeakValueDictionary

import numpy as np

from miner.batch import CANCEL, NO_TIME
from miner.ledger import orders as kernels
from miner.ledger.event_clock import EventClock
from miner.ledger.id_table import has_room, new_table
from miner.ledger.members import BY_OVERALL, BY_TIME, Members
from miner.ledger.orders import GONE, NONE, Book, new_book
from miner.ledger.retention import Extent, Retention
from miner.ledger.store import Store
from miner.ledger.update import ERASE, KIND, UNPLACED, Marks, Update
from miner.native.arrays import UNBOUNDED, BoolArray, Int32Array, Int64Array, Records, extend, grown
from miner.native.memory import give_back
from miner.rows import Rows

_MANY_ENTRIES = 1 << 20  # dropping this many is worth a pass over the allocator's free memory


class Index(Protocol):
    """Something that is built on a `Store`. It is told of each change after the store has made it."""

    def update(self, first_row: int, items: Int32Array, removed: Int64Array) -> None:
        """The rows from `first_row` on, which hold `items`, were added, and then `removed` were removed."""

    def reset(self, store: Store) -> None:
        """The rows and items have new numbers, in this store."""


class Ledger:
    """`enter` takes in updates, and `move` then brings every window up to date.

    The store has the entries of every order. Its live rows are those of the `main` window, so the usual
    history, of one stream under one window, is the store itself.
    """

    def __init__(self, extents: Sequence[Extent], decimals: int) -> None:
        self.retention, self.decimals = Retention.of(extents), decimals
        self.store, self.book, self.clock = Store(has_lists=False), new_book(), EventClock()
        self.numbers: dict[str, int] = {}  # of the streams that have an order
        self.names: list[str] = []  # by number; an unused number keeps its last name
        self.generation = 0  # rises when orders and rows get new numbers
        self.clock_window = self.retention.shortest_time  # 0 while nothing needs the clock
        self.waiting: Int32Array = np.zeros(0, np.int32)  # the orders that are later than `clock.passed`
        self.watchers: WeakSet[Index] = WeakSet()
        self._windows = {extent: Members(*extent) for extent in extents}
        self._further: WeakValueDictionary[Extent, Members] = WeakValueDictionary()
        longest = self.retention.longest
        self.main = self._windows.get(Extent.of(longest[0].window, True)) or self._windows[longest[0]]
        self._keepers = [Members(*extent) for extent in longest if extent.window]
        self._unused: list[int] = []
        self._told_rows = 0
        self._entered: list[tuple[Int32Array, Int32Array, Int32Array]] = []  # orders, old rows and items

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"watchers": None, "_further": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, watchers=WeakSet(), _further=WeakValueDictionary())

    @property
    def totals(self) -> Records:
        return self.book.totals[0]

    @property
    def orders(self) -> Records:
        return self.book.orders[: self.totals["orders"]]

    def stream_numbers(self, names: Sequence[str]) -> Int64Array:
        """NONE for a stream that has no order."""
        return np.fromiter(map(self.numbers.get, names, repeat(NONE)), np.int64, len(names))

    def accepted(self, streams: Int64Array) -> Int64Array:
        """The latest serial of each of these streams."""
        serials = np.zeros(len(streams), np.int64)
        serials[streams != NONE] = self.book.streams["accepted"][streams[streams != NONE]]
        return serials

    def find(self, streams: Int64Array, id_low: Int64Array, id_high: Int64Array) -> Int32Array:
        """The latest order of each stream and id, even if it is forgotten; or NONE."""
        found = np.empty(len(streams), np.int32)
        kernels.find_orders(self.book, streams, id_low, id_high, found)
        return found

    def members(self, extent: Extent, now: int) -> Members:
        """A window that the retention covers. One that was not named at the start lasts while it is used."""
        if members := self._windows.get(extent) or self._further.get(extent):
            return members
        members = self._further[extent] = Members(*extent)
        if members.measure == BY_TIME and not self.clock_window:
            self.clock_window = members.length
            self.move(self.clock_from_orders(now))
        members.move(self.book, np.arange(len(self.orders), dtype=np.int32), *self._ends(members))
        return members

    def ticked(self, times: Int64Array, now: int) -> EventClock:
        """What the clock would be after orders with these times."""
        if not self.clock_window:
            return self.clock
        return self.clock.ticked(times, self.book.orders["time"][self.waiting], self.clock_window, now)

    def clock_from_orders(self, now: int) -> EventClock:
        """For orders that came without a clock."""
        if not self.clock_window:
            return EventClock()
        times = np.sort(self.orders["time"][self._have_place(slice(len(self.orders)))])
        return EventClock().ticked(times, times[:0], self.clock_window, now)

    def clock_after_entering(self, now: int) -> EventClock:
        """The same, but once there is a clock only the orders that have entered since are looked at."""
        if self.clock.end == NO_TIME or not self._entered:
            return self.clock_from_orders(now) if self.clock.end == NO_TIME else self.clock
        entered = np.concatenate([orders for orders, _, _ in self._entered])
        return self.ticked(self.book.orders["time"][entered[self._have_place(entered)]], now)

    def holds(self, update: Update) -> BoolArray:
        """Which rows of an earlier update are about an order that is still kept."""
        marks = update.marks
        streams = self.stream_numbers(update.streams)[marks.stream]
        behind = self.accepted(streams) - marks.serial, self.totals["accepted"] - marks.overall
        is_held = self.retention.keeps(self.clock.kept, marks.time, *behind) & (streams != NONE)
        rows = np.flatnonzero(marks.id_low | marks.id_high)
        found = self.find(streams[rows], marks.id_low[rows], marks.id_high[rows])
        is_held[rows[found == NONE]] = False
        rows, orders = rows[found != NONE], self.book.orders[found[found != NONE]]
        is_latest = orders["overall"] == marks.overall[rows]  # or a later order has taken its id
        is_held[rows[is_latest]] = orders["state"][is_latest] & GONE == 0
        held: BoolArray = is_held | (marks.op == ERASE)
        return held

    def enter(self, update: Update, priced: Int64Array) -> tuple[Int32Array, Int32Array]:
        """Record what was accepted. Returns the number of each row's order, and of each item."""
        marks, (start, item, utility) = update.marks, update.rows
        streams, first = self._open_streams(update.streams), 0
        items = self.store.add(
            Rows(start[np.append(marks.op & KIND < CANCEL, True)], item, utility), update.names
        )
        self._make_room(len(marks.op), bool((marks.id_low | marks.id_high).any()))
        touched, dropped = np.empty((2, len(marks.op)), np.int32)
        for last in [*(np.flatnonzero(marks.op == ERASE) + 1).tolist(), None]:
            part = slice(first, last)
            some = Marks._make(column[part] for column in marks)
            kernels.enter(
                self.book, self.store.rows, some, streams, priced[part], touched[part], dropped[part]
            )
            if last:
                first, everything = last, np.arange(len(self.orders), dtype=np.int32)
                kernels.forget(self.book, self.store.rows, everything)
                self._entered.append((everything, dropped[:0], items[:0]))
        self._entered.append((touched[touched != NONE], dropped[dropped != NONE], items))
        return touched, items

    def move(self, clock: EventClock) -> Int32Array | None:
        """Go to this clock. If that gives the orders new numbers, returns the old ones of those that stay."""
        nothing = (np.zeros(0, np.int32),) * 3
        touched, dropped, items = map(np.concatenate, zip(nothing, *self._entered, strict=True))
        if self.clock_window:
            touched = self._with_times_passed(touched, clock)
        self.clock, self._entered = clock, []
        self._forget_what_left(touched)
        for members in self._all_windows():
            changed = members.move(self.book, touched, *self._ends(members))
            if members is self.main:
                self._update_store(changed, dropped, items)
        for number in np.flatnonzero(self.book.streams["held"][: len(self.names)] == 0).tolist():
            if self.numbers.get(self.names[number]) == number:
                self._unused.append(self.numbers.pop(self.names[number]))
        return self._compact() if self._is_wasteful() else None

    def _all_windows(self) -> Iterable[Members]:
        return *self._windows.values(), *(self._further.values() if self._further else ())

    def _have_place(self, numbers: Int32Array | slice) -> Any:
        state = self.book.orders["state"][numbers]
        return (state & (UNPLACED | GONE) == 0) & (state & KIND != CANCEL)

    def _ends(self, members: Members) -> tuple[int, int]:
        if members.measure == BY_OVERALL:
            return int(self.totals["accepted"]) - members.length, UNBOUNDED
        end = self.clock.window_end(members.is_total)
        return max(end - members.length, NO_TIME), end

    def _open_streams(self, names: Sequence[str]) -> Int64Array:
        numbers = self.stream_numbers(names)
        for index in np.flatnonzero(numbers == NONE).tolist():
            if not self._unused:
                self._unused.append(len(self.names))
                self.names.append("")
                self.book = self.book._replace(streams=grown(self.book.streams, len(self.names)))
                self.book.streams["last"][len(self.names) - 1] = NONE
            numbers[index] = self.numbers[names[index]] = number = self._unused.pop()
            self.names[number] = names[index]
            self.book.streams["accepted"][number] = 0
        return numbers

    def _make_room(self, rows: int, has_ids: bool) -> None:
        orders, arrays = len(self.orders) + rows, self.book._asdict()
        identities = orders if has_ids or len(self.book.identities) else 0
        del self.book  # see `extend`
        try:
            extend(arrays, orders=orders, identities=identities, owner=self.store.row_count)
        finally:
            self.book = Book(**arrays)
        if not has_room(self.book.table, identities):
            self._index_ids(identities)

    def _index_ids(self, room: int) -> None:
        self.book = self.book._replace(table=new_table(room))
        kernels.index_ids(self.book)

    def _with_times_passed(self, touched: Int32Array, clock: EventClock) -> Int32Array:
        """Add the orders that the end of a window passes, other than by leaving them behind."""
        time, old = self.book.orders["time"], self.clock
        ends = {(old.window_end(is_total), clock.window_end(is_total)) for is_total in (False, True)}
        if clock.passed < old.passed or any(end < before for before, end in ends):
            times = self.orders["time"]
            is_passed = times > clock.passed
            for members, (before, end) in product(self._all_windows(), ends):
                if members.measure == BY_TIME and end < before:
                    is_passed |= (times > max(end - members.length, NO_TIME)) & (
                        times <= before - members.length
                    )
            touched = np.concatenate([touched, np.flatnonzero(is_passed).astype(np.int32)])
        times = time[self.waiting]
        reached = [self.waiting[(times > before) & (times <= end)] for before, end in ends]
        later = np.concatenate([self.waiting, touched])
        later = later[time[later] > clock.passed]
        self.waiting = np.unique(later[self._have_place(later)]) if len(later) else later
        return np.concatenate([touched, *reached])

    def _forget_what_left(self, touched: Int32Array) -> None:
        if not self._keepers:
            return
        left = []
        for keeper in self._keepers:
            is_timed = keeper.measure == BY_TIME
            after = self.retention.horizon(self.clock.kept) if is_timed else self._ends(keeper)[0]
            left.append(keeper.move(self.book, touched, after, UNBOUNDED))
        numbers = np.concatenate(left)
        for keeper in self._keepers:
            numbers = numbers[~keeper.are_inside(numbers)]
        kernels.forget(self.book, self.store.rows, numbers)

    def _update_store(self, changed: Int32Array, dropped: Int32Array, items: Int32Array) -> None:
        store = self.store
        removed, resumed = self.main.rows_to_change(self.book, changed, store.arena.live)
        removed = np.concatenate([dropped[store.arena.live[dropped]], removed])
        if len(removed):
            store.remove(removed)
        if len(resumed):
            numbers, rows = self.book.owner[resumed], np.arange(len(resumed)) + store.row_count
            items = np.concatenate([items, store.add(*store.copied(resumed))])
            self._make_room(0, False)
            self.book.orders["row"][numbers], self.book.owner[rows] = rows, numbers
            self.totals["rows"] = store.row_count
        first_row, self._told_rows = self._told_rows, store.row_count
        for watcher in list(self.watchers) if len(removed) or first_row < store.row_count else ():
            watcher.update(first_row, items, removed)

    def _is_wasteful(self) -> bool:
        """Whether a third of what is stored is unused, so that compacting costs less than it did."""
        orders, rows, _, held, entries, *_ = self.totals.item()
        waste = self.store.stored_entries - entries + orders - held
        return bool(2 * waste > entries + held + rows // 2)

    def _compact(self) -> Int32Array:
        book, stored = self.book, self.store.stored_entries
        kept = np.flatnonzero(self.orders["state"] & GONE == 0).astype(np.int32)
        orders, identities = (
            book.orders.take(kept),
            grown(book.identities, len(self.orders)).take(kept) if len(book.identities) else book.identities,
        )
        owner = np.flatnonzero(orders["row"] != NONE).astype(np.int32)
        owner = owner[np.argsort(orders["row"][owner], kind="stable")]
        self.store = self.store.compacted(orders["row"][owner].astype(np.int64))
        orders["row"][owner] = np.arange(len(owner))
        self.book = book._replace(orders=orders, identities=identities, owner=owner)
        self.totals["orders"], self.totals["rows"] = len(kept), len(owner)
        self._told_rows = len(owner)
        self._index_ids(len(identities))
        kernels.link_streams(self.book)
        self.waiting = kept.searchsorted(self.waiting[np.isin(self.waiting, kept)]).astype(np.int32)
        for members in (*self._all_windows(), *self._keepers):
            members.renumber(self.book)
        self.generation += 1
        for watcher in list(self.watchers):
            watcher.reset(self.store)
        del book
        if stored - self.store.stored_entries > _MANY_ENTRIES:
            give_back()
        return kept
