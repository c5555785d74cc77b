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


class Book(NamedTuple):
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


class Entering(NamedTuple):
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
def expiry(book: Book, number: int) -> int:
    is_later = len(book.expires) and book.expires[number] and book.expires[number] > book.time[number]
    return int(book.expires[number] if is_later else book.time[number])


@inner
def _tally_row(book: Book, entries: Rows, number: int, sign: int) -> None:
    row = book.row[number]
    if row != NONE:
        utilities, magnitude = entries.utility[entries.start[row] : entries.start[row + 1]], 0
        for entry in range(len(utilities)):
            magnitude += abs(utilities[entry])
        book.streams[book.stream[number]].magnitude += sign * magnitude
        book.totals[0].entries += sign * len(utilities)


@inner
def _append(book: Book, number: int) -> None:
    stream = book.streams[book.stream[number]]
    if stream.last:
        book.next[stream.last - 1] = number
    book.next[number], stream.last = NONE, number + 1


@inner
def _open(book: Book, new: Entering, at: int) -> int:
    totals, stream = book.totals[0], book.streams[new.stream[at]]
    number: int = totals.orders
    step = int(new.state[at] & (STARTS | PLACED) == STARTS | PLACED)
    serial, overall = stream.accepted + step, totals.accepted + step
    if len(new.serial):
        if new.overall[at] or not new.state[at] & STARTS:
            serial, overall = new.serial[at], new.overall[at]
        book.serial[number] = new.serial[at] = serial
        book.overall[number] = new.overall[at] = overall
    stream.accepted, totals.accepted = max(stream.accepted, serial), max(totals.accepted, overall)
    book.stream[number], book.row[number], book.state[number] = new.stream[at], NONE, 0
    stream.held += 1
    totals.held += 1
    totals.orders += 1
    totals.opened += 1
    _append(book, number)
    return number


@inner
def _close(book: Book, entries: Rows, number: int) -> None:
    _tally_row(book, entries, number, -1)
    book.state[number] |= GONE
    book.streams[book.stream[number]].held -= 1
    book.totals[0].held -= 1


@kernel
def enter(book: Book, index: IdIndex, entries: Rows, new: Entering) -> tuple[int, int]:
    """The store has just got the entries. Returns how many `times` the clock gains, and how many it loses."""
    totals, gained, lost = book.totals[0], 0, 0
    for at in range(len(new.state)):
        state, number, has_id = new.state[at], NONE, len(new.id_low) and new.id_low[at]
        if has_id:
            look_ahead(index, new.id_low, at)
            number = find(index, new.id_low[at], new.id_high[at])
            number = NONE if number == NONE or book.state[number] & GONE else number
        is_same = number != NONE and not (state & STARTS and book.state[number] & PLACED)
        before = book.time[number] if is_same and is_dated(book.state[number], totals.has_adds) else NO_TIME
        after = new.time[at] if is_dated(state, totals.has_adds) else NO_TIME
        if before != after:
            new.times[0, gained], new.times[1, lost] = after, before
            gained, lost = gained + (after != NO_TIME), lost + (before != NO_TIME)
        new.ended[at] = NONE
        if is_same and state & STARTS:
            _close(book, entries, number)
            new.ended[at] = number
        if not is_same or state & STARTS:
            number = _open(book, new, at)
            if has_id:
                put(index, new.id_low[at], new.id_high[at], number)
        _tally_row(book, entries, number, -1)
        new.number[at], new.dropped[at] = number, book.row[number]
        book.state[number], book.time[number], book.row[number] = state & ~STARTS, new.time[at], NONE
        if state & HAS_ENTRIES:
            book.row[number], book.owner[totals.rows] = totals.rows, number
            totals.rows += 1
            _tally_row(book, entries, number, 1)
    return gained, lost


@kernel
def delete(book: Book, entries: Rows, numbers: Int32Array) -> None:
    for number in numbers:
        if not book.state[number] & GONE:
            _close(book, entries, number)
            totals = book.totals[0]
            totals.deleted_through = max(totals.deleted_through, expiry(book, number))
            if book.state[number] & PLACED:
                totals.deleted_from = min(totals.deleted_from, book.time[number])


@kernel
def link_streams(book: Book) -> None:
    for stream in book.streams:
        stream.last = 0
    for number in range(book.totals[0].orders):
        _append(book, number)


@kernel
def number_places(book: Book, skipped: int) -> None:
    """Give the orders their places, after `skipped` deleted ones. Each stream may have had one of those."""
    totals = book.totals[0]
    totals.accepted = skipped
    for stream in book.streams:
        stream.accepted = min(skipped, stream.held, 1)
    for number in range(totals.orders):
        stream, step = book.streams[book.stream[number]], int(book.state[number] & (PLACED | GONE) == PLACED)
        stream.accepted, totals.accepted = stream.accepted + step, totals.accepted + step
        book.serial[number], book.overall[number] = stream.accepted, totals.accepted
