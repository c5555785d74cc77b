"""Judges each line message of a batch, and finds the orders that they change."""

from typing import NamedTuple

import numpy as np

from miner.batch import CANCEL, INSERT, OFFSET_BITS, REPLACE, UPDATE
from miner.ledger.id_table import AHEAD, first_slot, next_slot
from miner.ledger.lines import LineBook, find_line
from miner.ledger.orders import GONE, NONE, Book, find_order
from miner.ledger.screening import ACCEPTED, DUPLICATE, FUTURE_TIME, LATE, UNMATCHED
from miner.ledger.update import TIMED, VERSIONED, Marks
from miner.native.arrays import BoolArray, Int32Array, Int64Array, Records, UInt8Array, record
from miner.native.jit import inner, kernel
from miner.native.simd import prefetch

# A line as a row says it, and then as it comes to be. `group` is its order; `stored` is the line that the
# ledger has under its id, and `was_in` that one's order. Only a line's last row `is_final`.
SAID = record(
    "id_low id_high utility time version",
    **dict.fromkeys(("item", "content", "group", "stored", "was_in"), np.int32),
    **dict.fromkeys(("flags", "is_final"), np.int16),
)
# An order that the batch changes. `order` is its number in the ledger, if it has one. `row` is the first
# that gives it a line, and the lines before `cleared` are taken away.
GROUP = record("id_low id_high stream order row cleared")
LINE_RULES = record("first_row is_erased latest is_by_time awaits_insert awaits_add groups")


class Work(NamedTuple):
    op: UInt8Array
    replayed: BoolArray
    streams: Int64Array  # a number for each of the batch's streams: the ledger's, if it has one
    salts: Int64Array  # by stream, since two tills can give the same line id
    items: Int32Array  # for each of the batch's names, the ledger's number or one beyond those
    said: Records
    verdict: UInt8Array
    line_table: Int32Array  # from a line's id to its last row, plus one
    groups: Records
    group_table: Int32Array


@inner
def _group_slot(work: Work, stream: int, id_low: int, id_high: int) -> int:
    slot = first_slot(work.group_table, stream, id_low)
    while work.group_table[slot]:
        group = work.groups[work.group_table[slot] - 1]
        if group.id_low == id_low and np.int32(group.id_high) == np.int32(id_high) and group.stream == stream:
            break
        slot = next_slot(work.group_table, slot)
    return slot


@inner
def _new_group(work: Work, rules: Records, stream: int, id_low: int, id_high: int, order: int) -> int:
    group = work.groups[rules.groups]
    group.id_low, group.id_high, group.stream, group.order = id_low, id_high, stream, order
    group.row, group.cleared = NONE, NONE
    rules.groups += 1
    return int(rules.groups - 1)


@inner
def _named_group(book: Book, work: Work, rules: Records, marks: Marks, row: int, may_open: bool) -> int:
    """The order that the row names; NONE if that is unknown and is not to be opened."""
    stream, id_low, id_high = work.streams[marks.stream[row]], marks.id_low[row], marks.id_high[row]
    slot = _group_slot(work, stream, id_low, id_high)
    if not work.group_table[slot]:
        order = NONE if rules.is_erased else find_order(book, stream, id_low, id_high)
        order = NONE if order == NONE or book.orders[order].state & GONE else order
        if order == NONE and not may_open:
            return NONE
        work.group_table[slot] = _new_group(work, rules, stream, id_low, id_high, order) + 1
    group = work.groups[work.group_table[slot] - 1]
    group.row = row if group.row == NONE and work.op[row] != CANCEL else group.row
    return int(work.group_table[slot] - 1)


@inner
def _stored_group(book: Book, work: Work, rules: Records, order: int) -> int:
    identity, stream = book.identities[order], book.orders[order].stream
    slot = _group_slot(work, stream, identity.id_low, identity.id_high)
    if not work.group_table[slot]:
        work.group_table[slot] = _new_group(work, rules, stream, identity.id_low, identity.id_high, order) + 1
    return int(work.group_table[slot] - 1)


@inner
def _pending_slot(work: Work, id_low: int, id_high: int) -> int:
    slot = first_slot(work.line_table, 0, id_low)
    while work.line_table[slot]:
        other = work.said[work.line_table[slot] - 1]
        if other.id_low == id_low and other.id_high == id_high:
            break
        slot = next_slot(work.line_table, slot)
    return slot


@inner
def _recall(book: Book, lines: LineBook, work: Work, rules: Records, said: Records, known: Records) -> int:
    """Fill `known`. Returns the batch's last row about the line, or NONE if it is stored, or less."""
    row: int = work.line_table[_pending_slot(work, said.id_low, said.id_high)] - 1
    if row != NONE:
        line = work.said[row]
        known.item, known.utility, known.time, known.content = (
            line.item,
            line.utility,
            line.time,
            line.content,
        )
        known.version, known.flags, known.group, known.stored = (
            line.version,
            line.flags,
            line.group,
            line.stored,
        )
        known.was_in = line.was_in
        return row
    number = NONE if rules.is_erased else find_line(lines, book.orders, said.id_low, said.id_high)
    if number == NONE:
        return NONE - 1
    kept = lines.lines[number]
    known.item, known.utility, known.time, known.content = kept.item, kept.utility, kept.time, kept.content
    known.version, known.flags, known.stored = kept.version, VERSIONED * (kept.id_high & 1), number
    is_present = kept.item != NONE  # or its order may be one that only holds such lines, and has no id
    known.group = known.was_in = _stored_group(book, work, rules, kept.order) if is_present else NONE
    return NONE


@inner
def _is_older(said: Records, known: Records, replayed: bool) -> bool:
    if said.flags & known.flags & VERSIONED and said.version != known.version:
        return bool(said.version < known.version)
    if (said.flags | known.flags) & VERSIONED:
        return replayed
    return bool(
        replayed and (said.version ^ known.version) >> OFFSET_BITS == 0 and said.version < known.version
    )


@inner
def _judge(book: Book, work: Work, rules: Records, marks: Marks, row: int, known: Records, last: int) -> int:
    """The verdict on a row, which gets a group if it is to be written."""
    op, said, is_known = work.op[row], work.said[row], last >= NONE
    is_present = is_known and known.item != NONE and work.groups[known.group].cleared <= last
    if is_known and _is_older(said, known, work.replayed[row]):
        return DUPLICATE
    if op == CANCEL:
        if is_present or not is_known or said.version:
            said.group = known.group if is_present else _named_group(book, work, rules, marks, row, True)
        return ACCEPTED if is_present else DUPLICATE if is_known else UNMATCHED
    if said.time > rules.latest:
        return FUTURE_TIME
    is_placed = said.flags & TIMED and (rules.is_by_time or op != UPDATE)
    awaits = (op == UPDATE and rules.awaits_insert) or (op == REPLACE and rules.awaits_add)
    group = _named_group(book, work, rules, marks, row, is_known or is_placed or not awaits)
    if group == NONE:  # its order has left the window
        return LATE
    if is_present and not said.flags & TIMED:
        said.time = known.time
    is_same = is_present and (known.group, known.item, known.time) == (group, said.item, said.time)
    if is_same and (known.utility == said.utility or (said.content and known.content == said.content)):
        said.utility, said.group = known.utility, group if said.version else NONE
        return DUPLICATE
    said.group = group
    return ACCEPTED


@kernel
def screen_lines(
    book: Book, lines: LineBook, marks: Marks, work: Work, all_rules: Records, scratch: Records
) -> None:
    """Judge each row as if those before it were counted. `book` and `lines` are only read."""
    rules, known = all_rules[0], scratch[0]
    for row in range(rules.first_row, len(work.op)):
        op, said, last = work.op[row], work.said[row], NONE - 1
        if work.verdict[row]:
            continue
        said.item = NONE if op == CANCEL else work.items[said.item]
        if not said.id_low and op == CANCEL:  # of the whole order
            group = _named_group(book, work, rules, marks, row, False)
            work.verdict[row] = UNMATCHED if group == NONE else ACCEPTED
            if group != NONE:
                work.groups[group].cleared = row
            continue
        if said.id_low:
            soon = min(row + AHEAD, len(work.op) - 1)
            prefetch(lines.table, first_slot(lines.table, 0, work.said[soon].id_low))
            salt = work.salts[marks.stream[row]]
            if op in (INSERT, UPDATE) or (op == CANCEL and salt):  # a table's keys hold for all streams
                last = _recall(book, lines, work, rules, said, known)
            if op not in (INSERT, UPDATE) and last < NONE:
                said.id_low ^= salt
                last = _recall(book, lines, work, rules, said, known)
        work.verdict[row] = _judge(book, work, rules, marks, row, known, last)
        if said.group == NONE:
            continue
        said.is_final = True
        if last >= NONE:
            said.stored, said.was_in = known.stored, known.was_in
        if last > NONE:
            work.said[last].is_final = False
        if said.id_low:
            work.line_table[_pending_slot(work, said.id_low, said.id_high)] = row + 1
