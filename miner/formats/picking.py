"""The compiled walk over JSON messages, which notes the fields that a plan asks for.

It passes over any message that is not plainly valid and of the usual shape, and never judges one.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from miner.formats import limits
from miner.formats.spelling import Page, Pieces
from miner.formats.tokens import (
    QUOTE,
    STOP,
    Tokens,
    after_literal,
    after_number,
    after_space,
    after_string,
    byte,
    is_token,
    token_number,
)
from miner.kernel import inner, kernel
from miner.rows import BoolArray, Int32Array, Int64Array

# What a value is. The first six are also the nodes of those roles, since a plan has one of each.
IGNORED, TRANSACTION, LINE, AMOUNT, MICRO_BATCH, ANOMALY, BRANCH, BASKET, FIELD, ITEM, NUMBER = range(11)
MAX_NODES = 63
NUMBER_COLUMNS = 4

_OPEN_OBJECT, _OPEN_ARRAY, _COMMA, _COLON = b"{[,:"
_TO_CLOSER = 2  # from an opening bracket or brace to its closing one
_NULL = np.frombuffer(b"null", np.uint8)


class Plan(NamedTuple):
    """The fields to look for, as a tree of nodes. Sets of nodes are bit masks."""

    role: Int64Array
    column: Int64Array  # where a FIELD, NUMBER or AMOUNT goes
    first: Int64Array  # a node's keys are first[node]:first[node + 1]
    keys: Pieces
    child: Int64Array  # the node that each key leads to
    in_line: int
    envelope: int  # all of these make a message an envelope
    not_micro_batch: int  # after any of these, "transactions" is just a field


class Picked(NamedTuple):
    """What the walk found. A row is a transaction."""

    origin: Int64Array  # each row's message
    place: Int64Array  # its place in a micro-batch, or -1
    start: Int64Array  # its first line
    spans: Int32Array  # [row, column]: where the field's token starts and ends; 0, 0 if there is none
    item: Int32Array  # each line's token number, or -1
    numbers: NDArray[np.float64]  # [column, line], or NaN
    number_at: Int32Array  # [column, line]: where the token starts
    passed: BoolArray  # for each message: it was passed over
    stack: Int64Array  # the node and closing byte of each open container


@inner
def _child(source: Page, at: int, end: int, plan: Plan, node: int) -> int:
    for key in range(plan.first[node], plan.first[node + 1]):
        if is_token(source, at, end, plan.keys, key):
            return plan.child[key]  # type: ignore[no-any-return]
    return IGNORED


@inner
def _walk(
    source: Page, at: int, plan: Plan, tokens: Tokens, out: Picked, rows: int, lines: int
) -> tuple[int, int, int]:
    """Read one message. Gives the place after it, or `STOP`, and how many rows and lines there now are."""
    text, first_row = source.text, rows
    node, depth, seen, lists = TRANSACTION, 0, 0, 0
    parent, closer = IGNORED, 0
    name = name_end = 0  # a token that is to be the current line's item
    while True:
        # 1. A value, or the start of a container.
        at = after_space(text, at)
        lead, role, opened = byte(text, at), plan.role[node], False
        if role in (LINE, AMOUNT):
            if lines == len(out.item) or lines - out.start[rows - 1] == limits.MAX_ITEMS:
                break
            out.item[lines] = -1
            for column in range(NUMBER_COLUMNS):
                out.numbers[column, lines] = np.nan
            lines, seen = lines + 1, seen & ~plan.in_line
        if lead in (_OPEN_OBJECT, _OPEN_ARRAY):
            roles = 1 << TRANSACTION | 1 << LINE | 1 << BRANCH if lead == _OPEN_OBJECT else 1 << MICRO_BATCH
            if depth == len(out.stack) or not (roles | 1 << IGNORED | 1 << BASKET) >> role & 1:
                break
            if role == TRANSACTION:
                if rows == len(out.place) or rows - first_row == limits.MAX_TRANSACTIONS:
                    break
                out.start[rows], out.place[rows] = lines, rows - first_row if depth else -1
                for column in range(out.spans.shape[1]):
                    out.spans[rows, column, 0] = out.spans[rows, column, 1] = 0
                rows, seen = rows + 1, 0
            lists += depth == 1 and lead == _OPEN_ARRAY
            rows -= role == MICRO_BATCH  # the message is no transaction after all
            out.stack[depth] = parent << 8 | closer
            parent, closer, depth, opened = node, lead + _TO_CLOSER, depth + 1, True
            at += 1
        elif role in (NUMBER, AMOUNT):
            end, value = after_number(text, at + (lead == QUOTE))
            if end == STOP and lead == ord("n") and role == NUMBER:
                end = after_literal(source, at)
            elif end == STOP or value != value or (lead == QUOTE and byte(text, end) != QUOTE):
                break
            else:
                out.numbers[plan.column[node], lines - 1] = value
                out.number_at[plan.column[node], lines - 1] = at
            at = end + (lead == QUOTE)
        else:
            if lead == QUOTE:
                end, _ = after_string(text, at)
            else:
                end = after_literal(source, at) if lead > ord("9") else after_number(text, at)[0]
            if end == STOP or TRANSACTION <= role <= ANOMALY:
                break
            if role == FIELD:
                out.spans[rows - 1, plan.column[node], 0], out.spans[rows - 1, plan.column[node], 1] = at, end
            elif role == ITEM:
                name, name_end = at, end
            at = end
        if at == STOP:
            break
        if name:
            out.item[lines - 1], name = token_number(source, name, name_end, tokens), 0

        # 2. The ends of containers, and the comma before the next member.
        at = after_space(text, at)
        while depth and byte(text, at) == closer:
            if parent == MICRO_BATCH:
                seen = -1  # any known field after it might make the message a transaction
            depth, opened = depth - 1, False
            parent, closer = out.stack[depth] >> 8, out.stack[depth] & 255
            at = after_space(text, at + 1)
        if not depth:
            # A micro-batch beside another list may be an order with its payments.
            return STOP if seen == -1 and lists > 1 else at, rows, lines
        if not opened:
            if byte(text, at) != _COMMA:
                break
            at = after_space(text, at + 1)

        # 3. What that member is.
        role = plan.role[parent]
        if closer == _OPEN_ARRAY + _TO_CLOSER:
            node = LINE if role == BASKET else TRANSACTION if role == MICRO_BATCH else IGNORED
            continue
        if byte(text, at) != QUOTE:
            break
        end, escaped = after_string(text, at)
        if end == STOP:
            break
        if role == BASKET:
            node, name, name_end = AMOUNT, at, end
        else:
            node = _child(source, at, end, plan, parent)
            if node == MICRO_BATCH and (depth > 1 or (seen != -1 and seen & plan.not_micro_batch)):
                node = IGNORED
            repeated, seen = seen >> node & 1, seen | (1 << node & ~1)
            if (escaped and role != IGNORED) or (
                node and (repeated or seen & plan.envelope == plan.envelope)
            ):
                break
        at = after_space(text, end)
        if byte(text, at) != _COLON:
            break
        at += 1
    return STOP, rows, lines


@kernel
def pick(source: Page, sizes: Int64Array, plan: Plan, tokens: Tokens, out: Picked) -> int:
    """Walk messages of these sizes, each followed by a zero byte. Gives the number of rows."""
    rows = lines = begin = 0
    for message in range(len(sizes)):
        end = begin + sizes[message]
        if (
            sizes[message] > 5
            and byte(source.text, begin) == 0
            and byte(source.text, begin + 5) == _OPEN_OBJECT
        ):
            begin += 5  # a Schema Registry prefix
        at, more_rows, more_lines = _walk(source, begin, plan, tokens, out, rows, lines)
        out.passed[message] = at != end
        if at == end:
            for row in range(rows, more_rows):
                out.origin[row] = message
            rows, lines = more_rows, more_lines
        begin = end + 1
    out.start[rows] = lines
    return rows


@kernel
def gather(source: Page, spans: Int32Array, column: int, out: Page) -> int:
    """Write a column's tokens, each followed by a comma. Gives the bytes written, or 0 if no row has one."""
    at, found = 0, False
    for row in range(len(spans)):
        begin, end = spans[row, column, 0], spans[row, column, 1]
        for shift in range(0, end - begin, 8):
            out.words[np.uint64(at + shift)] = source.words[np.uint64(begin + shift)]
        if not end:
            for shift in range(len(_NULL)):
                out.text[at + shift] = _NULL[shift]
        at += (end - begin if end else len(_NULL)) + 1
        out.text[at - 1] = _COMMA
        found |= end > 0
    return at if found else 0
