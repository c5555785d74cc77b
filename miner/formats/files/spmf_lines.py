"""The compiled pass over SPMF lines. It takes a token eight bytes at a time."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from miner.formats.values.digits import MINUS, PLUS, POINT, ZERO, byte, read_digits
from miner.native.arrays import Int64Array, UInt8Array, UInt64Array
from miner.native.jit import inner, kernel
from miner.rows import Rows

PADDING = bytes(8)  # follows the text, so that a word can be loaded at its last byte
DONE, FULL, SHAPE, COUNT, NUMBER, TOO_LARGE, TIME, TOO_MANY, TOO_LONG = range(9)

u64: Any = np.uint64
i64: Any = np.int64
_EACH = 0x0101010101010101
_ONES, _TOPS, _ZEROS = u64(_EACH), u64(_EACH * 0x80), u64(_EACH * ord("0"))
_BLANKS, _COLONS, _OVER_NINE = u64(_EACH * 0x21), u64(_EACH * ord(":")), u64(_EACH * 0x76)
_HUGE = 2**63 - 1  # past every limit
_LONG = u64(1 << 63)
_MIX = u64(0x9E3779B97F4A7C15)
_TAB, _LF, _CR, _SPACE, _COLON, _E = b"\t\n\r :e"
_COMMENTS = tuple(b"#%@")

STATE = np.dtype([(name, np.int64) for name in ("at", "line", "rows", "names", "token", "repeats", "timed")])


class ItemTable(NamedTuple):
    """A hash table of the distinct items. Name n is pool[start[n]:start[n + 1]], which ends in a space."""

    slots: UInt64Array  # pairs: a key, then the name's number below the last line that held it
    start: Int64Array
    pool: UInt8Array


class Rules(NamedTuple):
    shift: int  # a utility of 1 is 10 ** shift units
    max_units: int
    max_items: int
    max_name: int


@intrinsic  # type: ignore[untyped-decorator]
def _word(context: Any, text: Any, at: Any) -> Any:
    """The eight bytes from `at`, the first of them lowest."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.uint64(text, types.int64), build


@inner
def _ends(word: Any) -> Any:
    """Its lowest set bit is in the first byte that is a colon, a space or a control character."""
    colons = word ^ _COLONS
    return (((word - _BLANKS) & ~word) | ((colons - _ONES) & ~colons)) & _TOPS


@inner
def _skip_blanks(text: UInt8Array, at: int) -> int:
    while byte(text, at) == _SPACE or byte(text, at) == _TAB:
        at += 1
    return at


@inner
def _line_ends(text: UInt8Array, at: int) -> Any:
    return byte(text, at) == _LF or byte(text, at) == _CR


@inner
def _token(text: UInt8Array, at: int) -> tuple[Any, int]:
    """A token's key and its end. Up to seven bytes are their own key, and more are hashed."""
    key = u64(0)
    word = _word(text, at)
    while not _ends(word):
        key = (key ^ word ^ (key >> u64(32))) * _MIX | _LONG
        at += 8
        word = _word(text, at)
    bits = trailing_zeros(_ends(word)) - u64(7)
    return key ^ (word & ((u64(1) << bits) - u64(1))), at + i64(bits >> u64(3))


@inner
def _first_slot(slots: UInt64Array, key: Any) -> Any:
    return (key * _MIX >> u64(32)) * u64(len(slots)) >> u64(33) << u64(1)


@inner
def _spells(names: ItemTable, slot: Any, text: UInt8Array, at: int, end: int) -> bool:
    name = names.slots[slot + u64(1)] & u64(0xFFFFFFFF)
    start = names.start[name]
    same = names.start[name + u64(1)] - start - 1 == end - at
    while same and at < end:
        same = byte(names.pool, start) == byte(text, at)
        start, at = start + 1, at + 1
    return bool(same)


@inner
def _short_number(text: UInt8Array, at: int) -> tuple[int, int]:
    """The value and the count of the digits at `at`, up to seven, from one word with no loop."""
    word = _word(text, at) ^ _ZEROS
    bits = trailing_zeros(((word + _OVER_NINE) | word) & _TOPS | _LONG) - u64(7)
    word = word << (u64(56) - bits) << u64(8)
    word = (word * u64(2561) >> u64(8)) & u64(0x00FF00FF00FF00FF)
    word = (word * u64(6553601) >> u64(16)) & u64(0x0000FFFF0000FFFF)
    return i64(word * u64(42949672960001) >> u64(32)), i64(bits >> u64(3))


@inner
def _skip_sign(text: UInt8Array, at: int) -> int:
    return at + 1 if byte(text, at) == MINUS or byte(text, at) == PLUS else at


@inner
def _any_amount(text: UInt8Array, at: int, shift: int) -> tuple[int, int]:
    """A decimal times 10 ** shift, rounded half-even, and its end, or -1 if there is none."""
    first = _skip_sign(text, at)
    point = read_digits(text, first)[0]
    last = end = read_digits(text, point + 1)[0] if byte(text, point) == POINT else point
    if point == first and last <= point + 1:
        return 0, -1
    if byte(text, last) | 0x20 == _E:
        end = _skip_sign(text, last + 1)
        power, count = _short_number(text, end)
        if not count:
            return 0, -1
        shift += -power if byte(text, last + 1) == MINUS else power
        end += count
    kept = point - first + shift  # how many more digits belong to the whole part
    value = dropped = 0  # `dropped` is twice the first digit left out, plus 1 if more than zeros follow
    for place in range(first, last):
        if place != point:
            digit = byte(text, place) - ZERO
            if kept > 0:
                value = value * 10 + digit if value < _HUGE // 10 else _HUGE
            elif kept == 0:
                dropped = 2 * digit
            elif digit:
                dropped |= 1
            kept -= 1
    for _ in range(min(kept, 20)):
        value = value * 10 if value < _HUGE // 10 else _HUGE
    if dropped + (value & 1) > 10 and value < _HUGE:
        value += 1
    return -value if byte(text, at) == MINUS else value, end


@kernel
def rehash(old: UInt64Array, new: UInt64Array) -> None:
    for source in range(0, len(old), 2):
        if old[source]:
            slot = _first_slot(new, old[source])
            while new[slot]:
                slot = (slot + u64(2)) & u64(len(new) - 2)
            new[slot], new[slot + u64(1)] = old[source], old[source + 1] & u64(0xFFFFFFFF)


@inner
def _items(
    text: UInt8Array, at: int, names: ItemTable, rows: Rows, state: Any, rules: Rules
) -> tuple[int, int, int]:
    """Read a line's items. Gives a status, where the reading stopped, and the entry after the last."""
    slots, entry, line = names.slots, rows.start[state.rows], u64(state.line) << u64(32)
    while True:
        key, end = _token(text, at)
        if end > at:
            slot = _first_slot(slots, key)
            while slots[slot] != key or (key & _LONG and not _spells(names, slot, text, at, end)):
                if slots[slot]:
                    slot = (slot + u64(2)) & u64(len(slots) - 2)
                    continue
                if end - at > rules.max_name:
                    return TOO_LONG, at, entry
                if state.names + 1 == len(names.start):
                    return FULL, at, entry
                slots[slot], slots[slot + u64(1)] = key, state.names
                start = names.start[state.names]
                for offset in range(end - at):
                    names.pool[u64(start + offset)] = byte(text, at + offset)
                names.pool[start + end - at] = _SPACE
                state.names += 1
                names.start[state.names] = start + end - at + 1
            seen = slots[slot + u64(1)]
            if seen >= line:
                state.repeats = 1
            slots[slot + u64(1)] = line | seen & u64(0xFFFFFFFF)
            rows.item[u64(entry)] = seen & u64(0xFFFFFFFF)
            entry += 1
        if byte(text, end) != _SPACE and byte(text, end) != _TAB:
            return DONE if byte(text, end) == _COLON else SHAPE, end, entry
        at = end + 1


@inner
def _utilities(text: UInt8Array, at: int, rows: Rows, first: int, last: int, rules: Rules) -> tuple[int, int]:
    """Read the utilities of the entries from `first` to `last`. Gives a status and where it stopped."""
    unit = 10 ** min(max(rules.shift, 0), 11)
    plain_digits = 7 if 0 <= rules.shift <= 11 else 0  # more could overflow, or need rounding
    for entry in range(first, last):
        units, count = _short_number(text, at)
        units, end = units * unit, at + count
        if not 0 < count <= plain_digits or byte(text, end) > _SPACE:
            at = _skip_blanks(text, at)
            if _line_ends(text, at) or byte(text, at) == _COLON:
                return COUNT, at
            units, end = _any_amount(text, at, rules.shift)
            if end < 0 or (byte(text, end) > _SPACE and byte(text, end) != _COLON):
                return NUMBER, at
        if abs(units) > rules.max_units:
            return TOO_LARGE, at
        rows.utility[u64(entry)] = units
        at = end + 1
        if byte(text, end) != _SPACE:
            if entry + 1 < last and byte(text, end) != _TAB:
                return COUNT, end
            at = end
    at = _skip_blanks(text, at)
    return DONE if _line_ends(text, at) or byte(text, at) == _COLON else COUNT, at


@inner
def _transaction(
    text: UInt8Array, at: int, names: ItemTable, rows: Rows, stamps: Int64Array, state: Any, rules: Rules
) -> tuple[int, int]:
    first = rows.start[state.rows]
    status, at, last = _items(text, at, names, rows, state, rules)
    if status != DONE:
        return status, at
    if last == first or last - first > rules.max_items:
        return SHAPE if last == first else TOO_MANY, at
    at += 1
    while byte(text, at) != _COLON:  # the stated total is often wrong, and is not needed
        if _line_ends(text, at):
            return SHAPE, at
        at += 1
    status, at = _utilities(text, at + 1, rows, first, last, rules)
    if status != DONE:
        return status, at
    if byte(text, at) == _COLON:
        at = _skip_blanks(text, at + 1)
        if not _line_ends(text, at):
            stamp, end = _any_amount(text, at, 0)
            if end < 0 or not 0 <= stamp < 9 * 10**18 or not _line_ends(text, _skip_blanks(text, end)):
                return TIME, at
            stamps[state.rows], at = stamp + 1, end
            state.timed = 1
    state.rows += 1
    rows.start[state.rows] = last
    return DONE, at


@kernel
def read_lines(
    text: UInt8Array, names: ItemTable, rows: Rows, stamps: Int64Array, states: Any, rules: Rules
) -> int:
    """Append the lines from `state.at` to `rows`. A row's stamp is its time plus 1, or stays 0.

    FULL stops before a line, for a larger table of names. A rejection stops after its line, with
    `state.token` at the cause.
    """
    state = states[0]
    while state.at < len(text) - 8:
        status, at = DONE, _skip_blanks(text, state.at)
        if not _line_ends(text, at) and byte(text, at) not in _COMMENTS:
            status, at = _transaction(text, at, names, rows, stamps, state, rules)
            if status == FULL:
                return FULL
            state.token = at
        while not _line_ends(text, at):
            at += 1
        state.at = at + 1 + (byte(text, at) == _CR and byte(text, at + 1) == _LF)
        state.line += 1
        if status != DONE:
            return status
    return DONE
