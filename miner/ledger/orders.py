"""A record for each order, a table that finds it by its id, and how an update changes them."""

from typing import NamedTuple

import numpy as np

from miner.batch import ADD, CANCEL
from miner.ledger.id_table import AHEAD, first_slot, may_hold, new_table, next_slot, number_at, put
from miner.ledger.update import ERASE, FROM_TABLE, KIND, NO_ADD, NOTE, UNPLACED, VERSIONED, Marks
from miner.native.arrays import Int32Array, Int64Array, Records, record
from miner.native.jit import inner, kernel
from miner.native.simd import prefetch
from miner.rows import Rows

NONE = -1  # no order, or no row
GONE = 256  # in a state, which is otherwise the op of the order's last row: it is forgotten
OUT_OF_TURN = -(2**62)  # the serial of an order whose add had been deleted when it was restored

# `row` holds its entries in the store. `next` is its stream's next order.
ORDER = record("time serial overall", row=np.int32, stream=np.int32, next=np.int32, state=np.int32)
# In memory, 96 bits of the id's digest are enough. `priced` is a hash of the entries.
IDENTITY = record("id_low content priced version position", id_high=np.int32, first_content=np.int32)
# `held` and `magnitude` are about the orders that are not forgotten.
STREAM = record("accepted last held magnitude")
TOTALS = record("orders rows accepted held entries has_adds has_forgotten")


class Book(NamedTuple):
    """Each array may have spare room at its end."""

    orders: Records
    identities: Records  # empty until there is an id
    table: Int32Array  # from a stream and an id to its latest order
    streams: Records
    totals: Records  # one element
    owner: Int32Array  # the order of each row of the store


def new_book() -> Book:
    orders, identities, streams = (np.zeros(0, kind) for kind in (ORDER, IDENTITY, STREAM))
    return Book(orders, identities, new_table(0), streams, np.zeros(1, TOTALS), np.zeros(0, np.int32))


@inner
def _find_slot(book: Book, stream: int, id_low: int, id_high: int) -> int:
    slot = first_slot(book.table, stream, id_low)
    while book.table[slot]:
        if may_hold(book.table, slot, id_low):
            number = number_at(book.table, slot)
            other = book.identities[number]
            has_id = other.id_low == id_low and other.id_high == np.int32(id_high)
            if has_id and book.orders[number].stream == stream:
                break
        slot = next_slot(book.table, slot)
    return slot


@inner
def find_order(book: Book, stream: int, id_low: int, id_high: int) -> int:
    """The latest order of this stream and id, even if it is forgotten; or NONE."""
    return number_at(book.table, _find_slot(book, stream, id_low, id_high))


@inner
def counts(order: Records) -> bool:
    """Whether the order is a transaction in the windows that hold it."""
    return bool(order.row != NONE and not order.state & (UNPLACED | GONE))


@inner
def _tally_row(book: Book, entries: Rows, order: Records, sign: int) -> None:
    if order.row != NONE:
        utilities, magnitude = entries.utility[entries.start[order.row] : entries.start[order.row + 1]], 0
        for entry in range(len(utilities)):
            magnitude += abs(utilities[entry])
        book.streams[order.stream].magnitude += sign * magnitude
        book.totals[0].entries += sign * len(utilities)


@inner
def _append(book: Book, number: int) -> None:
    stream = book.streams[book.orders[number].stream]
    if stream.last != NONE:
        book.orders[stream.last].next = number
    book.orders[number].next, stream.last = NONE, number


@inner
def _open_order(book: Book, marks: Marks, index: int, stream_number: int) -> int:
    totals, stream = book.totals[0], book.streams[stream_number]
    number: int = totals.orders
    order, serial = book.orders[number], marks.serial[index]
    is_next = marks.op[index] & (KIND | UNPLACED) == ADD
    if is_next:
        totals.has_forgotten |= serial > stream.accepted + 1
        serial = max(serial, stream.accepted + 1)  # its stream was forgotten, and began again
    order.serial = serial if serial >= stream.accepted else OUT_OF_TURN
    order.overall = marks.overall[index] or totals.accepted + is_next
    order.row, order.stream = NONE, stream_number
    stream.accepted, totals.accepted = max(stream.accepted, serial), max(totals.accepted, order.overall)
    stream.held += 1
    totals.held += 1
    totals.orders += 1
    _append(book, number)
    return number


@inner
def _identify(identity: Records, marks: Marks, index: int, priced: int) -> None:
    identity.id_low, identity.id_high = marks.id_low[index], marks.id_high[index]
    identity.version, identity.position = marks.version[index], marks.position[index]
    identity.first_content = marks.first_content[index]
    if marks.op[index] & KIND < CANCEL:
        identity.content, identity.priced = marks.content[index] or priced, priced
    elif marks.content[index]:
        identity.content = marks.content[index]


@kernel
def enter(
    book: Book,
    entries: Rows,
    marks: Marks,
    streams: Int64Array,
    priced: Int64Array,
    touched: Int32Array,
    dropped: Int32Array,
) -> None:
    """Apply the marks, whose entries the store has just got. `streams` numbers those that they name.

    For each mark, `touched` gets its order and `dropped` the row that the order had before.
    """
    totals = book.totals[0]
    for index in range(len(marks.op)):
        op, stream, number, slot = marks.op[index], streams[marks.stream[index]], NONE, NONE
        touched[index] = dropped[index] = NONE
        if marks.id_low[index] | marks.id_high[index]:
            soon = min(index + AHEAD, len(marks.op) - 1)
            prefetch(book.table, first_slot(book.table, streams[marks.stream[soon]], marks.id_low[soon]))
            slot = _find_slot(book, stream, marks.id_low[index], marks.id_high[index])
            number = number_at(book.table, slot)
            totals.has_adds |= op & (KIND | NO_ADD) == ADD
        if number != NONE and (op & KIND == ADD or book.orders[number].state & GONE):
            number = NONE
        if number != NONE and marks.overall[index] and marks.overall[index] != book.orders[number].overall:
            number = NONE
        if op & KIND == NOTE:
            if number != NONE and op != ERASE:
                order, noted = book.orders[number], VERSIONED | FROM_TABLE
                order.state = order.state & ~noted | op & noted
                _identify(book.identities[number], marks, index, 0)
            continue
        if number == NONE:
            number = _open_order(book, marks, index, stream)
        order = book.orders[number]
        _tally_row(book, entries, order, -1)
        touched[index], dropped[index], marks.overall[index] = number, order.row, order.overall
        order.state, order.time, order.row = op, marks.time[index], NONE
        if op & KIND != CANCEL:
            order.row, book.owner[totals.rows] = totals.rows, number
            totals.rows += 1
            _tally_row(book, entries, order, 1)
        if slot != NONE:
            put(book.table, slot, marks.id_low[index], number)
            _identify(book.identities[number], marks, index, priced[index])


@kernel
def forget(book: Book, entries: Rows, numbers: Int32Array) -> None:
    for number in numbers:
        order = book.orders[number]
        if not order.state & GONE:
            _tally_row(book, entries, order, -1)
            order.state |= GONE
            book.streams[order.stream].held -= 1
            book.totals[0].held -= 1
            book.totals[0].has_forgotten = True


@kernel
def find_orders(
    book: Book, streams: Int64Array, id_low: Int64Array, id_high: Int64Array, found: Int32Array
) -> None:
    for index in range(len(found)):
        found[index] = find_order(book, streams[index], id_low[index], id_high[index])


@kernel
def index_ids(book: Book) -> None:
    for number in range(min(book.totals[0].orders, len(book.identities))):
        identity = book.identities[number]
        if identity.id_low | identity.id_high:
            slot = _find_slot(book, book.orders[number].stream, identity.id_low, identity.id_high)
            put(book.table, slot, identity.id_low, number)


@kernel
def link_streams(book: Book) -> None:
    for stream in book.streams:
        stream.last = NONE
    for number in range(book.totals[0].orders):
        _append(book, number)
