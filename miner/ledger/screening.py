"""Judges each row of a batch by what is known of its id, so that the order of arrival does not matter."""

from typing import NamedTuple

import numpy as np

from miner.batch import ADD, CANCEL, INSERT, NO_TIME, OFFSET_BITS, REPLACE, TRUNCATE, UPDATE
from miner.ledger.id_table import AHEAD, first_slot, next_slot
from miner.ledger.orders import GONE, NONE, Book, find_order
from miner.ledger.update import ERASE, FROM_TABLE, KIND, NO_ADD, NOTE, TIMED, UNPLACED, VERSIONED, Marks
from miner.native.arrays import BoolArray, Int32Array, Int64Array, Records, UInt8Array, record
from miner.native.jit import inner, kernel
from miner.native.simd import prefetch

ACCEPTED, UNMATCHED, DUPLICATE, LATE = range(4)
CONFLICT, CANCELLED, FUTURE_TIME, MISSING_TIME, STRAY_TIME, OVERFLOW = range(4, 10)  # the rejections
NO_ORDER, TOO_MANY_LINES = range(10, 12)
WRITTEN, DATED = 1, 2  # what comes of a row: it goes into the update, and its time moves the clock
REWRITE = 6  # an op: the order's lines have changed, and this is what they come to

# An order is remembered while it is later than `horizon`, or among the last `count` of its stream, or the
# last `total_count` of all. `window` is the longest time window, if there are only such.
RULES = record("horizon count total_count window latest replaces expects_adds is_by_time accepted erased")
# An order in the making. `source` is the store's row with its entries or, under NONE, ~(1 + the batch's).
KNOWN = record("state time serial overall content priced first_content version position source number")


class Sent(NamedTuple):
    """A batch as kernels see it. Its marks hold what each row says, and come to hold what is written."""

    marks: Marks
    op: UInt8Array  # as in the batch
    priced: Int64Array
    replayed: BoolArray
    streams: Int64Array  # the ledger's number for each stream, or one that it does not have
    accepted: Int64Array  # by stream


class Judged(NamedTuple):
    verdict: UInt8Array  # a row that has one at the start is passed over
    effect: UInt8Array
    source: Int32Array
    replaced: Int32Array  # the order that the row changes or, under NONE, ~(1 + the batch's row)
    table: Int32Array  # like the ledger's, from an id to its last written row plus one
    state: UInt8Array


@inner
def is_older(said: Records, known: Records, replayed: bool) -> bool:
    """By their versions; else in one partition by offset, and between partitions by Kafka's timestamps."""
    own_versions = int(said.state & VERSIONED != 0) + int(known.state & VERSIONED != 0)
    if own_versions == 2 and said.version != known.version:
        return bool(said.version < known.version)
    if not said.position or not known.position:
        return False
    if (said.position ^ known.position) >> OFFSET_BITS == 0:
        return bool(replayed and said.position < known.position)
    if own_versions == 1:
        return replayed
    return bool((said.version, said.position) < (known.version, known.position))


@inner
def _read_row(sent: Sent, row: int, into: Records) -> None:
    marks = sent.marks
    into.state, into.time = marks.op[row], marks.time[row]
    into.serial, into.overall = marks.serial[row], marks.overall[row]
    into.content, into.priced = marks.content[row] or sent.priced[row], sent.priced[row]
    into.first_content = marks.first_content[row]
    into.version, into.position = marks.version[row], marks.position[row]
    into.source = into.number = ~(1 + row)


@inner
def _read_order(book: Book, number: int, into: Records) -> None:
    order, identity = book.orders[number], book.identities[number]
    into.state, into.time, into.serial, into.overall = order.state, order.time, order.serial, order.overall
    into.content, into.priced, into.first_content = identity.content, identity.priced, identity.first_content
    into.version, into.position = identity.version, identity.position
    into.source, into.number = order.row, number


@inner
def _write(sent: Sent, row: int, known: Records, kind: int, judged: Judged) -> None:
    marks = sent.marks
    marks.op[row], marks.time[row] = known.state & ~KIND | kind, known.time
    marks.serial[row], marks.overall[row] = max(known.serial, 0), known.overall
    if marks.id_low[row] | marks.id_high[row]:
        marks.content[row] = known.content if kind >= CANCEL or known.content != known.priced else 0
        marks.first_content[row], sent.priced[row] = known.first_content, known.priced
        marks.version[row], marks.position[row] = known.version, known.position
    judged.state[row] = known.state if kind == NOTE else marks.op[row]
    judged.source[row], judged.replaced[row] = known.source, known.number
    judged.effect[row] |= WRITTEN


@inner
def _batch_slot(marks: Marks, table: Int32Array, row: int) -> int:
    slot = first_slot(table, marks.stream[row], marks.id_low[row])
    while table[slot]:
        other = table[slot] - 1
        has_id = marks.id_low[other] == marks.id_low[row] and marks.id_high[other] == marks.id_high[row]
        if has_id and marks.stream[other] == marks.stream[row]:
            break
        slot = next_slot(table, slot)
    return slot


@inner
def _recall(
    book: Book, sent: Sent, row: int, pending: int, judged: Judged, rules: Records, known: Records
) -> bool:
    """Whether the row's id is remembered. `pending` is the last row of the batch that was written for it."""
    marks = sent.marks
    if pending >= max(rules.erased, 0):
        _read_row(sent, pending, known)
        known.state, known.source = judged.state[pending], judged.source[pending]
        if marks.op[pending] & KIND == NOTE:
            known.number = judged.replaced[pending]
        if rules.is_by_time and (known.state & KIND == CANCEL or known.state & UNPLACED):
            return True  # it is yet to get the clock's time
    else:
        number = find_order(book, sent.streams[marks.stream[row]], marks.id_low[row], marks.id_high[row])
        if rules.erased or number == NONE or book.orders[number].state & GONE:
            return False
        _read_order(book, number, known)
    return bool(
        known.time > rules.horizon
        or known.serial > sent.accepted[marks.stream[row]] - rules.count
        or known.overall > rules.accepted - rules.total_count
    )


@inner
def _is_same(said: Records, known: Records) -> bool:
    return bool(known.content in (said.content, said.priced) or known.priced == said.priced)


@inner
def _reuses_id(op: int, said: Records, known: Records, rules: Records) -> bool:
    """Whether this is another order, a whole window after the one that is only just remembered."""
    if op != ADD or not rules.window or (said.state ^ known.state) & TIMED or known.state & NO_ADD:
        return False
    replaces = said.state & VERSIONED or (rules.replaces and said.state & TIMED)
    return bool(not replaces and said.time - known.time >= rules.window and not _is_same(said, known))


@inner
def _take_version(said: Records, known: Records) -> None:
    known.state = known.state & ~(VERSIONED | FROM_TABLE) | said.state & (VERSIONED | FROM_TABLE)
    known.version, known.position = said.version, said.position


@inner
def _can_start(op: int, said: Records, rules: Records) -> bool:
    """Whether a replace can count without its add, which may have left the window or be yet to come."""
    return bool(said.state & TIMED and (rules.is_by_time or op != UPDATE))


@inner
def _start(op: int, said: Records, rules: Records) -> tuple[int, int, int]:
    """The verdict, kind of row and effect for an unknown id. `said` becomes the order."""
    if op in (REPLACE, UPDATE, CANCEL):
        said.state |= NO_ADD
    if op == CANCEL:
        said.state, said.source, said.content = said.state | UNPLACED, NONE, 0
        said.time = said.time if said.state & TIMED and said.time <= rules.latest else NO_TIME
        return UNMATCHED, CANCEL, 0
    if said.state & NO_ADD and rules.expects_adds and not _can_start(op, said, rules):
        said.state, said.time = said.state | UNPLACED, NO_TIME
        return LATE, ADD, 0
    if rules.window and said.time <= rules.horizon:
        return LATE, NONE, 0
    return ACCEPTED, ADD, DATED


@inner
def _pass_over(op: int, said: Records, known: Records, older: bool) -> tuple[int, int, int]:
    """The row's content does not count. But an add that was overtaken still gives its order a place."""
    dates = not known.state & TIMED and (said.state & TIMED or said.time < known.time)
    is_cancelled = known.state & KIND == CANCEL
    if op not in (ADD, INSERT) or not (known.state & NO_ADD or (older and dates and not is_cancelled)):
        return DUPLICATE, NONE, 0
    if known.state & NO_ADD:
        known.state, known.first_content = known.state & ~NO_ADD, np.int32(said.content)
    if is_cancelled:
        if not known.content:
            known.content, known.state = said.content, known.state & ~TIMED | said.state & TIMED
        known.time = max(known.time, said.time)
        return DUPLICATE, CANCEL, DATED
    kind = ADD if known.state & UNPLACED else REPLACE
    if kind == ADD or not known.state & TIMED:
        known.state, known.time = known.state & ~UNPLACED | said.state & TIMED, said.time
    return DUPLICATE, kind, DATED


@inner
def _replace(op: int, said: Records, known: Records, rules: Records) -> tuple[int, int, int]:
    is_add = op in (ADD, INSERT, REWRITE)
    is_placed = is_add or _can_start(op, said, rules) or known.state & KIND == CANCEL
    kind = ADD if known.state & UNPLACED and is_placed else REPLACE
    if not known.state & NO_ADD and not known.first_content:
        known.first_content = np.int32(known.content)
    effect = 0
    if said.state & TIMED or kind == ADD or known.state & KIND == CANCEL:
        effect = DATED * (kind == ADD or said.time != known.time)  # an order has one say in the clock
        known.state, known.time = known.state & ~TIMED | said.state & TIMED, said.time
    known.state &= ~((NO_ADD if is_add else 0) | (UNPLACED if kind == ADD else 0))
    known.content, known.priced, known.source = said.content, said.priced, said.source
    _take_version(said, known)
    return LATE if known.state & UNPLACED else ACCEPTED, kind, effect


@inner
def _change(op: int, said: Records, known: Records, older: bool, rules: Records) -> tuple[int, int, int]:
    """The verdict, kind of row and effect for a known id. `known` becomes the order."""
    is_cancelled, has_version = known.state & KIND == CANCEL, said.position or said.state & VERSIONED
    by_version = said.state & known.state & VERSIONED != 0 and said.version != known.version
    if op == CANCEL:
        if older and (by_version or is_cancelled or known.state & FROM_TABLE):  # else a cancel is final
            return DUPLICATE, NONE, 0
        _take_version(said, known)
        known.source = NONE
        if is_cancelled:
            return DUPLICATE, CANCEL if has_version else NONE, 0
        return ACCEPTED, CANCEL, 0
    replaces, is_same = op != ADD or rules.replaces or by_version, _is_same(said, known)
    if older and replaces:
        return _pass_over(op, said, known, older)
    if op == REWRITE or (is_cancelled and (by_version or said.state & FROM_TABLE)):
        return _replace(op, said, known, rules)
    if replaces and not is_cancelled:
        if not is_same or known.state & UNPLACED or (said.state & TIMED and said.time != known.time):
            return _replace(op, said, known, rules)
        _take_version(said, known)
        return DUPLICATE, NOTE if has_version else NONE, 0
    first = known.first_content
    is_first = first != 0 and first in (np.int32(said.content), np.int32(said.priced))
    if is_same or is_first or (known.state & NO_ADD and (op == ADD or known.state & UNPLACED)):
        return _pass_over(op, said, known, older)
    return CANCELLED if is_cancelled else CONFLICT, NONE, 0


@kernel
def screen(book: Book, sent: Sent, all_rules: Records, scratch: Records, judged: Judged) -> None:
    """Judge each row as if those before it were counted. `book` is only read."""
    marks, rules, said = sent.marks, all_rules[0], scratch[0]
    for row in range(len(sent.op)):
        op, stream, known, slot, is_known = sent.op[row], marks.stream[row], scratch[1], NONE, False
        if judged.verdict[row]:
            continue
        if op == TRUNCATE:
            marks.op[row], marks.time[row], marks.overall[row] = ERASE, NO_TIME, rules.accepted
            judged.effect[row], judged.replaced[row], rules.erased = WRITTEN, NONE, row + 1
            continue
        _read_row(sent, row, said)
        said.state |= FROM_TABLE if op in (INSERT, UPDATE) else 0
        if marks.id_low[row] | marks.id_high[row]:
            soon = min(row + AHEAD, len(sent.op) - 1)
            prefetch(book.table, first_slot(book.table, sent.streams[marks.stream[soon]], marks.id_low[soon]))
            slot = _batch_slot(marks, judged.table, row)
            is_known = _recall(book, sent, row, judged.table[slot] - 1, judged, rules, known)
        if is_known and not _reuses_id(op, said, known, rules):
            verdict, kind, effect = _change(op, said, known, is_older(said, known, sent.replayed[row]), rules)
        else:
            verdict, kind, effect = _start(op, said, rules)
            known, said.number = said, NONE
            said.serial, said.overall = sent.accepted[stream], rules.accepted
        if effect and said.time > rules.latest:
            verdict, kind, effect = FUTURE_TIME, NONE, 0
        judged.verdict[row], judged.effect[row] = verdict, effect
        if kind == ADD and not known.state & UNPLACED:
            sent.accepted[stream] += 1
            rules.accepted += 1
            known.serial, known.overall = sent.accepted[stream], rules.accepted
        if kind != NONE:
            _write(sent, row, known, kind, judged)
            if slot != NONE:
                judged.table[slot] = row + 1
