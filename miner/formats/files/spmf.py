"""Reads SPMF's utility format: `items:total:utilities`, and perhaps `:time`."""

import logging
import re
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from miner.batch import NO_TIME, Batch
from miner.common.amounts import to_amount, to_decimal
from miner.common.rows import Rows
from miner.errors import BadInput, BadSetting, option, unclear
from miner.formats.input_file import BLOCK, InputFile
from miner.formats.layout import Pricing
from miner.formats.limits import MAX_ITEMS, MAX_NAME_LENGTH
from miner.formats.rejection import BadRows, shown
from miner.formats.settings import ReadSettings
from miner.formats.values import dictionary
from miner.formats.values.dictionary import Dictionary, HashTable, code_of
from miner.formats.values.item_text import read_names
from miner.formats.values.numbers import limit_in_units
from miner.formats.values.raw_text import (
    COLON,
    MINUS,
    PLUS,
    POINT,
    SPACE,
    ZERO,
    after_line_end,
    byte,
    is_line_end,
    padded,
    read_digits,
    word_at,
)
from miner.formats.values.times import from_epoch
from miner.native.arrays import Int64Array, UInt8Array, grown, record
from miner.native.jit import inner, kernel

log = logging.getLogger("miner")

DONE, FULL, SHAPE, COUNT, NUMBER, TOO_LARGE, TIME, TOO_MANY, TOO_LONG = range(9)

u64: Any = np.uint64
i64: Any = np.int64
_EACH = 0x0101010101010101
_ONES, _TOPS, _ZEROS = u64(_EACH), u64(_EACH * 0x80), u64(_EACH * ord("0"))
_BLANKS, _COLONS, _OVER_NINE = u64(_EACH * 0x21), u64(_EACH * ord(":")), u64(_EACH * 0x76)
_HUGE = 2**63 - 1  # past every limit
_TAB, _E = b"\te"
_COMMENTS = tuple(b"#%@")

_STATE = record("at line rows token repeats timed")

_LABEL = re.compile(r"@ITEM=([^=\r\n]+)=([^\r\n]*)")
_OTHER_SPACE = re.compile(r"[^\S\0-\x7f]|\ufeff")  # as in text pasted from the web, or files joined together
_TOKEN = re.compile(rb"[^\s:]{0,80}")
_CAUSES = {
    SHAPE: "it is not items:total:utilities, such as 1 4 7:60:10 20 30",
    COUNT: "it does not have one utility for each item",
    NUMBER: "a utility is {token}, which is not a number",
    TOO_LARGE: "a utility is {token}, which is over the limit of {limit} ({option})",
    TIME: "the time is {token}, which is not a count of seconds since 1970",
    TOO_MANY: f"it has more items than the limit of {MAX_ITEMS:,}",
    TOO_LONG: f"an item is longer than the limit of {MAX_NAME_LENGTH:,} bytes",
}


class _ItemCodes(NamedTuple):
    names: HashTable
    last_line: Int64Array  # that held each


class _Units(NamedTuple):
    shift: int  # a utility of 1 is 10 ** shift units
    limit: int


@inner
def _ends(word: Any) -> Any:
    """Its lowest set bit is in the first byte that is a colon, a space or a control character."""
    colons = word ^ _COLONS
    return (((word - _BLANKS) & ~word) | ((colons - _ONES) & ~colons)) & _TOPS


@inner
def _skip_blanks(text: UInt8Array, at: int) -> int:
    while byte(text, at) == SPACE or byte(text, at) == _TAB:
        at += 1
    return at


@inner
def _token_end(text: UInt8Array, at: int) -> int:
    while not _ends(word_at(text, at)):
        at += 8
    return at + i64(trailing_zeros(_ends(word_at(text, at))) >> u64(3))  # type: ignore[no-any-return]


@inner
def _short_number(text: UInt8Array, at: int) -> tuple[int, int]:
    """The value and the count of the digits at `at`, up to seven, from one word with no loop."""
    word = word_at(text, at) ^ _ZEROS
    bits = trailing_zeros(((word + _OVER_NINE) | word) & _TOPS | u64(1 << 63)) - u64(7)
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


@inner
def _items(text: UInt8Array, at: int, items: _ItemCodes, rows: Rows, state: Any) -> tuple[int, int, int]:
    """Read a line's items. Gives a status, where the reading stopped, and the entry after the last."""
    entry, line = rows.start[state.rows], state.line
    while True:
        end = _token_end(text, at)
        if end - at > MAX_NAME_LENGTH:
            return TOO_LONG, at, entry
        if end > at:
            code = code_of(items.names, text, at, end - at)
            if code == dictionary.FULL:
                return FULL, at, entry
            if items.last_line[u64(code)] == line:
                state.repeats = 1
            rows.item[u64(entry)], items.last_line[u64(code)] = code, line
            entry += 1
        if byte(text, end) != SPACE and byte(text, end) != _TAB:
            return DONE if byte(text, end) == COLON else SHAPE, end, entry
        at = end + 1


@inner
def _utilities(
    text: UInt8Array, at: int, rows: Rows, first: int, last: int, scale: _Units
) -> tuple[int, int]:
    """Read the utilities of the entries from `first` to `last`. Gives a status and where it stopped."""
    unit = 10 ** min(max(scale.shift, 0), 11)
    plain_digits = 7 if 0 <= scale.shift <= 11 else 0  # more could overflow, or need rounding
    for entry in range(first, last):
        units, count = _short_number(text, at)
        units, end = units * unit, at + count
        if not 0 < count <= plain_digits or byte(text, end) > SPACE:
            at = _skip_blanks(text, at)
            if is_line_end(text, at) or byte(text, at) == COLON:
                return COUNT, at
            units, end = _any_amount(text, at, scale.shift)
            if end < 0 or (byte(text, end) > SPACE and byte(text, end) != COLON):
                return NUMBER, at
        if abs(units) > scale.limit:
            return TOO_LARGE, at
        rows.utility[u64(entry)] = units
        at = end + 1
        if byte(text, end) != SPACE:
            if entry + 1 < last and byte(text, end) != _TAB:
                return COUNT, end
            at = end
    at = _skip_blanks(text, at)
    return DONE if is_line_end(text, at) or byte(text, at) == COLON else COUNT, at


@inner
def _transaction(
    text: UInt8Array, at: int, items: _ItemCodes, rows: Rows, stamps: Int64Array, state: Any, scale: _Units
) -> tuple[int, int]:
    first = rows.start[state.rows]
    status, at, last = _items(text, at, items, rows, state)
    if status != DONE:
        return status, at
    if last == first or last - first > MAX_ITEMS:
        return SHAPE if last == first else TOO_MANY, at
    at += 1
    while byte(text, at) != COLON:  # the stated total is often wrong, and is not needed
        if is_line_end(text, at):
            return SHAPE, at
        at += 1
    status, at = _utilities(text, at + 1, rows, first, last, scale)
    if status != DONE:
        return status, at
    if byte(text, at) == COLON:
        at = _skip_blanks(text, at + 1)
        if not is_line_end(text, at):
            stamp, end = _any_amount(text, at, 0)
            if end < 0 or not 0 <= stamp < 9 * 10**18 or not is_line_end(text, _skip_blanks(text, end)):
                return TIME, at
            stamps[state.rows], at = stamp + 1, end
            state.timed = 1
    state.rows += 1
    rows.start[state.rows] = last
    return DONE, at


@kernel
def _read_lines(
    text: UInt8Array, items: _ItemCodes, rows: Rows, stamps: Int64Array, states: Any, scale: _Units
) -> int:
    """Append the lines from `state.at` to `rows`. A row's stamp is its time plus 1, or stays 0.

    FULL stops before a line, for a larger table of names. A rejection stops after its line, with
    `state.token` at the cause.
    """
    state = states[0]
    while state.at < len(text) - 8:
        status, at = DONE, _skip_blanks(text, state.at)
        if not is_line_end(text, at) and byte(text, at) not in _COMMENTS:
            status, at = _transaction(text, at, items, rows, stamps, state, scale)
            if status == FULL:
                return FULL
            state.token = at
        while not is_line_end(text, at):
            at += 1
        state.at = after_line_end(text, at)
        state.line += 1
        if status != DONE:
            return status
    return DONE


def _units(pricing: Pricing, decimals: int) -> _Units:
    scale = to_decimal(pricing.amount_scale, "amount_scale")
    if scale != Decimal(10) ** scale.adjusted():
        raise BadSetting(
            "amount_scale", f"is {scale}, but for an SPMF file must be a power of ten, such as 0.01"
        )
    return _Units(decimals + scale.adjusted(), limit_in_units(pricing.max_amount, decimals))


class _SpmfReader:
    """The arrays that `_read_lines` fills, which it cannot grow itself."""

    def __init__(self, size: int, scale: _Units) -> None:
        self.scale = scale
        self.names, self._last_line = Dictionary(size=2**15), np.zeros(0, np.int64)
        block = min(size, 2 * BLOCK)
        rows, entries = size // 24 + block // 5 + 2, size // 5 + block // 2
        self.rows = Rows(np.zeros(rows, np.int64), np.empty(entries, np.int32), np.empty(entries, np.int64))
        self.stamps = np.zeros(rows, np.int64)
        self._states = np.zeros(1, _STATE)
        self.state = self._states[0]
        self.state["line"] = 1

    def begin(self, block: bytes) -> None:
        self._text = padded(block)
        self.state["at"] = 0
        (start, item, utility), count = self.rows, self.state["rows"]
        self.stamps = grown(self.stamps, rows := count + len(block) // 5 + 2)
        start = grown(start, rows)
        entries = start[count] + len(block) // 2
        self.rows = Rows(start, grown(item, entries), grown(utility, entries))

    def next_bad_line(self) -> int:
        """Read on in the block. Gives the status of the next bad line, or DONE."""
        while True:
            table = self.names.make_room(len(self._text))
            if len(self._last_line) < len(table.keys):
                self._last_line = np.zeros(len(table.keys), np.int64)
            items = _ItemCodes(table, self._last_line)
            status = _read_lines(self._text, items, self.rows, self.stamps, self._states, self.scale)
            if status != FULL:
                return status

    def transactions(self, bad: BadRows) -> tuple[Rows, list[str]]:
        start = self.rows.start[: self.state["rows"] + 1]
        rows = Rows(start, self.rows.item[: start[-1]], self.rows.utility[: start[-1]])
        pool = self.names.lines()
        names = pool.decode().split("\n")[:-1]
        if not pool.isascii():  # two spellings may be one name
            names, codes, _ = read_names(names, "an item")
            rows = rows._replace(item=codes[rows.item])
        if self.state["repeats"] or not pool.isascii():
            rows = bad.add_up(rows, len(names), lambda row: row + 1)
        return rows, names


def _check_fit(source: InputFile, settings: ReadSettings) -> None:
    named = settings.named_columns()
    rows = [line for line in source.head.splitlines()[:100] if line.strip()[:1] not in b"#%@"]
    if rows and not settings.columns.input_format and not any(b":" in line for line in rows):
        seen = f"{source.name} seems to have a basket on each line"
        raise unclear(seen, ({"input_format": "baskets"}, ""))
    if named.get("stream") or settings.conditions():
        raise BadInput(f"{source.name} is in SPMF's format, which has no fields for a stream or a condition")
    if settings.catalog.profits or settings.catalog.costs:
        unused = f"the catalog's costs and {option('profits')}"
        log.warning("%s gives each utility itself, so %s are not used", source.name, unused)
    for given in map(settings.option_for, named):
        log.warning("%s is in SPMF's format, so %s has no effect on it", source.name, given)


def read_spmf(source: InputFile, settings: ReadSettings, bad: BadRows) -> Batch:
    _check_fit(source, settings)
    pricing, decimals = settings.pricing, settings.decimals
    reader = _SpmfReader(min(source.size, 2**27), _units(pricing, decimals))
    state, limit = reader.state, to_amount(reader.scale.limit, decimals)
    labels: dict[str, str] = {}
    for block in source.lines():
        if not block.isascii():
            block = _OTHER_SPACE.sub(" ", block.decode()).encode()
        if (last := block.rfind(b"@")) >= 0:
            labels.update(_LABEL.findall(block[: last + MAX_NAME_LENGTH].decode(errors="replace")))
        reader.begin(block)
        while status := reader.next_bad_line():
            token = _TOKEN.findall(block, state["token"], state["token"] + 80)[0].decode(errors="replace")
            cause = _CAUSES[status].format(token=shown(token), limit=limit, option=option("max_amount"))
            bad.add(f"{source.name} line {state['line'] - 1}", cause)
    rows, names = reader.transactions(bad)
    if pricing.count:
        rows.utility[:] = 10**decimals
    stamps = reader.stamps[: state["rows"]]
    times = np.where(stamps > 0, from_epoch(stamps - 1), NO_TIME) if state["timed"] else None
    labels = {item.strip(): label.strip() for item, label in labels.items()}
    return Batch(rows, names, decimals, times=times, labels=labels or None)
