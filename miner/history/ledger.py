"""Which orders count: ids, duplicates, cancels, replacements and the window."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from miner.batch import ADD, CANCEL, NO_TIME, REPLACE
from miner.clock import MILLISECOND, to_datetime
from miner.history.update import TIMED, Marks
from miner.native.arrays import Int32Array, Int64Array, Records, UInt8Array, grown, record
from miner.native.jit import inner, kernel
from miner.native.simd import prefetch
from miner.rows import Rows
from miner.window import Span, Window

ACCEPTED, DUPLICATE, LATE, CONFLICT, CANCELLED, UNKNOWN_ID, FUTURE_TIME, MISSING_TIME = range(8)

_GONE, _COUNTED, _TAKEN_BACK = range(3)
# In memory, 96 bits of the id's digest are enough, and the low 32 bits of the serial: see `_serial`.
_ORDER = record("id_low content", id_high=np.int32, serial=np.uint32)
_CLOCK = record("accepted newest timed count_window time_window")
_BLOCK = 64  # rows that share one entry of `earliest`
_AHEAD = 8  # rows between asking for a slot of the table and reading it
_MAX_LEAD = 5 * 60 * 1000


class _Book(NamedTuple):
    """An order for each row, and an open-addressed table from an id to its latest row plus one."""

    orders: Records
    state: UInt8Array
    time: Int64Array  # empty without a time window
    table: Int32Array


def _new_table(ids: int) -> Int32Array:
    return np.zeros(1 << (ids * 3 // 2 + 1).bit_length(), np.int32)


@inner
def _slot(book: _Book, order: Records) -> int:
    slot: int = order.id_low & (len(book.table) - 1)
    while book.table[slot]:
        other = book.orders[book.table[slot] - 1]
        if other.id_low == order.id_low and other.id_high == order.id_high:
            break
        slot = (slot + 1) & (len(book.table) - 1)
    return slot


@inner
def _serial(order: Records, clock: Records) -> int:
    return int(clock.accepted - ((clock.accepted - order.serial) & 0xFFFFFFFF))


@inner
def _place(book: _Book, row: int, clock: Records) -> int:
    return int(book.time[row]) if clock.time_window else _serial(book.orders[row], clock)


@inner
def _horizon(clock: Records) -> int:
    """Orders at this place or before are outside the window."""
    if clock.time_window and clock.accepted:
        return int(clock.newest - clock.time_window)
    return int(clock.accepted - clock.count_window) if clock.count_window else NO_TIME


@inner
def _tick(clock: Records, marks: Marks, row: int) -> None:
    clock.accepted = max(clock.accepted, marks.serial[row])
    clock.newest = max(clock.newest, marks.time[row])
    clock.timed |= marks.op[row] & TIMED


@kernel
def _describe(marks: Marks, rows: Rows, name_hashes: Int64Array, orders: Records) -> None:
    """Give each order its id and, if there are ids, a hash of its entries, whatever their order."""
    for row in range(len(marks.op)):
        order = orders[row]
        order.id_low, order.id_high = marks.id_low[row], marks.id_high[row]
        content = np.uint64(0)
        for entry in range(rows.start[row], rows.start[row + 1] if len(name_hashes) else 0):
            mixed = np.uint64(name_hashes[rows.item[entry]] ^ rows.utility[entry])
            for factor in (np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)):
                mixed = (mixed ^ (mixed >> np.uint64(31))) * factor
            content += mixed ^ (mixed >> np.uint64(31))
        order.content = content


@inner
def _judge_id(op: int, order: Records, earlier: Records, state: int, replace: bool) -> int:
    if op == CANCEL:
        return UNKNOWN_ID if state == _GONE else DUPLICATE if state == _TAKEN_BACK else ACCEPTED
    if state == _GONE:
        return ACCEPTED
    if order.content == earlier.content:
        return DUPLICATE
    if state == _TAKEN_BACK:
        return CANCELLED
    return ACCEPTED if replace or op == REPLACE else CONFLICT


@inner
def _judge_time(marks: Marks, row: int, known: bool, clock: Records, now: int) -> int:
    if not clock.time_window:
        if marks.time[row] > now + _MAX_LEAD:
            marks.time[row] = now  # or it would empty a window that is set later
        return ACCEPTED
    if clock.timed and not marks.op[row] & TIMED:
        return MISSING_TIME
    if marks.time[row] > now + min(_MAX_LEAD, clock.time_window // 10):
        return FUTURE_TIME
    return LATE if marks.time[row] <= _horizon(clock) and not known else ACCEPTED


@kernel
def _screen(
    book: _Book, batch: _Book, marks: Marks, clocks: Records, now: int, replace: bool, verdicts: UInt8Array
) -> None:
    """Judge each row as if those before it were counted, and settle its marks. `book` is only read."""
    clock = clocks[0]
    for row in range(len(verdicts)):
        order = earlier = batch.orders[row]
        op, state, slot, place = marks.op[row] & ~TIMED, _GONE, -1, NO_TIME
        if order.id_low | order.id_high:
            prefetch(
                book.table, batch.orders[min(row + _AHEAD, len(verdicts) - 1)].id_low & (len(book.table) - 1)
            )
            slot = _slot(batch, order)
            pending, counted = batch.table[slot] - 1, book.table[_slot(book, order)] - 1
            if pending >= 0:
                earlier, state, place = (
                    batch.orders[pending],
                    batch.state[pending],
                    _place(batch, pending, clock),
                )
            elif counted >= 0:
                earlier, state, place = (
                    book.orders[counted],
                    book.state[counted],
                    _place(book, counted, clock),
                )
            if place <= _horizon(clock):
                state = _GONE
        verdict = _judge_id(op, order, earlier, state, replace)
        if verdict == ACCEPTED and op != CANCEL:
            verdict = _judge_time(marks, row, state != _GONE, clock, now)
        verdicts[row] = verdict
        if verdict != ACCEPTED:
            continue
        order.serial = marks.serial[row] = clock.accepted + 1 if state == _GONE else _serial(earlier, clock)
        if op == CANCEL:
            marks.op[row], marks.time[row] = CANCEL, clock.newest
            batch.state[row], batch.time[row], order.content = _TAKEN_BACK, place, earlier.content
        else:
            marks.op[row] = marks.op[row] & TIMED | (ADD if state == _GONE else REPLACE)
            batch.state[row], batch.time[row] = _COUNTED, marks.time[row]
        if slot >= 0:
            batch.table[slot] = row + 1
        _tick(clock, marks, row)


@kernel
def _enter(book: _Book, row: int, marks: Marks, orders: Records, clocks: Records, removed: Int64Array) -> int:
    """Append the orders from `row` on, and list the rows that they replace or cancel."""
    count = 0
    for index, order in enumerate(orders):
        op = marks.op[index] & ~TIMED
        if order.id_low | order.id_high:
            prefetch(book.table, orders[min(index + _AHEAD, len(orders) - 1)].id_low & (len(book.table) - 1))
            slot = _slot(book, order)
            earlier = book.table[slot] - 1
            if op != ADD and earlier >= 0 and book.state[earlier] == _COUNTED:
                book.state[earlier] = _TAKEN_BACK if op == CANCEL else _GONE
                removed[count] = earlier
                count += 1
            if op != CANCEL:
                book.table[slot] = row + 1
        if op != CANCEL:
            order.serial = marks.serial[index]
            book.orders[row], book.state[row] = order, _COUNTED
            if clocks[0].time_window:
                book.time[row] = marks.time[index]
            row += 1
        _tick(clocks[0], marks, index)
    return count


@kernel
def _expire(
    book: _Book, rows: int, earliest: Int64Array, clocks: Records, removed: Int64Array
) -> tuple[int, int]:
    """Forget what is outside the window, and list the rows that were counted. Times need not ascend."""
    clock, horizon = clocks[0], _horizon(clocks[0])
    count = 0
    for block in range((rows + _BLOCK - 1) // _BLOCK):
        if earliest[block] > horizon:
            continue
        earliest[block] = -(NO_TIME + 1)
        for row in range(block * _BLOCK, min(rows, (block + 1) * _BLOCK)):
            place = _place(book, row, clock)
            if place > horizon:
                earliest[block] = min(earliest[block], place)
                continue
            removed[count] = row
            count += book.state[row] == _COUNTED
            book.state[row] = _GONE
    return count, horizon


@kernel
def _index(book: _Book, rows: int) -> None:
    for row in range(rows):
        if book.orders[row].id_low | book.orders[row].id_high:
            book.table[_slot(book, book.orders[row])] = row + 1


def describe(marks: Marks, rows: Rows, name_hashes: Int64Array) -> Records:
    """The orders that the marks stand for."""
    orders = np.empty(len(marks.op), _ORDER)
    _describe(marks, rows, name_hashes, orders)
    return orders


class Ledger:
    """Has an order for each row of the store, under the same number."""

    def __init__(self, window: Window | None) -> None:
        self._window = window
        lengths = (0, window // MILLISECOND) if isinstance(window, timedelta) else (window or 0, 0)
        self._clock = np.array([(0, NO_TIME, 0, *lengths)], _CLOCK)
        self._book = _Book(np.zeros(0, _ORDER), np.zeros(0, np.uint8), np.zeros(0, np.int64), _new_table(0))
        self._earliest: Int64Array = np.zeros(0, np.int64)  # at most the least place in each block
        self._rows = self._ids = 0
        self._horizon = NO_TIME

    def screen(self, marks: Marks, orders: Records, now: int, replace: bool) -> UInt8Array:
        """A verdict for each row. Accepted rows get their final marks; the ledger does not change."""
        verdicts = np.empty(len(orders), np.uint8)
        batch = _Book(orders, np.empty_like(verdicts), np.empty_like(marks.time), _new_table(len(orders)))
        _screen(self._book, batch, marks, self._clock.copy(), now, replace, verdicts)
        return verdicts

    def enter(self, marks: Marks, orders: Records) -> Int64Array:
        """Record accepted orders, and return the rows that no longer count."""
        first = self._rows
        self._ids += int(np.count_nonzero(marks.id_low | marks.id_high))
        if 3 * self._ids >= 2 * len(self._book.table):
            self._index()
        self._rows += int(np.count_nonzero(marks.op != CANCEL))
        if self._rows > len(self._book.state):
            old, state, time, table = self._book
            time = grown(time, self._rows if isinstance(self._window, timedelta) else 0)
            self._book = _Book(grown(old, self._rows), grown(state, self._rows), time, table)
        removed = np.empty(len(orders) + (self._rows if self._window else 0) + 1, np.int64)
        count = _enter(self._book, first, marks, orders, self._clock, removed)
        if self._window:
            self._earliest = grown(self._earliest, self._rows // _BLOCK + 1)
            self._earliest[first // _BLOCK : self._rows // _BLOCK + 1] = NO_TIME
            expired, self._horizon = _expire(
                self._book, self._rows, self._earliest, self._clock, removed[count:]
            )
            count += expired
        return removed[:count].copy()

    def compact(self) -> Int64Array:
        """Drop the forgotten orders, and return the old numbers of the others."""
        orders, state, time, table = self._book
        kept = np.flatnonzero(state[: self._rows] != _GONE)
        self._book = _Book(orders[kept], state[kept], time[kept] if len(time) else time, table)
        self._rows, self._ids = len(kept), len(kept) if self._ids else 0
        self._earliest[:] = NO_TIME
        self._index()
        return kept

    def needs(self, max_serial: int, max_time: int) -> bool:
        """Whether an update with these maxima reaches into the window. Drop updates oldest first."""
        return (max_time if isinstance(self._window, timedelta) else max_serial) > self._horizon

    @property
    def span(self) -> Span | None:
        if self._window is None:
            return None
        accepted, newest, *_ = self._clock.item()
        if not accepted:
            return Span(self._window, None, None)
        if isinstance(self._window, int):
            return Span(self._window, max(0, self._horizon), accepted)
        through = to_datetime(newest)
        return Span(
            self._window, through - min(self._window, through - datetime.min.replace(tzinfo=UTC)), through
        )

    def _index(self) -> None:
        self._book = self._book._replace(table=_new_table(self._ids))
        _index(self._book, self._rows)
