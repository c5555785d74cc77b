"""The ledger's orders as kernels see them, and how an update changes them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from miner.batch import NO_TIME
from miner.common.rows import Rows
from miner.ledger.table import IdIndex, find, look_ahead, put
from miner.ledger.update import GONE, HAS_ADD, HAS_ENTRIES, NONE, PLACED, STARTS, TIMED
from miner.native.arrays import Int32Array, Int64Array, Records, record
from miner.native.jit import inner, kernel

# `held`, `magnitude` and `entries` are about the orders that are not deleted. A stream's `last` is plus one.
STREAM = record("accepted last held salt", magnitude=np.float64)
TOTALS = record("orders rows opened accepted held entries has_adds deleted_from deleted_through")


class OrderArrays(NamedTuple):
    """Each array may have spare room at its end. `expires`, `serial` and `overall` may be empty."""

    state: NDArray[np.uint16]
    time: Int64Array
    expires: Int64Array
    serial: Int64Array
    overall: Int64Array
    stream: Int32Array
    row: Int32Array  # that holds its entries in the store, or NONE
    next: Int32Array  # its stream's next order
    owner: Int32Array  # the order of each row of the store
    streams: Records
    totals: Records  # one element


class Incoming(NamedTuple):
    """The columns of an update that decide where its orders go, and what comes of each order."""

    state: NDArray[np.uint16]
    time: Int64Array
    stream: Int32Array  # the ledger's number
    id_low: Int64Array  # empty if there are no ids
    id_high: Int32Array
    serial: Int64Array  # empty if places are not kept; where it is 0, it is filled in
    overall: Int64Array
    number: Int32Array
    ended: Int32Array  # its own earlier record, from before it had a place, or NONE
    dropped: Int32Array  # the row that it had before, or NONE
    times: Int64Array  # two rows, for the times that the clock gains and loses


@inner
def is_dated(state: int, has_adds: int) -> bool:
    """Whether time windows count it. Where orders have adds, an edit without a time may be of an old one."""
    return bool(state & (HAS_ENTRIES | GONE) == HAS_ENTRIES and (state & (TIMED | HAS_ADD) or not has_adds))


@inner
def expiry(arrays: OrderArrays, number: int) -> int:
    is_later = len(arrays.expires) and arrays.expires[number] and arrays.expires[number] > arrays.time[number]
    return int(arrays.expires[number] if is_later else arrays.time[number])


@inner
def _tally_row(arrays: OrderArrays, entries: Rows, number: int, sign: int) -> None:
    row = arrays.row[number]
    if row != NONE:
        utilities, magnitude = entries.utility[entries.start[row] : entries.start[row + 1]], 0
        for entry in range(len(utilities)):
            magnitude += abs(utilities[entry])
        arrays.streams[arrays.stream[number]].magnitude += sign * magnitude
        arrays.totals[0].entries += sign * len(utilities)


@inner
def _append(arrays: OrderArrays, number: int) -> None:
    stream = arrays.streams[arrays.stream[number]]
    if stream.last:
        arrays.next[stream.last - 1] = number
    arrays.next[number], stream.last = NONE, number + 1


@inner
def _open(arrays: OrderArrays, new: Incoming, at: int) -> int:
    totals, stream = arrays.totals[0], arrays.streams[new.stream[at]]
    number: int = totals.orders
    step = int(new.state[at] & (STARTS | PLACED) == STARTS | PLACED)
    serial, overall = stream.accepted + step, totals.accepted + step
    if len(new.serial):
        if new.overall[at] or not new.state[at] & STARTS:
            serial, overall = new.serial[at], new.overall[at]
        arrays.serial[number] = new.serial[at] = serial
        arrays.overall[number] = new.overall[at] = overall
    stream.accepted, totals.accepted = max(stream.accepted, serial), max(totals.accepted, overall)
    arrays.stream[number], arrays.row[number], arrays.state[number] = new.stream[at], NONE, 0
    stream.held += 1
    totals.held += 1
    totals.orders += 1
    totals.opened += 1
    _append(arrays, number)
    return number


@inner
def _close(arrays: OrderArrays, entries: Rows, number: int) -> None:
    _tally_row(arrays, entries, number, -1)
    arrays.state[number] |= GONE
    arrays.streams[arrays.stream[number]].held -= 1
    arrays.totals[0].held -= 1


@kernel
def enter(arrays: OrderArrays, index: IdIndex, entries: Rows, new: Incoming) -> tuple[int, int]:
    """The store has just got the entries. Returns how many `times` the clock gains, and how many it loses."""
    totals, gained, lost = arrays.totals[0], 0, 0
    for at in range(len(new.state)):
        state, number, has_id = new.state[at], NONE, len(new.id_low) and new.id_low[at]
        if has_id:
            look_ahead(index, new.id_low, at)
            number = find(index, new.id_low[at], new.id_high[at])
            number = NONE if number == NONE or arrays.state[number] & GONE else number
        is_same = number != NONE and not (state & STARTS and arrays.state[number] & PLACED)
        before = (
            arrays.time[number] if is_same and is_dated(arrays.state[number], totals.has_adds) else NO_TIME
        )
        after = new.time[at] if is_dated(state, totals.has_adds) else NO_TIME
        if before != after:
            new.times[0, gained], new.times[1, lost] = after, before
            gained, lost = gained + (after != NO_TIME), lost + (before != NO_TIME)
        new.ended[at] = NONE
        if is_same and state & STARTS:
            _close(arrays, entries, number)
            new.ended[at] = number
        if not is_same or state & STARTS:
            number = _open(arrays, new, at)
            if has_id:
                put(index, new.id_low[at], new.id_high[at], number)
        _tally_row(arrays, entries, number, -1)
        new.number[at], new.dropped[at] = number, arrays.row[number]
        arrays.state[number], arrays.time[number], arrays.row[number] = state & ~STARTS, new.time[at], NONE
        if state & HAS_ENTRIES:
            arrays.row[number], arrays.owner[totals.rows] = totals.rows, number
            totals.rows += 1
            _tally_row(arrays, entries, number, 1)
    return gained, lost


@kernel
def delete(arrays: OrderArrays, entries: Rows, numbers: Int32Array) -> None:
    for number in numbers:
        if not arrays.state[number] & GONE:
            _close(arrays, entries, number)
            totals = arrays.totals[0]
            totals.deleted_through = max(totals.deleted_through, expiry(arrays, number))
            if arrays.state[number] & PLACED:
                totals.deleted_from = min(totals.deleted_from, arrays.time[number])


@kernel
def link_streams(arrays: OrderArrays) -> None:
    for stream in arrays.streams:
        stream.last = 0
    for number in range(arrays.totals[0].orders):
        _append(arrays, number)


@kernel
def number_places(arrays: OrderArrays, skipped: int) -> None:
    """Give the orders their places, after `skipped` deleted ones. Each stream may have had one of those."""
    totals = arrays.totals[0]
    totals.accepted = skipped
    for stream in arrays.streams:
        stream.accepted = min(skipped, stream.held, 1)
    for number in range(totals.orders):
        stream, step = (
            arrays.streams[arrays.stream[number]],
            int(arrays.state[number] & (PLACED | GONE) == PLACED),
        )
        stream.accepted, totals.accepted = stream.accepted + step, totals.accepted + step
        arrays.serial[number], arrays.overall[number] = stream.accepted, totals.accepted
