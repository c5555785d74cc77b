"""The compiled walk over JSON messages, which notes the fields that a plan asks for.

It passes over any message that is not plainly valid and of the usual shape, and never judges one. The text
must end in eight zero bytes. Each `after_` function gives the place after a token, or `STOP` unless it is
sure that orjson would take that token too.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from miner.formats import limits
from miner.formats.values.dictionary import HashTable, code_of, is_text
from miner.formats.values.raw_text import (
    COLON,
    COMMA,
    MINUS,
    PLUS,
    POINT,
    QUOTE,
    ZERO,
    byte,
    put_word,
    read_digits,
    word_at,
)
from miner.native.arrays import BoolArray, Int32Array, Int64Array, UInt8Array
from miner.native.jit import inner, kernel
from miner.native.simd import lowest_bit

# What a value is. The first seven are also the nodes of those roles, since a plan has one of each.
IGNORED, TRANSACTION, LINE, AMOUNT, MICRO_BATCH, ANOMALY, BASKET, BRANCH, FIELD, NUMBER = range(10)
MAX_BITS = 63
BUCKETS = 32  # of a node's keys, by their size plus their first letter
FOUND, ODD = 1, 2  # a column has a value; one of its values is not a plain number

_OPEN_OBJECT, _OPEN_ARRAY = b"{["
_TO_CLOSER = 2  # from an opening bracket or brace to its closing one
_AFTER_MICRO_BATCH = -1  # as if all nodes were seen: any known field might make the message a transaction

STOP = -1
BACKSLASH = ord("\\")

_POWERS = 10.0 ** np.arange(23)  # all that a float holds exactly
_NULL, _TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"null", b"true", b"false"))
_ONES = np.uint64(0x0101010101010101)
_IS_SHORT_ESCAPE = np.array([code in b'"\\/bfnrt' for code in range(256)])
_HEX = np.array(
    [int(chr(code), 16) if code in b"0123456789abcdefABCDEF" else -(2**16) for code in range(256)]
)


@inner
def after_space(text: UInt8Array, at: int) -> int:
    while byte(text, at) <= 32 and (1 << byte(text, at)) & (1 << 32 | 1 << 13 | 1 << 10 | 1 << 9):
        at += 1
    return at


@inner
def _code_unit(text: UInt8Array, at: int) -> int:
    """The value of an escape of four hex digits, or a negative number."""
    unit = 0 if byte(text, at) == BACKSLASH and byte(text, at + 1) == ord("u") else -1
    for place in range(at + 2, at + 6):
        unit = unit * 16 + _HEX[text[place]]
    return unit


@inner
def _after_special(text: UInt8Array, at: int) -> int:
    """Pass an escape, or a character of two to four bytes."""
    lead, second = byte(text, at), byte(text, at + 1)
    if lead == BACKSLASH:
        if _IS_SHORT_ESCAPE[second]:
            return at + 2
        unit = _code_unit(text, at)
        if unit >> 10 == 0xD800 >> 10:
            return at + 12 if _code_unit(text, at + 6) >> 10 == 0xDC00 >> 10 else STOP
        return at + 6 if unit >= 0 and unit >> 10 != 0xDC00 >> 10 else STOP
    pair, end = lead << 8 | second, at + 2 + (lead >= 0xE0) + (lead >= 0xF0)
    # Left out: spellings longer than needed, surrogates, and what lies past Unicode.
    valid = (0xC200 <= pair < 0xE000) | (0xE0A0 <= pair < 0xEDA0) | (0xEE00 <= pair < 0xF000)
    valid |= 0xF090 <= pair < 0xF490
    for place in range(at + 1, end):
        valid &= byte(text, place) >> 6 == 2
    return end if valid else STOP


@inner
def _unusual(text: UInt8Array, at: int) -> int:
    """Its lowest bit is in the first of eight bytes that is a quote, backslash, control or past ASCII."""
    word = word_at(text, at)
    quotes, backslashes = word ^ _ONES * np.uint64(QUOTE), word ^ _ONES * np.uint64(BACKSLASH)
    borrowed = word | word - _ONES * np.uint64(32) | quotes - _ONES | backslashes - _ONES
    return np.int64(borrowed & _ONES << np.uint64(7))  # type: ignore[return-value]


@inner
def after_string(text: UInt8Array, at: int) -> tuple[int, bool]:
    """Pass the string whose quote is at `at`, and tell whether it has escapes."""
    escaped = False
    at += 1
    while at != STOP:
        while _unusual(text, at) == 0:
            at += 8
        at += lowest_bit(_unusual(text, at)) >> 3
        if byte(text, at) == QUOTE:
            return at + 1, escaped
        escaped |= byte(text, at) == BACKSLASH
        at = _after_special(text, at)
    return STOP, escaped


@inner
def after_number(text: UInt8Array, at: int) -> tuple[int, float]:
    """Pass a number, and give it to within two roundings, or NaN if it is unusually long, large or small."""
    negative = byte(text, at) == MINUS
    first = at + negative
    at, digits = read_digits(text, first)
    valid = (0 < at - first < 100) & ((byte(text, first) != ZERO) | (at - first == 1))
    power = 0
    if byte(text, at) == POINT:
        first = at + 1
        at, digits = read_digits(text, first, digits)
        power, valid = first - at, valid & (at > first)
    if byte(text, at) | 32 == ord("e"):
        sign = byte(text, at + 1)
        first = at + 1 + ((sign == MINUS) | (sign == PLUS))
        at, exponent = read_digits(text, first)
        power, valid = power + (-exponent if sign == MINUS else exponent), valid & (0 < at - first <= 2)
    value = np.nan
    if digits < 10**18 and -22 <= power <= 10:
        value = digits / _POWERS[-power] if power <= 0 else digits * _POWERS[power]
    return at if valid else STOP, -value if negative else value


@inner
def after_literal(text: UInt8Array, at: int) -> int:
    """Pass null, true or false."""
    word = np.int64(word_at(text, at) & np.uint64(2**40 - 1))
    if word & 0xFFFFFFFF == _NULL or word & 0xFFFFFFFF == _TRUE:
        return at + 4
    return at + 5 if word == _FALSE else STOP


class WalkPlan(NamedTuple):
    """The fields to look for, as a tree of nodes. Sets of nodes are masks of their `bit`."""

    role: Int64Array
    column: Int64Array  # where a node's value is noted, or -1
    bit: Int64Array  # 0 for a node that may come twice, as its last value simply wins
    in_line: Int64Array  # 1 for a node inside a line
    first: Int64Array  # a bucket's keys start at first[node * BUCKETS + bucket]
    keys: HashTable
    code: Int32Array  # of each key among those
    child: Int64Array  # the node that each key leads to
    item: int  # the node of a line's item
    of_line: int  # all that are inside a line
    are_lines: bool  # each transaction is also its own one line
    envelope: int  # all of these make a message an envelope
    not_micro_batch: int  # after any of these, "transactions" is just a field


class Walked(NamedTuple):
    """What the walk found. A row is a transaction."""

    origin: Int64Array  # each row's message
    place: Int64Array  # its place in a micro-batch, or -1
    start: Int64Array  # its first line
    spans: Int32Array  # [column, row or line]: where a value starts and ends. The caller clears it to 0, 0
    numbers: NDArray[np.float64]  # the same for a NUMBER or AMOUNT that has a span
    found: Int64Array  # for each column: FOUND and ODD
    item: Int32Array  # each line's token number, or -1
    passed: BoolArray  # for each message: it was passed over
    stack: Int64Array  # the node and closing byte of each open container


@inner
def _child(text: UInt8Array, at: int, end: int, plan: WalkPlan, node: int) -> int:
    bucket = np.uint64(node * BUCKETS + (end - at + byte(text, at + 1)) % BUCKETS)
    for key in range(plan.first[bucket], plan.first[bucket + np.uint64(1)]):
        if is_text(plan.keys, plan.code[np.uint64(key)], text, at, end - at):
            return plan.child[key]  # type: ignore[no-any-return]
    return IGNORED


@inner
def _begin_line(out: Walked, rows: int, lines: int) -> bool:
    """Add an empty line to the last row. False if there is no room."""
    if lines == len(out.item) or lines - out.start[rows - 1] == limits.MAX_ITEMS:
        return False
    out.item[lines] = -1
    return True


@inner
def _begin_row(out: Walked, rows: int, lines: int, place: int) -> bool:
    """Add a row without fields, for the transaction at `place` in its message. False if there is no room."""
    if rows == len(out.place) or lines == len(out.item) or place == limits.MAX_TRANSACTIONS:
        return False
    out.start[rows], out.place[rows] = lines, place
    return True


@inner
def _forget(plan: WalkPlan, out: Walked, rows: tuple[int, int], lines: tuple[int, int]) -> None:
    """Clear what was noted of these ranges of rows and lines."""
    for node in range(len(plan.column)):
        first, last = lines if plan.in_line[node] else rows
        for index in range(first, last if plan.column[node] >= 0 else 0):
            out.spans[plan.column[node], index, 0] = out.spans[plan.column[node], index, 1] = 0


@inner
def _index(plan: WalkPlan, node: int, rows: int, lines: int) -> np.uint64:
    """The line or row that a node's value belongs to."""
    return np.uint64((lines if plan.in_line[np.uint64(node)] else rows) - 1)


@inner
def _may_be(role: int, lead: int, second: int) -> bool:
    """Whether a value in this role can start so. The fields of a branch may be in a list, or in JSON text."""
    roles = 1 << IGNORED | 1 << FIELD | 1 << NUMBER
    if lead == _OPEN_OBJECT:
        roles |= 1 << TRANSACTION | 1 << LINE | 1 << BASKET | 1 << BRANCH
    elif lead == _OPEN_ARRAY:
        roles |= 1 << MICRO_BATCH | 1 << BASKET
    else:
        is_word = (48 <= second <= 57) | (97 <= second | 32 <= 122) | (second == QUOTE)
        roles |= 1 << AMOUNT | 1 << BASKET | ((lead != QUOTE) | is_word) << BRANCH
    return bool(roles >> role & 1)


@inner
def _after_amount(text: UInt8Array, at: int, out: Walked, column: int, index: np.uint64) -> int:
    """Note a number, which may be in quotes."""
    is_quoted = byte(text, at) == QUOTE
    end, value = after_number(text, at + is_quoted)
    if end != STOP and value == value and (not is_quoted or byte(text, end) == QUOTE):
        out.numbers[column, index] = value
        return end + is_quoted
    out.numbers[column, index] = np.nan
    out.found[column] |= ODD * (byte(text, at) != ord("n"))
    return _after_scalar(text, at)


@inner
def _after_scalar(text: UInt8Array, at: int) -> int:
    lead = byte(text, at)
    if lead == QUOTE:
        return after_string(text, at)[0]
    return after_literal(text, at) if lead > ord("9") else after_number(text, at)[0]


@inner
def _follow_key(plan: WalkPlan, node: int, depth: int, seen: int) -> tuple[int, int]:
    """Where a key of the plan leads, and the nodes seen by then. `STOP` for a repeat or an envelope."""
    if node == MICRO_BATCH and (depth > 1 or (seen != _AFTER_MICRO_BATCH and seen & plan.not_micro_batch)):
        node = IGNORED
    repeated = seen == _AFTER_MICRO_BATCH or seen & plan.bit[node] != 0
    seen |= plan.bit[node]
    return STOP if node and (repeated or seen & plan.envelope == plan.envelope) else node, seen


@inner
def _walk(
    text: UInt8Array, at: int, plan: WalkPlan, tokens: HashTable, out: Walked, rows: int, lines: int
) -> tuple[int, int, int]:
    """Read one message. Gives the place after it, or `STOP`, and how many rows and lines there now are.

    Every byte is checked against JSON's grammar, so what is read to its end is what orjson would read.
    """
    first_row = rows
    node, depth, seen, lists = TRANSACTION, 0, 0, 0
    parent, closer = IGNORED, 0
    name = name_end = 0  # a token that is to be the current line's item
    while True:
        # 1. A value, or the start of a container.
        at = after_space(text, at)
        lead, role, opened = byte(text, at), plan.role[np.uint64(node)], False
        if role in (LINE, AMOUNT):
            if not _begin_line(out, rows, lines):
                break
            lines, seen = lines + 1, seen & ~plan.of_line
        if not _may_be(role, lead, byte(text, at + 1)):
            break
        column, index = plan.column[np.uint64(node)], _index(plan, node, rows, lines)
        if lead in (_OPEN_OBJECT, _OPEN_ARRAY):
            if depth == len(out.stack):
                break
            if role == TRANSACTION:
                if not _begin_row(out, rows, lines, rows - first_row if depth else -1):
                    break
                out.item[lines] = -1
                rows, lines, seen = rows + 1, lines + plan.are_lines, 0
            elif role == MICRO_BATCH:  # the message is no transaction after all
                _forget(plan, out, (rows - 1, rows), (0, 0))
                rows, lines = rows - 1, lines - plan.are_lines
            elif column >= 0:
                out.spans[column, index, 0] = at
                out.found[column] |= FOUND | ODD
            lists += depth == 1 and lead == _OPEN_ARRAY
            out.stack[depth] = parent << 8 | closer
            parent, closer, depth, opened, at = node, lead + _TO_CLOSER, depth + 1, True, at + 1
        elif column < 0:
            at = _after_scalar(text, at)
        else:
            is_number = role in (NUMBER, AMOUNT)
            end = _after_amount(text, at, out, column, index) if is_number else _after_scalar(text, at)
            out.spans[column, index, 0], out.spans[column, index, 1] = at, end
            out.found[column] |= FOUND
            if node == plan.item:
                name, name_end = at, end
            at = end
        if at == STOP:
            break
        if name:
            out.item[lines - 1], name = code_of(tokens, text, name, name_end - name), 0

        # 2. The ends of containers, and the comma before the next member.
        at = after_space(text, at)
        while depth and byte(text, at) == closer:
            if plan.column[parent] >= 0:
                out.spans[plan.column[parent], _index(plan, parent, rows, lines), 1] = at + 1
            seen = _AFTER_MICRO_BATCH if parent == MICRO_BATCH else seen
            depth, opened = depth - 1, False
            parent, closer = out.stack[depth] >> 8, out.stack[depth] & 255
            at = after_space(text, at + 1)
        if not depth:
            # A micro-batch beside another list may be an order with its payments.
            return STOP if seen == _AFTER_MICRO_BATCH and lists > 1 else at, rows, lines
        if not opened:
            if byte(text, at) != COMMA:
                break
            at = after_space(text, at + 1)

        # 3. What that member is.
        role = plan.role[np.uint64(parent)]
        if closer == _OPEN_ARRAY + _TO_CLOSER:
            node = LINE if role == BASKET else TRANSACTION if role == MICRO_BATCH else IGNORED
            continue
        end, escaped = after_string(text, at) if byte(text, at) == QUOTE else (STOP, False)
        if end == STOP:
            break
        if role == BASKET:
            node, name, name_end = AMOUNT, at, end
        else:
            node, seen = _follow_key(plan, _child(text, at, end, plan, parent), depth, seen)
            if node == STOP or (escaped and role != IGNORED):
                break
        at = after_space(text, end)
        if byte(text, at) != COLON:
            break
        at += 1
    return STOP, rows, lines


@kernel
def walk_all(text: UInt8Array, sizes: Int64Array, plan: WalkPlan, tokens: HashTable, out: Walked) -> int:
    """Walk messages of these sizes, each followed by a zero byte. Gives the number of rows."""
    rows = lines = begin = 0
    for message in range(len(sizes)):
        end = begin + sizes[message]
        if sizes[message] > 5 and byte(text, begin) == 0 and byte(text, begin + 5) == _OPEN_OBJECT:
            begin += 5  # a Schema Registry prefix
        at, more_rows, more_lines = _walk(text, begin, plan, tokens, out, rows, lines)
        out.passed[message] = at != end
        if at == end:
            for row in range(rows, more_rows):
                out.origin[row] = message
            rows, lines = more_rows, more_lines
        else:
            _forget(plan, out, (rows, more_rows), (lines, more_lines))
        begin = end + 1
    out.start[rows] = lines
    return rows


@kernel
def gather(text: UInt8Array, spans: Int32Array, out: UInt8Array) -> int:
    """Write the values in these spans, each followed by a comma. Gives the bytes written."""
    at = 0
    for row in range(len(spans)):
        begin, end = spans[row, 0], spans[row, 1]
        for shift in range(0, end - begin, 8):
            put_word(out, at + shift, word_at(text, begin + shift))
        if not end:
            put_word(out, at, np.uint64(_NULL))
        at += (end - begin if end else 4) + 1
        out[at - 1] = COMMA
    return at
