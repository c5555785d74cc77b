"""The orders of all streams that any window needs, and the one way in which they change."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import repeat
from typing import Any, Protocol
from weakref import WeakSet, WeakValueDictionary

import numpy as np

from miner.batch import ANY_STREAM, NO_TIME
from miner.common.rows import Rows, drop_unused, magnitude, take_rows
from miner.ledger import orders as kernels
from miner.ledger.clock import DAY, Clock, Ending
from miner.ledger.item_numbers import ItemNumbers
from miner.ledger.lines import LineTable
from miner.ledger.membership import BY_OVERALL, BY_SERIAL, BY_TIME, COUNTED, Membership
from miner.ledger.orders import STREAM, TOTALS, Incoming, OrderArrays
from miner.ledger.retention import SPARE_ORDERS, Extent, Retention
from miner.ledger.store import Store
from miner.ledger.table import ANY_SALT, ORDER_COLUMNS, RecordTable, stream_salts
from miner.ledger.update import GONE, HAS_ADD, HAS_ENTRIES, NONE, PLACED, STARTS, TIMED, Update, spans
from miner.native.arrays import UNBOUNDED, BoolArray, Int32Array, Int64Array, Records, extend, grown, starts
from miner.native.memory import give_back

_MANY_ENTRIES = 1 << 20  # dropping this many is worth a pass over the allocator's free memory
_EXPORTED_AT_ONCE = 50_000
_LAG = SPARE_ORDERS // 10  # so many of the newest orders can be cancelled, and the window still be whole
_PLACES = "serial", "overall"
_SET_BY_KERNEL = {"state", "time", "stream", "id_low", "id_high", *_PLACES}
_NOTHING: Int32Array = np.zeros(0, np.int32)
_NO_COLUMN: Int64Array = np.zeros(0, np.int64)


class Index(Protocol):
    """Something that is built on a `Store`. It is told of each change after the store has made it."""

    def update(self, first_row: int, items: Int32Array, removed: Int64Array) -> None:
        """The rows from `first_row` on, which hold `items`, were added, and then `removed` were removed."""

    def reset(self, store: Store) -> None:
        """The rows and items have new numbers, in this store."""


class Ledger:
    """`enter` takes in updates, `read_clock` finds where time windows end, and `move` brings each up to date.

    The store has the entries of every order. Its live rows are those of the `main` window, so the usual
    history, of one stream under one window, is the store itself.
    """

    def __init__(self, extents: Sequence[Extent], decimals: int) -> None:
        self.retention, self.decimals = Retention.of(extents), decimals
        kinds = ORDER_COLUMNS | {"row": np.int32, "next": np.int32, "first_line": np.int64}
        places = _PLACES * self.retention.has_counts
        self.orders = RecordTable(kinds, ["state", "time", "stream", "row", "next", *places])
        self.lines, self.store = LineTable(), Store(has_lists=False)
        self.clock, self.has_clock = Clock(one.ending for one in extents if one.gap), self.retention.time > 0
        self.numbers: dict[str, int] = {}  # of the streams that have an order
        self.names = [ANY_STREAM]  # by number; an unused number keeps its last name
        self.unpriced: Counter[str] = Counter()  # each stream's orders that wait for the catalog
        self.truncated_at = 0  # the position of the last truncate
        self.generation = 0  # rises when orders and rows get new numbers
        self.watchers: WeakSet[Index] = WeakSet()
        self._streams, self._totals = np.zeros(1, STREAM), np.zeros(1, TOTALS)
        self._streams["salt"] = ANY_SALT
        self._totals["deleted_from"], self._totals["deleted_through"] = UNBOUNDED, NO_TIME
        self._rows = {"owner": _NOTHING}
        self._windows = {extent: Membership(extent) for extent in extents}
        self._further: WeakValueDictionary[Extent, Membership] = WeakValueDictionary()
        longest = self.retention.longest
        alike = [
            membership for membership in self._windows.values() if membership.window == longest[0].window
        ]
        self.main = max(alike, key=lambda membership: membership.is_total)
        # An order is deleted once it has left all of these.
        self._retained = [Membership(extent, by_expiry=True) for extent in longest if extent.window]
        if self._retained and self.retention.has_counts:  # by places, which a restart does not change
            self._retained.append(Membership(Extent(SPARE_ORDERS, is_total=True)))
        self._unused: list[int] = []
        self._told_rows = self._spare_from = self._current_lines = 0
        self._entered: list[tuple[Int32Array, Int32Array, Int32Array]] = []  # orders, old rows and items

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"watchers": None, "_further": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, watchers=WeakSet(), _further=WeakValueDictionary())

    @property
    def arrays(self) -> OrderArrays:
        """Do not keep it, since arrays grow in place only while nothing else refers to them."""
        columns = map(self.orders.columns.__getitem__, OrderArrays._fields[:-3])
        return OrderArrays(*columns, self._rows["owner"], self._streams, self._totals)  # type: ignore[call-arg]

    @property
    def totals(self) -> Records:
        return self._totals[0]

    @property
    def streams(self) -> Records:
        return self._streams[: len(self.names)]

    @property
    def deleted_through(self) -> int:
        """No order that was deleted is later than this."""
        return int(self.totals["deleted_through"])

    @property
    def has_places(self) -> bool:
        return "serial" in self.orders.used

    @property
    def has_loose_cancels(self) -> bool:
        """Whether any that named no stream are kept."""
        return bool(self._streams["held"][0])

    @property
    def horizon(self) -> int:
        return self.retention.horizon(self.clock.settled)

    # Looking things up

    def stream_numbers(self, names: Sequence[str]) -> Int32Array:
        """NONE for a stream that has no order."""
        numbers = np.fromiter(map(self.numbers.get, names, repeat(NONE)), np.int32, len(names))
        if ANY_STREAM in names:
            numbers[names.index(ANY_STREAM)] = 0
        return numbers

    def foreseen_streams(self, names: Sequence[str]) -> tuple[Int32Array, list[str]]:
        """Numbers for these streams even if they are new, and the name of every number."""
        numbers = self.stream_numbers(names)
        new = np.flatnonzero(numbers == NONE)
        numbers[new] = len(self.names) + np.arange(len(new))
        return numbers, self.names + [names[at] for at in new.tolist()]

    def find(self, id_low: Int64Array, id_high: Int32Array) -> Int32Array:
        """The order with each id, or NONE."""
        return self._if_held(self.orders.find(id_low, id_high))

    def find_owners(self, id_low: Int64Array, id_high: Int32Array) -> Int32Array:
        """The order that has the line with each of these unique ids, or NONE."""
        lines = self.lines.table.find(id_low, id_high)
        lines[lines != NONE] = self.lines.table.columns["order"][lines[lines != NONE]]
        return self._if_held(lines)

    def _if_held(self, numbers: Int32Array) -> Int32Array:
        if numbers.max(initial=NONE) != NONE:
            numbers[self.orders["state"][numbers] & GONE != 0] = NONE
        return numbers

    def have_entries(self, numbers: Int32Array) -> BoolArray:
        has_entries: BoolArray = numbers != NONE
        has_entries[has_entries] = self.orders["state"][numbers[has_entries]] & HAS_ENTRIES != 0
        return has_entries

    def customers(self, numbers: Int32Array) -> Int64Array:
        """A hash of each order's buyer, or 0 where it names none."""
        taken = self.orders.take(numbers, ["customer"])
        return taken["customer"] if taken else np.zeros(len(numbers), np.int64)

    def earliest_counted(self, streams: Int32Array) -> Int64Array:
        """Where each one's longest count window begins, but for a few orders; `NO_TIME` if none is gone."""
        is_total = not self.retention.stream_count
        retained = next(
            one for one in self._retained if one.measure == (BY_OVERALL if is_total else BY_SERIAL)
        )

        @cache
        def earliest(stream: int | None) -> int:
            times = self.orders["time"][retained.counted(self.arrays, stream)]
            return int(np.partition(times, len(times) // 100)[len(times) // 100]) if len(times) else NO_TIME

        has_deleted = (streams != NONE) & (self.streams["accepted"] > self.streams["held"])[streams]
        found = np.full(len(streams), NO_TIME)
        found[has_deleted] = [earliest(None if is_total else one) for one in streams[has_deleted].tolist()]
        return found

    def membership(self, extent: Extent, now: int) -> Membership:
        """A window that the retention covers. One that was not named at the start lasts while it is used."""
        if membership := self._windows.get(extent) or self._further.get(extent):
            return membership
        membership = self._further[extent] = Membership(extent)
        if membership.measure == BY_TIME:
            self.start_clock()
            self._renew_days()
            self.clock.read(self.clock.now if self.retention.time else now, self._endings())
        elif membership.measure in (BY_SERIAL, BY_OVERALL):
            self._keep_places()
        membership.move(self.arrays, np.arange(self.orders.size, dtype=np.int32), *self._ends(membership))
        return membership

    def start_clock(self) -> None:
        """Without a time window it has none, until a question brings one."""
        if not self.has_clock:
            self.clock.tally(self._dated_times(), _NO_COLUMN)
            self.has_clock = True

    def end_of(self, membership: Membership) -> int:
        if membership.until and membership.until.is_exact:
            return membership.until.time - 1
        return self.clock.ends[membership.ending][membership.is_total]

    def count_somewhere(self, numbers: Int32Array) -> BoolArray:
        """Which of these orders a window holds, or waits to."""
        statuses = [membership.status[numbers] for membership in self._windows.values()]
        return np.greater_equal(statuses, COUNTED).any(axis=0)  # type: ignore[return-value]

    def count_active_streams(self) -> int:
        tallies = [membership.streams[: len(self.names)] for membership in self._windows.values()]
        return len(
            {n for one in tallies for n in np.flatnonzero(one["transactions"] + one["waiting"]).tolist()}
        )

    def waiting(self) -> Int32Array:
        """The orders that are later than the clock."""
        return max(map(self._waiting_in, self._windows.values()), key=len)

    def _waiting_in(self, membership: Membership) -> Int32Array:
        """A shard's total ends where it was last told. The new orders since then are not held up."""
        waiting = membership.waiting
        if self.clock.shared is None or membership.measure != BY_TIME or not len(waiting):
            return waiting
        own_end, _ = self.clock.ends[membership.ending]
        return waiting[self.orders["time"].take(waiting, mode="clip") > own_end]  # metrics take no lock

    def counted_magnitude(self) -> int:
        rows = self.orders["row"][self.count_somewhere(np.arange(self.orders.size, dtype=np.int32))]
        return magnitude(take_rows(self.store.rows, rows.astype(np.int64)).utility)

    def holds(self, update: Update) -> BoolArray:
        """Which orders of an earlier update are still needed, leaving aside the spare ones."""
        streams, time = self.stream_numbers(update.streams)[update.column("stream")], update.column("time")
        behind = self._streams["accepted"][streams] - update.column("serial")
        is_held = self.retention.keeps(
            self.clock.settled, time, behind, self.totals["accepted"] - update.column("overall")
        )
        is_held &= streams != NONE
        named = np.flatnonzero(update.column("id_low"))
        found = self.find(update.column("id_low")[named], update.column("id_high")[named].astype(np.int32))
        named, found = named[found != NONE], found[found != NONE]
        is_held[named] |= self.orders["overall"][found] == update.column("overall")[named]
        return is_held

    def export(self, numbers: Int32Array) -> Update:
        """The present state of these orders."""
        orders, rows, names = (
            self.orders.take(numbers, ORDER_COLUMNS),
            self.orders["row"][numbers],
            ItemNumbers(),
        )
        entries, used = self.store.copied(rows[rows != NONE].astype(np.int64))
        names.number(used)
        sizes = np.zeros(len(numbers), np.int64)
        sizes[rows != NONE] = np.diff(entries.start)
        streams, orders["stream"] = drop_unused(self.names, orders["stream"])
        lines = {}
        if "lines" in orders:
            lines = self.lines.export(spans(self.orders["first_line"][numbers], orders["lines"]), names)
        return Update(orders, entries._replace(start=starts(sizes)), names.text, streams, lines)

    def export_all(self, with_places: bool) -> Iterator[Update]:
        """All that another ledger needs to hold the same orders."""
        if with_places:
            self._keep_places()
        held = np.flatnonzero(self.orders["state"] & GONE == 0).astype(np.int32)
        for first in range(0, len(held), _EXPORTED_AT_ONCE):
            update = self.export(held[first : first + _EXPORTED_AT_ONCE])
            update.orders["state"] |= STARTS
            for name in () if with_places else _PLACES:
                update.orders.pop(name, None)
            yield update

    # Changing it

    def enter(self, update: Update) -> Int32Array:
        """Record what was accepted, and return each order's number. Places are added to the update."""
        if update.erases:
            self._erase()
        if not (size := update.size):
            return _NOTHING
        orders, table, (start, item, utility) = update.orders, self.orders, update.rows
        state = orders["state"].astype(np.uint16, copy=False)
        streams = self._open_streams(update.streams)[update.column("stream")]
        if not (has_entries := state & HAS_ENTRIES != 0).all():
            start = start[np.append(has_entries, True)]
        items = self.store.add(Rows(start, item, utility), update.names)
        if self.has_places:
            orders |= {name: update.column(name) for name in _PLACES}
        ids = (
            (orders["id_low"], update.column("id_high").astype(np.int32, copy=False))
            if "id_low" in orders
            else ()
        )
        self._make_room(size, (orders.keys() - _PLACES) | ({"id_high"} if ids else set()))
        if ids and not self.totals["has_adds"] and (state & HAS_ADD)[ids[0] != 0].any():
            self._expect_adds()
        id_low, id_high = ids or (_NO_COLUMN, _NOTHING)
        serial, overall = (orders[name] if self.has_places else _NO_COLUMN for name in _PLACES)
        (numbers, ended, dropped), times = np.empty((3, size), np.int32), np.empty((2, size), np.int64)
        new = Incoming(
            state, orders["time"], streams, id_low, id_high, serial, overall, numbers, ended, dropped, times
        )
        gained, lost = kernels.enter(self.arrays, table.index, self.store.rows, new)
        first, table.size = table.size, int(self.totals["orders"])
        self._write_columns(update, numbers, is_new=table.size == first + size)
        if self.has_clock:
            self.clock.tally(times[0, :gained], times[1, :lost])
        if ids:
            self._entered.append((ended[ended != NONE], dropped[dropped != NONE], _NOTHING))
        self._entered.append((numbers, _NOTHING, items))
        return numbers

    def remember(self, update: Update, edited: Int64Array, numbers: Int32Array, now: int) -> None:
        """Keep edited orders for a window from now on, since older messages of theirs may be yet to come."""
        if len(edited) and self.retention.time and not self.retention.is_everything:
            expires, end = update.column("expires"), now if self.clock.end == NO_TIME else self.clock.end
            expires[edited] = np.maximum(np.where(expires[edited], expires[edited], NO_TIME), end)
            self.orders.reserve(0, ["expires"])
            self.orders["expires"][numbers], update.orders["expires"] = expires, expires

    def read_clock(self, now: int) -> bool:
        """Whether that has changed anything."""
        if not self.has_clock:
            return False
        clock, latest = self.clock, self.orders["time"][-SPARE_ORDERS:]
        before = clock.ends, clock.settled
        self._renew_days()
        can_delete = self._retained and len(latest) == SPARE_ORDERS
        clock.read(now, self._endings(), int(np.partition(latest, -_LAG)[-_LAG]) if can_delete else NO_TIME)
        clock.forget_days(self.horizon)
        return before != (clock.ends, clock.settled)

    def move(self) -> None:
        entered, self._entered = self._entered or [(_NOTHING,) * 3], []
        touched, dropped, items = (
            entered[0] if len(entered) == 1 else map(np.concatenate, zip(*entered, strict=True))
        )
        arrays, held = self.arrays, self.totals["held"]
        if self._retained:
            self._delete_what_left(arrays, touched)
        for membership in self._all_windows():
            changed = membership.move(arrays, touched, *self._ends(membership))
            if membership is self.main:
                of_main = changed
        del arrays
        self._update_store(of_main, dropped, items)
        if held < self.orders.size or self.totals["held"] < held:
            for number in np.flatnonzero(self.streams["held"] == 0).tolist():
                if self.numbers.get(self.names[number]) == number:
                    self._unused.append(self.numbers.pop(self.names[number]))

    def compact_if_wasteful(self) -> None:
        """Once a third of what is stored is unused, compacting costs less than storing it did."""
        orders, rows, _, _, held, entries, *_ = self.totals.item()
        waste = (
            self.store.stored_entries - entries + orders - held + self.lines.table.size - self._current_lines
        )
        if 2 * waste > entries + held + rows // 2 + self._current_lines:
            self._compact()

    def clock_summary(self, until: int | None) -> dict[str, Any]:
        """For other shards. `until` is that of a question, beside those of the windows."""
        self._renew_days(until or UNBOUNDED)
        return self.clock.summary()

    def stored(self) -> dict[str, Any]:
        """All that must be stored beside the updates, as JSON can hold it."""
        names = "opened", "accepted", "has_adds", "deleted_from", "deleted_through"
        counts = {name: int(self.totals[name]) for name in names}
        clock: dict[str, Any] = {"present": self.clock.present}  # for a question with a time window
        if self.retention.time:
            clock = {"clock": self.clock.stored(self.deleted_through)}
        return counts | clock | {"unpriced": dict(self.unpriced), "truncated_at": self.truncated_at}

    def resume(self, stored: Mapping[str, Any], now: int) -> None:
        """Go on from what was `stored`. Without a clock in that, the orders' own times are read."""
        if stored.get("has_adds") and not self.totals["has_adds"]:
            self._expect_adds()
        self.resume_counts(stored)
        self.truncated_at = stored.get("truncated_at", self.truncated_at)
        self.clock.present = stored.get("clock", stored).get("present", self.clock.present)
        if "clock" in stored and self.retention.time:
            self.clock.restore(stored["clock"])
            now = self.clock.now
        self.read_clock(now)

    def resume_counts(self, stored: Mapping[str, Any]) -> None:
        totals = self.totals
        for name in stored.keys() & {"opened", "accepted"}:
            totals[name] = stored[name]
        totals["deleted_from"] = min(totals["deleted_from"], stored.get("deleted_from", UNBOUNDED))
        totals["deleted_through"] = max(totals["deleted_through"], stored.get("deleted_through", NO_TIME))

    def _endings(self) -> list[Ending]:
        return [membership.ending for membership in self._all_windows() if membership.measure == BY_TIME]

    def _all_windows(self) -> Iterable[Membership]:
        return *self._windows.values(), *(self._further.values() if self._further else ())

    def _ends(self, membership: Membership) -> tuple[int, int]:
        if membership.measure == BY_OVERALL:
            return int(self.totals["accepted"]) - membership.length, UNBOUNDED
        if membership.measure != BY_TIME:
            return self.horizon, UNBOUNDED
        return max(self.end_of(membership) - membership.length, NO_TIME), self.end_of(membership)

    def _dated_times(self, numbers: Int64Array | slice = slice(None)) -> Int64Array:
        state = self.orders["state"][numbers]
        is_dated = state & (HAS_ENTRIES | GONE) == HAS_ENTRIES
        if self.totals["has_adds"]:
            is_dated &= state & (TIMED | HAS_ADD) != 0
        times: Int64Array = self.orders["time"][numbers][is_dated]
        return times

    def _times_between(self, first: int, end: int) -> Int64Array:
        times = self.orders["time"]
        return self._dated_times(np.flatnonzero((times >= first) & (times < end)))

    def _renew_days(self, *untils: int) -> None:
        """Tell the clock what it cannot know from its days."""
        clock = self.clock
        if stale := clock.stale:
            clock.renew(self._times_between(*stale), self.deleted_through)
        wanted = {*untils, *(ending.until for ending in self._endings())} - {UNBOUNDED}
        clock.last_before = {
            until: clock.last_before.get(until)
            or int(self._times_between(until // DAY * DAY, until).max(initial=NO_TIME))
            for until in wanted
        }

    def _expect_adds(self) -> None:
        """The input has adds, so orders that come only from edits without a time leave the time windows."""
        undated = np.flatnonzero(self.orders["state"] & (HAS_ENTRIES | GONE | TIMED | HAS_ADD) == HAS_ENTRIES)
        self.totals["has_adds"] = True
        self.clock.tally(_NO_COLUMN, self.orders["time"][undated])
        self._entered.append((undated.astype(np.int32), _NOTHING, _NOTHING))

    def _keep_places(self) -> None:
        if not self.has_places:
            self.orders.reserve(0, _PLACES)
            placed = np.count_nonzero(self.orders["state"] & (PLACED | GONE) == PLACED)
            has_deleted = self.deleted_through != NO_TIME
            kernels.number_places(self.arrays, int(max(self.totals["accepted"] - placed, 1) * has_deleted))

    def _erase(self) -> None:
        everything = np.arange(self.orders.size, dtype=np.int32)
        kernels.delete(self.arrays, self.store.rows, everything)
        self._streams["accepted"] = self.totals["accepted"] = 0
        self.totals["deleted_from"], self.totals["deleted_through"] = UNBOUNDED, NO_TIME
        self._current_lines = 0
        self.clock.clear()
        self._entered.append((everything, _NOTHING, _NOTHING))

    def _open_streams(self, names: Sequence[str]) -> Int32Array:
        numbers = self.stream_numbers(names)
        if new := [] if numbers.min() != NONE else np.flatnonzero(numbers == NONE).tolist():
            for at, salt in zip(new, stream_salts([names[at] for at in new]).tolist(), strict=True):
                if not self._unused:
                    self._unused.append(len(self.names))
                    self.names.append("")
                    self._streams = grown(self._streams, len(self.names))
                numbers[at] = self.numbers[names[at]] = number = self._unused.pop()
                self.names[number], stream = names[at], self._streams[number]
                stream["accepted"], stream["magnitude"], stream["salt"] = 0, 0, salt
        return numbers

    def _make_room(self, orders: int, columns: set[str]) -> None:
        table = self.orders
        table.reserve(orders, columns | {"first_line"} if "lines" in columns else columns)
        extend(self._rows, owner=self.store.row_count)
        if "id_low" in table.used and not table.has_slots(orders):
            table.reindex(np.flatnonzero(table["id_low"]), orders)

    def _write_columns(self, update: Update, numbers: Int32Array, is_new: bool) -> None:
        table, orders = self.orders, update.orders
        if "lines" in table.used:
            self._current_lines -= int(table["lines"][np.unique(numbers)].sum())
            table["first_line"][numbers] = self.lines.table.size + starts(update.column("lines"))[:-1]
        where = slice(table.size - update.size, table.size) if is_new else numbers
        for name in (orders.keys() if is_new else table.used & ORDER_COLUMNS.keys()) - _SET_BY_KERNEL:
            table.columns[name][where] = orders.get(name, 0)
        if "lines" in table.used:
            self._current_lines += int(table["lines"][np.unique(numbers)].sum())
        if update.lines:
            self.lines.append(update, numbers)

    def _first_spare(self) -> int:
        """The first order that is kept just for being among the last."""
        return max(self.orders.size - (0 if self.retention.has_counts else SPARE_ORDERS), 0)

    def _delete_what_left(self, arrays: OrderArrays, touched: Int32Array) -> None:
        spare_from = self._first_spare()
        left = [retained.move(arrays, touched, *self._ends(retained)) for retained in self._retained]
        numbers = np.concatenate([*left, np.arange(self._spare_from, spare_from, dtype=np.int32)])
        numbers, self._spare_from = numbers[numbers < spare_from], spare_from
        for retained in self._retained:
            numbers = numbers[~retained.are_inside(numbers)]
        if "lines" in self.orders.used:
            numbers = np.unique(numbers[arrays.state[numbers] & GONE == 0])
            self._current_lines -= int(self.orders["lines"][numbers].sum())
        kernels.delete(arrays, self.store.rows, numbers)

    def _update_store(self, changed: Int32Array, dropped: Int32Array, items: Int32Array) -> None:
        store = self.store
        removed, resumed = self.main.rows_to_change(self.arrays, changed, store.arena.live)
        if len(dropped):
            removed = np.concatenate([dropped[store.arena.live[dropped]], removed])
        if len(removed):
            store.remove(removed)
        if len(resumed):
            numbers, rows = self._rows["owner"][resumed], np.arange(len(resumed)) + store.row_count
            items = np.concatenate([items, store.add(*store.copied(resumed))])
            extend(self._rows, owner=store.row_count)
            self.orders["row"][numbers], self._rows["owner"][rows] = rows, numbers
            self.totals["rows"] = store.row_count
        first_row, self._told_rows = self._told_rows, store.row_count
        for watcher in list(self.watchers) if len(removed) or first_row < store.row_count else ():
            watcher.update(first_row, items, removed)

    def _compact(self) -> None:
        table, stored = self.orders, self.store.stored_entries
        table.keep(np.flatnonzero(table["state"] & GONE == 0))
        table.reindex(np.flatnonzero(table["id_low"]))
        owner = np.flatnonzero(table["row"] != NONE).astype(np.int32)
        owner = self._rows["owner"] = owner[np.argsort(table["row"][owner], kind="stable")]
        self.store = self.store.compacted(table["row"][owner].astype(np.int64))
        table["row"][owner] = np.arange(len(owner))
        if "lines" in table.used:
            sizes = table["lines"]
            self.lines.keep(spans(table["first_line"], sizes), np.repeat(np.arange(table.size), sizes))
            table["first_line"][:], self._current_lines = starts(sizes)[:-1], self.lines.table.size
        self.totals["orders"], self.totals["rows"] = table.size, len(owner)
        self._told_rows, self._spare_from = len(owner), self._first_spare()
        kernels.link_streams(self.arrays)
        for membership in (*self._all_windows(), *self._retained):
            membership.renumber(self.arrays)
        self.generation += 1
        for watcher in list(self.watchers):
            watcher.reset(self.store)
        if stored - self.store.stored_entries > _MANY_ENTRIES:
            give_back()
