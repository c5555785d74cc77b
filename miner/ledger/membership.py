"""Which orders one window holds, for all streams at once."""

from datetime import timedelta
from typing import NamedTuple

import numpy as np

from miner.batch import NO_TIME
from miner.common.times import MILLISECOND
from miner.ledger.orders import OrderArrays, expiry, is_dated
from miner.ledger.retention import Extent
from miner.ledger.update import GONE, HAS_ENTRIES, NONE, PLACED
from miner.native.arrays import (
    UNBOUNDED,
    BoolArray,
    Int32Array,
    Int64Array,
    Records,
    UInt8Array,
    grown,
    record,
)
from miner.native.jit import inner, kernel

OUTSIDE, INSIDE, COUNTED, WAITING = range(4)  # a cancelled order is only inside
EVERYTHING, BY_TIME, BY_EXPIRY, BY_SERIAL, BY_OVERALL = range(5)

_BLOCK = 64  # orders that share one entry of `earliest`
_SHORTEST_LOG = 4096
# `places` counts the orders inside that have one, cancelled or not. `changes` rises with each change.
# `first` is one more than the number of the stream's first order that may be inside, or 0 if none is.
_STREAM = record("transactions waiting places changes first")
_BOUNDS = record("transactions waiting places changes measure length after through until")


class _Tallies(NamedTuple):
    status: UInt8Array
    earliest: Int64Array  # at most the least place among each block's orders that are inside
    streams: Records
    bounds: Records  # one element


@inner
def _place(arrays: OrderArrays, number: int, bounds: Records) -> int:
    if bounds.measure == BY_OVERALL:
        return int(arrays.overall[number])
    return expiry(arrays, number) if bounds.measure == BY_EXPIRY else int(arrays.time[number])


@inner
def _status(arrays: OrderArrays, number: int, bounds: Records) -> int:
    state = arrays.state[number]
    if state & GONE:
        return OUTSIDE
    if bounds.measure == EVERYTHING:
        return COUNTED if state & HAS_ENTRIES else INSIDE
    if bounds.measure == BY_SERIAL:
        if arrays.serial[number] <= arrays.streams[arrays.stream[number]].accepted - bounds.length:
            return OUTSIDE
    elif _place(arrays, number, bounds) <= bounds.after:
        return OUTSIDE
    if bounds.measure != BY_TIME:
        return COUNTED if state & HAS_ENTRIES and state & PLACED else INSIDE
    if not is_dated(state, arrays.totals[0].has_adds) or arrays.time[number] >= bounds.until:
        return INSIDE
    return COUNTED if arrays.time[number] <= bounds.through else WAITING


@inner
def _tally(tally: Records, old: int, new: int, is_placed: bool) -> None:
    tally.transactions += int(new == COUNTED) - int(old == COUNTED)
    tally.waiting += int(new == WAITING) - int(old == WAITING)
    tally.places += (int(new != OUTSIDE) - int(old != OUTSIDE)) * is_placed
    tally.changes += old == COUNTED or new == COUNTED or (old == WAITING) != (new == WAITING)


@inner
def _set_status(arrays: OrderArrays, state: _Tallies, number: int, status: int) -> None:
    is_placed = arrays.state[number] & PLACED != 0
    _tally(state.streams[arrays.stream[number]], state.status[number], status, is_placed)
    _tally(state.bounds[0], state.status[number], status, is_placed)
    state.status[number] = status


@kernel
def _review(arrays: OrderArrays, state: _Tallies, numbers: Int32Array) -> None:
    bounds = state.bounds[0]
    for number in numbers:
        status = _status(arrays, number, bounds)
        if status != OUTSIDE:
            stream, block = state.streams[arrays.stream[number]], number // _BLOCK
            stream.first = min(stream.first or number + 1, number + 1)
            state.earliest[block] = min(state.earliest[block], _place(arrays, number, bounds))
        _set_status(arrays, state, number, status)


@kernel
def _expire_blocks(arrays: OrderArrays, state: _Tallies, left: Int32Array) -> int:
    """Places need not ascend, so each block that may have an old one is looked through."""
    bounds, orders, count = state.bounds[0], arrays.totals[0].orders, 0
    for block in range((orders + _BLOCK - 1) // _BLOCK):
        if state.earliest[block] > bounds.after:
            continue
        state.earliest[block] = UNBOUNDED
        for number in range(block * _BLOCK, min(orders, (block + 1) * _BLOCK)):
            if state.status[number] == OUTSIDE:
                continue
            place = _place(arrays, number, bounds)
            if place > bounds.after:
                state.earliest[block] = min(state.earliest[block], place)
            else:
                _set_status(arrays, state, number, OUTSIDE)
                left[count] = number
                count += 1
    return count


@kernel
def _expire_streams(arrays: OrderArrays, state: _Tallies, touched: Int32Array, left: Int32Array) -> int:
    """A stream's serials ascend, so its orders leave from the front."""
    count = 0
    for some in touched:
        stream = state.streams[arrays.stream[some]]
        while stream.first and _status(arrays, stream.first - 1, state.bounds[0]) == OUTSIDE:
            number = stream.first - 1
            if state.status[number] != OUTSIDE:
                _set_status(arrays, state, number, OUTSIDE)
                left[count] = number
                count += 1
            stream.first = arrays.next[number] + 1
    return count


@kernel
def _list_stream(arrays: OrderArrays, state: _Tallies, stream_number: int, numbers: Int32Array) -> None:
    stream, count = state.streams[stream_number], 0
    number = stream.first - 1
    while number != NONE and count < len(numbers):
        if state.status[number] == COUNTED:
            numbers[count] = number
            count += 1
        elif state.status[number] == OUTSIDE and number == stream.first - 1:
            stream.first = arrays.next[number] + 1
        number = arrays.next[number]


@kernel
def _compare_rows(
    arrays: OrderArrays, status: UInt8Array, numbers: Int32Array, live: BoolArray, rows: Int64Array
) -> tuple[int, int]:
    """List the live rows of orders that do not count from the front, and the reverse from the back."""
    ended = resumed = 0
    for number in numbers:
        row = arrays.row[number]
        if row != NONE and live[row] != (status[number] == COUNTED):
            rows[ended if live[row] else len(rows) - 1 - resumed] = row
            ended, resumed = ended + int(live[row]), resumed + 1 - int(live[row])
            live[row] = False  # so that it is listed once
    return ended, resumed


class Membership:
    """A count window holds the last orders of each stream or, if `is_total`, of all streams together.

    A time window `by_expiry` has the orders that must be remembered, and not those that count.
    """

    def __init__(self, extent: Extent, by_expiry: bool = False) -> None:
        window, is_total, _, self.until = extent
        self.ending = extent.ending
        self.window, self.is_total = window, is_total
        if isinstance(window, timedelta):
            self.measure, self.length = BY_EXPIRY if by_expiry else BY_TIME, window // MILLISECOND
        else:
            self.measure = EVERYTHING if window is None else BY_OVERALL if is_total else BY_SERIAL
            self.length = window or 0
        bounds = np.array(
            [(0, 0, 0, 0, self.measure, self.length, NO_TIME, NO_TIME, self.ending.until)], _BOUNDS
        )
        self._state = _Tallies(np.zeros(0, np.uint8), np.zeros(0, np.int64), np.zeros(0, _STREAM), bounds)
        self._log: Int32Array = np.zeros((2, 0), np.int32)  # the orders that changed, and their streams
        self._log_begin = self.log_end = 0
        self.is_followed = False  # only then is the log kept
        self._ends = NO_TIME, NO_TIME
        self._waiting: Int32Array = np.zeros(0, np.int32)

    @property
    def status(self) -> UInt8Array:
        return self._state.status

    @property
    def streams(self) -> Records:
        return self._state.streams

    def tally(self, stream: int | None) -> Records:
        """Has the `transactions`, `waiting` orders, `places` and `changes` of a stream, or of all."""
        return self._state.bounds[0] if stream is None else self._state.streams[stream]

    def move(self, arrays: OrderArrays, touched: Int32Array, after: int, through: int) -> Int32Array:
        """Look again at these orders, and go on to these ends. Returns them, with those that then left."""
        orders, (status, earliest, streams, bounds) = int(arrays.totals["orders"][0]), self._state
        if orders > len(status) or len(arrays.streams) > len(streams):
            status = grown(status, orders)
            more = np.full(len(status) // _BLOCK + 1 - len(earliest), UNBOUNDED)
            streams = grown(streams, len(arrays.streams))
            self._state = _Tallies(status, np.concatenate([earliest, more]), streams, bounds)
        if self.measure in (BY_TIME, BY_EXPIRY):
            touched = self._with_passed(arrays, touched, after, through)
        bounds["after"], bounds["through"] = self._ends = after, through
        _review(arrays, self._state, touched)
        if self.measure == BY_TIME and (len(self._waiting) or bounds["waiting"][0]):
            numbers = np.concatenate([self._waiting, touched])
            self._waiting = np.unique(numbers[status[numbers] == WAITING])
        if self.measure != EVERYTHING:
            left = np.empty(orders, np.int32)
            if self.measure == BY_SERIAL:
                count = _expire_streams(arrays, self._state, touched, left)
            else:
                count = _expire_blocks(arrays, self._state, left)
            touched = np.concatenate([touched, left[:count]])
        if self.is_followed:
            self._note(arrays, touched)
        return touched

    def renumber(self, arrays: OrderArrays) -> None:
        """The ledger has dropped its forgotten orders. That is no change to any stream."""
        _, _, old, bounds = self._state
        changes, self.is_followed, self._waiting = int(bounds["changes"][0]), False, self._waiting[:0]
        bounds["transactions"] = bounds["waiting"] = bounds["places"] = 0
        self._state = _Tallies(np.zeros(0, np.uint8), np.zeros(0, np.int64), np.zeros_like(old), bounds)
        self._log, self._log_begin = np.zeros((2, 0), np.int32), self.log_end
        self.move(arrays, np.arange(arrays.totals["orders"][0], dtype=np.int32), *self._ends)
        bounds["changes"], self.streams["changes"][: len(old)] = changes, old["changes"]

    def counted(self, arrays: OrderArrays, stream: int | None) -> Int32Array:
        """The orders that count, ascending."""
        if stream is None:
            return np.flatnonzero(self.status == COUNTED).astype(np.int32)
        numbers = np.empty(self.streams[stream]["transactions"], np.int32)
        _list_stream(arrays, self._state, stream, numbers)
        return numbers

    def changed_since(self, log_end: int, stream: int | None) -> Int32Array | None:
        """The orders that may have changed, with repeats. None if that is no longer known."""
        if log_end < self._log_begin:
            return None
        numbers, streams = self._log[:, log_end - self._log_begin : self.log_end - self._log_begin]
        changed: Int32Array = numbers if stream is None else numbers[streams == stream]
        return changed

    def rows_to_change(
        self, arrays: OrderArrays, numbers: Int32Array, live: BoolArray
    ) -> tuple[Int64Array, Int64Array]:
        """For the store to hold just this window: the rows of these orders to remove, and to add again."""
        rows = np.empty(len(numbers), np.int64)
        ended, resumed = _compare_rows(arrays, self.status, numbers, live, rows)
        return rows[:ended], np.unique(rows[len(rows) - resumed :]) if resumed else rows[:0]

    def are_inside(self, numbers: Int32Array) -> BoolArray:
        inside: BoolArray = self.status[numbers] != OUTSIDE
        return inside

    @property
    def waiting(self) -> Int32Array:
        """The orders that are later than the window's end."""
        return self._waiting

    def _with_passed(self, arrays: OrderArrays, touched: Int32Array, after: int, through: int) -> Int32Array:
        """Add the orders that an end passes, other than by leaving them behind."""
        old_after, old_through = self._ends
        if after < old_after or through < old_through:
            times = arrays.time[: arrays.totals["orders"][0]]
            is_passed = (times > through) & (times <= old_through)
            is_passed |= (times <= old_after) & ((times > after) | (self.measure == BY_EXPIRY))
            touched = np.concatenate([touched, np.flatnonzero(is_passed).astype(np.int32)])
        if len(self._waiting) and through > old_through:
            touched = np.concatenate([touched, self._waiting[arrays.time[self._waiting] <= through]])
        return touched

    def _note(self, arrays: OrderArrays, numbers: Int32Array) -> None:
        size = self.log_end - self._log_begin
        if size + len(numbers) > self._log.shape[1]:  # whoever is further behind does better to start again
            kept = min(size, max(_SHORTEST_LOG, int(arrays.totals["held"][0]) // 4))
            log = np.empty((2, 2 * (kept + len(numbers))), np.int32)
            log[:, :kept] = self._log[:, size - kept : size]
            self._log, self._log_begin, size = log, self.log_end - kept, kept
        self._log[:, size : size + len(numbers)] = numbers, arrays.stream[numbers]
        self.log_end += len(numbers)
