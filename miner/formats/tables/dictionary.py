"""Numbers the distinct cells of a column as they come, so that each is stored and read only once."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from miner.formats.limits import MAX_NAME_LENGTH
from miner.formats.values.distinct_texts import DistinctTexts
from miner.formats.values.packed_text import Page, page_of
from miner.native.arrays import Int32Array, Int64Array, UInt8Array, UInt64Array, grown
from miner.native.jit import inner, kernel
from miner.native.simd import prefetch

PADDING = bytes(8)  # follows a text, so that a word can be loaded at its last byte

u64: Any = np.uint64
_MIX = u64(0x9E3779B97F4A7C15)
_HASHED = u64(1 << 63)
_LF = ord("\n")
_LOT = 2**16
_AHEAD = 64  # cells that are looked up together
_CACHED = 2**15  # texts in a table that still fits the cache
_NO_POOL = page_of(np.zeros(8, np.uint8))


class CellRows(NamedTuple):
    """Cell c is page.text[begin[c]:end[c]], and row r has the cells first[r]:first[r + 1]."""

    page: Page
    begin: Int32Array
    end: Int32Array
    first: Int32Array


def one_to_a_row(page: Page, begin: Int32Array, end: Int32Array) -> CellRows:
    return CellRows(page, begin, end, np.arange(len(begin) + 1, dtype=np.int32))


class _Table(NamedTuple):
    """A hash table. Text number n is pool[start[n]:start[n + 1]], which ends in a line end."""

    slots: Int32Array  # a code plus one, or 0
    keys: UInt64Array  # by code; the table is full when these are
    start: Int64Array
    pool: Page


@inner
def _first_slot(table: _Table, key: Any) -> Any:
    return ((key ^ (key >> u64(29))) * _MIX >> u64(32)) & u64(len(table.slots) - 1)


@inner
def _next_slot(table: _Table, slot: Any) -> Any:
    return (slot + u64(1)) & u64(len(table.slots) - 1)


@kernel
def _encode_words(table: _Table, count: int, words: UInt64Array, codes: Int32Array) -> tuple[int, int]:
    """Gives how many words got their code before the table was full, and the new count of keys."""
    for row in range(len(words)):
        key = words[row]
        if row and key == words[row - 1]:  # as down the lines of an order
            codes[row] = codes[row - 1]
            continue
        slot = _first_slot(table, key)
        while table.slots[slot] and table.keys[u64(table.slots[slot] - 1)] != key:
            slot = _next_slot(table, slot)
        if not table.slots[slot]:
            if count == len(table.keys):
                return row, count
            table.keys[count] = key
            count += 1
            table.slots[slot] = count
        codes[row] = table.slots[slot] - 1
    return len(words), count


@kernel
def _rehash(table: _Table, count: int) -> None:
    for code in range(count):
        slot = _first_slot(table, table.keys[code])
        while table.slots[slot]:
            slot = _next_slot(table, slot)
        table.slots[slot] = code + 1


@inner
def _tail(page: Page, at: int, size: int) -> Any:
    """Fewer than eight bytes."""
    return page.words[u64(at)] & ((u64(1) << u64(8 * size)) - u64(1))


@inner
def _key(page: Page, at: int, end: int) -> Any:
    """Up to seven bytes and their count are their own key, and more are hashed."""
    if end - at < 8:
        return _tail(page, at, end - at) | u64(end - at) << u64(56)
    key = u64(end - at)
    while at < end - 8:
        key = (key ^ page.words[u64(at)] ^ (key >> u64(32))) * _MIX
        at += 8
    return (key ^ page.words[u64(end - 8)] ^ (key >> u64(32))) * _MIX | _HASHED


@inner
def _are_equal(page: Page, at: int, other: Page, start: int, size: int) -> bool:
    """Of two texts of eight bytes or more."""
    differences = page.words[u64(at + size - 8)] ^ other.words[u64(start + size - 8)]
    for offset in range(0, size - 8, 8):
        differences |= page.words[u64(at + offset)] ^ other.words[u64(start + offset)]
    return bool(differences == 0)


@inner
def _cell(rows: CellRows, row: int, place: int) -> tuple[int, int]:
    """Where it begins, and its size."""
    cell, at, size = rows.first[u64(row)] + place, 0, 0
    if cell < rows.first[u64(row + 1)]:
        at, size = rows.begin[u64(cell)], rows.end[u64(cell)] - rows.begin[u64(cell)]
    return at, size


@inner
def _fetch(table: _Table, rows: CellRows, row: int, count: int, place: int, keys: UInt64Array) -> None:
    """Start loading what the look-ups of the next cells will read, which a large table has far apart."""
    for at in range(count):
        begin, size = _cell(rows, row + at, place)
        keys[at] = _key(rows.page, begin, begin + size)
        prefetch(table.slots, _first_slot(table, keys[at]))
    for at in range(count):
        code = u64(max(table.slots[_first_slot(table, keys[at])] - 1, 0))
        prefetch(table.keys, code)
        prefetch(table.start, code)
    for at in range(count if keys[0] & _HASHED else 0):
        prefetch(table.pool.text, table.start[u64(max(table.slots[_first_slot(table, keys[at])] - 1, 0))])


@inner
def _store(table: _Table, code: int, page: Page, at: int, size: int) -> None:
    used = table.start[code]
    for offset in range(0, size, 8):
        table.pool.words[u64(used + offset)] = page.words[u64(at + offset)]
    table.pool.text[used + size] = _LF
    table.start[code + 1] = used + size + 1


@inner
def _encode_some(
    table: _Table, count: int, rows: CellRows, place: int, codes: Int32Array, first: int, end: int
) -> tuple[int, int]:
    page, pool = rows.page, table.pool
    for row in range(first, end):
        at, size = _cell(rows, row, place)
        key = _key(page, at, at + size)
        slot = _first_slot(table, key)
        while table.slots[slot]:
            code = u64(table.slots[slot] - 1)
            if table.keys[code] == key:
                if size < 8:
                    break
                start = table.start[code]
                if table.start[code + u64(1)] - start - 1 == size and _are_equal(page, at, pool, start, size):
                    break
            slot = _next_slot(table, slot)
        if not table.slots[slot]:
            if count == len(table.keys):
                return row, count
            _store(table, count, page, at, size)
            count += 1
            table.keys[count - 1], table.slots[slot] = key, count
        codes[u64(row)] = table.slots[slot] - 1
    return end, count


@kernel
def _encode_texts(
    table: _Table, count: int, rows: CellRows, place: int, codes: Int32Array, keys: UInt64Array
) -> tuple[int, int]:
    """As `_encode_words`, for the cells at one place. The pool must have room for all of them.

    If there is room for some `keys`, that many cells at a time are fetched ahead.
    """
    done = end = 0
    while done == end < len(codes):
        end = min(done + len(keys), len(codes)) if len(keys) else len(codes)
        if len(keys):
            _fetch(table, rows, done, end - done, place, keys)
        done, count = _encode_some(table, count, rows, place, codes, done, end)
    return done, count


@kernel
def _append_texts(table: _Table, count: int, rows: CellRows, place: int, codes: Int32Array) -> None:
    """Give each cell a new code, without a look at the earlier ones."""
    for row in range(len(codes)):
        at, size = _cell(rows, row, place)
        _store(table, count + row, rows.page, at, size)
        codes[row] = count + row


class Dictionary:
    """Codes count from 0 in order of first appearance. One dictionary takes either words or texts.

    If texts `may_repeat`, it stops looking them up once most have been new, as that then saves nothing.
    """

    def __init__(self, may_repeat: bool = False) -> None:
        slots, keys, start = (
            np.zeros(2**10, np.int32),
            np.empty(2**8, np.uint64),
            np.zeros(2**8 + 1, np.int64),
        )
        self._table, self._count = _Table(slots, keys, start, _NO_POOL), 0
        self._is_scattered = False  # it is large, and its cells do not come in runs
        self._may_repeat, self._cells = may_repeat, 0

    def encode_words(self, words: Any, codes: Int32Array) -> None:
        """Fill in the codes of 64-bit values."""
        words, done = np.require(words, requirements=["C", "W"]).view(np.uint64), 0
        while done < len(codes):
            self._make_room()
            coded, self._count = _encode_words(self._table, self._count, words[done:], codes[done:])
            done += coded

    def encode_texts(self, rows: CellRows, place: int, codes: Int32Array) -> None:
        """Fill in the code of each row's cell at `place`. A row that is too short has an empty one."""
        pool, done, keys = self._table.pool.text, 0, np.empty(_AHEAD * self._is_scattered, np.uint64)
        room = int(self._table.start[self._count]) + len(rows.page.text) + len(codes) + len(PADDING)
        if room > len(pool):
            self._table = self._table._replace(pool=page_of(grown(pool, room)))
        is_futile = self._may_repeat and self._count > max(2 * _CACHED, 0.9 * self._cells)
        self._cells += len(codes)
        if is_futile:  # and it stays so, since every text is now new
            self._table = self._table._replace(start=grown(self._table.start, self._count + len(codes) + 1))
            _append_texts(self._table, self._count, rows, place, codes)
            self._count += len(codes)
            return
        while done < len(codes):
            self._make_room()
            rest = rows._replace(first=rows.first[done:]) if done else rows
            coded, self._count = _encode_texts(self._table, self._count, rest, place, codes[done:], keys)
            done += coded
        self._is_scattered = self._count > _CACHED and 4 * len(set(codes[-_AHEAD:].tolist())) > _AHEAD

    def _make_room(self) -> None:
        _, keys, start, pool = self._table
        if self._count == len(keys):
            size = len(keys) * (4 if len(keys) < 2**20 else 2)
            slots = np.zeros(size * (4 if size <= 2**18 else 2), np.int32)  # sparse while that fits the cache
            start = start if pool is _NO_POOL else np.append(start, np.zeros(size - len(keys), np.int64))
            self._table = _Table(slots, np.empty(size, np.uint64), start, pool)
            self._table.keys[: len(keys)] = keys
            _rehash(self._table, self._count)

    def words(self) -> UInt64Array:
        return self._table.keys[: self._count].copy()

    def texts(self, errors: str = "surrogateescape") -> Sequence[str]:
        start = self._table.start[: self._count + 1]
        pool = self._table.pool.text[: start[-1]]
        if self._count and _are_plain(pool, start):
            return DistinctTexts("\n" + str(pool.data, "ascii"), self._count)
        if len(texts := str(pool.data, "utf-8", errors).split("\n")) == len(start):
            return texts[:-1]
        return [str(pool.data[at : end - 1], "utf-8", errors) for at, end in pairwise(start.tolist())]


def _are_plain(pool: UInt8Array, start: Int64Array) -> bool:
    return bool(
        pool.max() < 0x7F
        and np.count_nonzero(pool < ord(" ")) == len(start) - 1
        and min(pool[start[:-1]].min(), pool[start[1:] - 2].min()) > ord(" ")
        and np.diff(start).max() <= MAX_NAME_LENGTH
    )


class Growing:
    """An array that is filled part by part, and takes memory only for what is filled."""

    def __init__(self, dtype: type, size: int = 0) -> None:
        self._array: Any = np.empty(size, dtype)
        self._used = 0

    def more(self, size: int) -> Any:
        """The next part, to fill."""
        if self._used + size > len(self._array):
            filled, self._array = self.filled(), np.empty(4 * self._used + size, self._array.dtype)
            self._array[: self._used] = filled
        self._used += size
        return self._array[self._used - size : self._used]

    def filled(self) -> Any:
        return self._array[: self._used]


def pair_codes(first: Int32Array, second: Int32Array) -> tuple[Int32Array, Int32Array, Int32Array]:
    """A code for each row's pair of codes, and the two halves of each distinct pair."""
    pairs, codes = Dictionary(), np.empty(len(first), np.int32)
    for at in range(0, len(codes), _LOT):
        lot = slice(at, at + _LOT)
        pairs.encode_words(np.stack([first[lot], second[lot]], axis=1).view(np.uint64).ravel(), codes[lot])
    halves = pairs.words().view(np.int32).reshape(-1, 2)
    return codes, halves[:, 0], halves[:, 1]
