"""Merges a batch's messages into copies of the orders that they name. The ledger itself is not touched."""

from typing import NamedTuple

from miner.batch import ADD, CANCEL, INSERT, NO_TIME, REPLACE, UPDATE
from miner.common.amounts import MAX_LINES
from miner.common.hashes import mix
from miner.common.rows import Rows
from miner.ledger.table import ANY_SALT, IdIndex, find, put
from miner.ledger.update import (
    A_CANCEL,
    A_ROW,
    AN_ADD,
    HAS_ADD,
    HAS_ENTRIES,
    KIND,
    NO_MESSAGE,
    NONE,
    PLACED,
    REDATED,
    STARTS,
    TIMED,
    UNIQUE,
    VERSIONED,
    VOID,
)
from miner.ledger.versions import (
    ACCEPTED,
    LATE,
    MANY_STREAMS,
    TOO_MANY_LINES,
    UNMATCHED,
    is_first_add,
    is_later,
    is_newer,
    is_same,
    merge,
    take_version,
)
from miner.native.arrays import BoolArray, Int32Array, Int64Array, Records, UInt8Array, record
from miner.native.jit import inner, kernel

ANY = 0  # the number of the stream that keeps the cancels which name none, until their orders come
_SEVERAL = -2
_LONGEST_ORDER = 12 * 3_600_000  # from its first line to its last, if it has left the windows meanwhile

# An id is free again once its order is `time` back, and `stream_count` and `total_count` orders, unless
# `is_everything` kept. `ids_are_keys` of a table, and `line_ids_are_unique`, hold across streams and orders.
RULES = record(
    "is_everything time stream_count total_count ids_are_keys line_ids_are_unique has_adds has_loose "
    "accepted orders lines"
)


class Draft(NamedTuple):
    """Orders or lines in the making: first those that the ledger has, and then the new ones."""

    records: Records
    ids: IdIndex


class Merging(NamedTuple):
    messages: Records  # their ids are not salted
    is_key: BoolArray  # the `ids_are_keys` of the rules, for each message in its turn
    order_low: Int64Array  # the id of each message's order
    order_high: Int32Array
    verdict: UInt8Array  # a message that has one at the start is passed over
    owner: Int32Array  # the order that each message went to
    former: Int32Array  # the order that its line was in before
    salts: Int64Array  # by stream
    accepted: Int64Array  # by stream
    rules: Records  # one element
    scratch: Records  # two


@inner
def _open(draft: Draft, number: int, id_low: int, id_high: int) -> Records:
    new = draft.records[number]
    new.id_low, new.id_high, new.is_changed = id_low, id_high, True
    new.time, new.expires, new.item, new.order, new.read_at = NO_TIME, NO_TIME, NONE, NONE, NONE
    if id_low:
        put(draft.ids, id_low, id_high, number)
    return new


@inner
def _open_order(orders: Draft, work: Merging, stream: int, id_low: int, id_high: int) -> int:
    rules = work.rules[0]
    order = _open(orders, rules.orders, id_low, id_high)
    order.stream, order.state, order.serial, order.overall = (
        stream,
        STARTS,
        work.accepted[stream],
        rules.accepted,
    )
    rules.orders += 1
    rules.has_loose |= stream == ANY
    return int(rules.orders - 1)


@inner
def _in_any_stream(draft: Draft, salts: Int64Array, id_low: int, id_high: int) -> int:
    """The record with this id that is not cancelled, or else one that is. `_SEVERAL` if that is unclear."""
    found, is_present = NONE, False
    for salt in salts[ANY + 1 :]:
        number = find(draft.ids, id_low ^ salt, id_high)
        if number in (NONE, found):
            continue
        if draft.records[number].state & KIND != A_CANCEL:
            if is_present:
                return _SEVERAL
            found, is_present = number, True
        elif not is_present:
            found = number
    return found


@inner
def _adopt_cancel(draft: Draft, new: Records, id_low: int, id_high: int) -> int:
    """A cancel that named no stream goes to the first record with its id. Returns where it was kept."""
    number = find(draft.ids, id_low, id_high)
    if number == NONE or draft.records[number].state & KIND != A_CANCEL:
        return NONE
    cancel = draft.records[number]
    take_version(new, cancel)
    new.read_at, cancel.state, cancel.is_changed = cancel.read_at, cancel.state & ~KIND, True
    return number


@inner
def _order_named(orders: Draft, work: Merging, stream: int, id_low: int, id_high: int) -> int:
    """Opens it if need be."""
    if not id_low:
        return _open_order(orders, work, stream, 0, 0)
    number = _in_any_stream(orders, work.salts, id_low, id_high) if stream == ANY else NONE
    if number == NONE:
        number = find(orders.ids, id_low ^ work.salts[stream], id_high)
    if number == NONE:
        number = _open_order(orders, work, stream, id_low ^ work.salts[stream], id_high)
        if stream != ANY and work.rules[0].has_loose:
            _adopt_cancel(orders, orders.records[number], id_low ^ ANY_SALT, id_high)
    return number


@inner
def _place(order: Records, message: Records, work: Merging) -> None:
    """Its first message gives an order its place, unless that is the edit of one which may have left."""
    rules = work.rules[0]
    rules.has_adds |= message.state & HAS_ADD != 0 and order.id_low != 0
    is_edit = message.op == UPDATE or (message.op == REPLACE and not message.state & TIMED)
    if order.state & PLACED or message.op == CANCEL or message.is_stale or (is_edit and rules.has_adds):
        return
    work.accepted[order.stream] += 1
    rules.accepted += 1
    order.serial, order.overall = work.accepted[order.stream], rules.accepted
    order.state, order.is_changed = order.state | PLACED | STARTS, True


@inner
def _windows_apart(message: Records, order: Records, work: Merging, is_line: bool) -> int:
    """1 if an add is of a new order with the id of one that has left every window; -1 for the reverse."""
    rules = work.rules[0]
    if is_line and message.id_low and (rules.ids_are_keys or rules.line_ids_are_unique):
        return 0
    if rules.is_everything or message.op != ADD or message.state & VERSIONED:
        return 0
    if ~order.state & (PLACED | HAS_ADD) or (
        (rules.time or is_line) and (message.state ^ order.state) & TIMED
    ):
        return 0
    lead = message.time - (order.dated_at if is_line else order.time)
    if abs(lead) < _LONGEST_ORDER if is_line else message.state & order.state & TIMED and not lead:
        return 0
    is_plain, has_counts = is_line or order.state & KIND == AN_ADD, rules.stream_count or rules.total_count
    if not has_counts and is_plain and -lead >= rules.time:
        return -1
    may_repeat = order.state & REDATED and (message.state & KIND != AN_ADD or is_first_add(message, order))
    if not is_plain and (may_repeat or not is_later(message, order)):
        return 0
    return int(
        (not rules.time or lead >= rules.time)
        and work.accepted[order.stream] - order.serial >= rules.stream_count
        and rules.accepted - order.overall >= rules.total_count
    )


@inner
def _order_for(orders: Draft, work: Merging, row: int, message: Records, is_line: bool) -> int:
    """The order that a message goes to. If there is none, the row gets its verdict."""
    number = _order_named(orders, work, message.stream, work.order_low[row], work.order_high[row])
    apart = 0 if number == _SEVERAL else _windows_apart(message, orders.records[number], work, is_line)
    if number == _SEVERAL or apart < 0:
        work.verdict[row] = LATE if apart else MANY_STREAMS
        return NONE
    old = orders.records[number]
    return _open_order(orders, work, old.stream, old.id_low, old.id_high) if apart else number


@inner
def _follow_move(orders: Draft, work: Merging, message: Records) -> int:
    """A table's row keeps its key in another stream. Returns its order if the message is too old."""
    own = find(orders.ids, message.id_low ^ work.salts[message.stream], message.id_high)
    if own != NONE and orders.records[own].state & HAS_ENTRIES:
        return NONE
    number = _in_any_stream(orders, work.salts, message.id_low, message.id_high)
    if number < 0 or not orders.records[number].state & HAS_ENTRIES:
        return NONE
    left = orders.records[number]
    if not is_newer(message, left):
        return number
    if not message.state & TIMED:
        message.time, message.state = left.time, message.state | left.state & TIMED
    message.op, message.state = INSERT, message.state | left.state & HAS_ADD
    take_version(left, message)
    left.state = left.state & ~(KIND | HAS_ENTRIES) | A_CANCEL
    return NONE


@kernel
def merge_orders(orders: Draft, work: Merging) -> None:
    rules, message = work.rules[0], work.scratch[0]
    for row in range(len(work.messages)):
        if work.verdict[row]:
            continue
        work.scratch[0], rules.ids_are_keys = work.messages[row], work.is_key[row]
        may_move = rules.ids_are_keys and (
            message.op == UPDATE or (message.op == INSERT and message.is_replayed)
        )
        number = _follow_move(orders, work, message) if may_move else NONE
        if number == NONE:
            number = _order_for(orders, work, row, message, False)
        if number == NONE:
            continue
        work.verdict[row], work.owner[row] = merge(orders.records[number], message), number
        if work.verdict[row] <= LATE:
            _place(orders.records[number], message, work)


@inner
def _line_named(lines: Draft, orders: Draft, work: Merging, message: Records, order: int) -> int:
    """Opens it if need be. `order` is needed only for an id that belongs to its order."""
    rules, id_low, id_high, number = work.rules[0], message.id_low, message.id_high, NONE
    is_unique, without_stream = rules.ids_are_keys or rules.line_ids_are_unique, id_low
    if id_low and not is_unique:
        own = orders.records[order]
        id_low ^= mix(own.id_low)
        without_stream ^= mix(own.id_low ^ work.salts[own.stream] ^ ANY_SALT)
    elif id_low and not rules.ids_are_keys and message.op not in (INSERT, UPDATE):
        number = find(lines.ids, id_low, id_high) if message.op == CANCEL else NONE
        if number != NONE and lines.records[number].state & KIND == NO_MESSAGE:
            number = NONE
        if message.stream != ANY:
            id_low ^= work.salts[message.stream]
        elif number == NONE:
            number = _in_any_stream(lines, work.salts, id_low, id_high)
    if id_low and number == NONE:
        number = find(lines.ids, id_low, id_high)
        if number != NONE and not is_unique and lines.records[number].order != order:
            number = NONE  # it is of an earlier order with the same id
    if number == NONE:
        number, rules.lines = rules.lines, rules.lines + 1
        line = _open(lines, number, id_low, id_high)
        line.state = UNIQUE if id_low and is_unique else 0
        loose = _adopt_cancel(lines, line, without_stream, id_high) if id_low != without_stream else NONE
        if loose != NONE:
            orders.records[lines.records[loose].order].is_changed = True
    return number


@inner
def _merge_line(line: Records, message: Records, order: int, row: int) -> int:
    """Also keeps where the line's content first came, since a repeat does not outlive its order's cancel."""
    is_repeat = line.state & HAS_ENTRIES and line.order == order and is_same(message, line)
    is_repeat = is_repeat and not (message.state | line.state) & VERSIONED
    stamp, position = line.stamp, line.position
    is_newest = is_newer(message, line)
    verdict = merge(line, message)
    if not is_repeat:
        if is_newest:
            line.first_stamp, line.first_position, line.read_at, line.state = 0, 0, row, line.state & ~VOID
    elif is_newest:
        if not line.first_position:
            line.first_stamp, line.first_position = stamp, position
    elif not line.first_position or (message.stamp, message.position) < (
        line.first_stamp,
        line.first_position,
    ):
        line.first_stamp, line.first_position, line.read_at = message.stamp, message.position, row
        line.is_replayed, line.is_changed = message.is_replayed, True
    if line.order == NONE or (message.op != CANCEL and (is_newest or not line.content)):
        verdict = ACCEPTED if is_newest and message.op != CANCEL and line.order != order else verdict
        line.order, line.is_changed = order, True
    return verdict


@inner
def _note_line(order: Records, more: int) -> None:
    order.lines, order.is_changed = order.lines + more, True


@inner
def _date_by_line(order: Records, message: Records) -> None:
    if message.state & HAS_ADD and (not order.state & HAS_ADD or message.time < order.dated_at):
        order.dated_at, order.is_changed = message.time, True
    order.state |= message.state & (HAS_ADD | TIMED)


@kernel
def merge_lines(orders: Draft, lines: Draft, work: Merging) -> None:
    rules = work.rules[0]
    for row in range(len(work.messages)):
        if work.verdict[row]:
            continue
        message, order, number, known_orders = work.messages[row], NONE, NONE, rules.orders
        rules.ids_are_keys = work.is_key[row]
        are_unique = rules.ids_are_keys or rules.line_ids_are_unique
        by_own_id = message.op == CANCEL and message.id_low and are_unique
        if not by_own_id:
            order = _order_for(orders, work, row, message, True)
            if order == NONE:
                continue
        if message.id_low or message.op != CANCEL:
            number = _line_named(lines, orders, work, message, order)
        if number == _SEVERAL:
            work.verdict[row] = MANY_STREAMS
            continue
        if number == NONE:  # a cancel of the whole order
            own = orders.records[order]
            if is_newer(message, own):
                take_version(own, message)
                own.read_at = row
            work.verdict[row], work.owner[row] = ACCEPTED if order < known_orders else UNMATCHED, order
            continue
        line = lines.records[number]
        if by_own_id and line.order == NONE:  # it is kept in an order of its own, until its line comes
            order = _order_named(orders, work, ANY, mix(line.id_low), line.id_high)
        if order != NONE and order != line.order and orders.records[order].lines >= MAX_LINES:
            work.verdict[row] = TOO_MANY_LINES
            continue
        work.former[row], line.is_changed = line.order, False
        work.verdict[row], work.owner[row] = _merge_line(line, message, order, row), line.order
        if line.is_changed:
            _note_line(orders.records[line.order], 1)
            if work.former[row] != NONE:
                _note_line(orders.records[work.former[row]], -1)
        if order != NONE:
            _date_by_line(orders.records[order], message)
            _place(orders.records[order], message, work)


@inner
def _is_void(line: Records, order: Records, scratch: Records) -> bool:
    """Whether the order's newest cancel is newer than the line."""
    if order.state & KIND != A_CANCEL or line.read_at == order.read_at:
        return bool(order.state & KIND == A_CANCEL and line.state & VOID)
    first = scratch[1]
    first.state, first.version, first.is_replayed = (
        line.state & VERSIONED | A_ROW,
        line.version,
        line.is_replayed,
    )
    first.stamp, first.position = line.first_stamp or line.stamp, line.first_position or line.position
    if order.read_at > line.read_at:
        return bool(line.state & VOID or is_newer(order, first))
    return not is_newer(first, order)


@kernel
def add_up(
    orders: Records, lines: Records, start: Int64Array, named: Int64Array, work: Merging, rows: Rows
) -> None:
    """Give each order the entries, time and customer of its lines, which are lines[start[n]:start[n + 1]]."""
    count = 0
    for number in range(len(orders)):
        order, own = orders[number], lines[start[number] : start[number + 1]]
        order.state, order.customer = order.state & ~(HAS_ENTRIES | HAS_ADD | TIMED), 0
        for line in own:
            order.state |= line.state & (HAS_ADD | TIMED)
            line.state = line.state & ~VOID | VOID * _is_void(line, order, work.scratch)
            if line.id_low and line.item != NONE:
                named[line.item] = number + 1
        for line in own:
            # A line with an id takes the place of those of its item that have none, as from a file.
            if line.state & (HAS_ENTRIES | VOID) == HAS_ENTRIES and (
                line.id_low or named[line.item] <= number
            ):
                order.time = min(order.time, line.time) if order.state & HAS_ENTRIES else line.time
                order.state |= HAS_ENTRIES
                if line.customer and (not order.customer or line.customer > order.customer):
                    order.customer = line.customer
                rows.item[count], rows.utility[count] = line.item, line.utility
                count += 1
        rows.start[number + 1] = count
