"""Numbers the distinct cells of a column as they come, so that each is stored and read only once."""

from typing import Any, NamedTuple

import numpy as np

from miner.formats.values.packed_text import Page
from miner.native.arrays import Int32Array, Int64Array, UInt8Array, UInt64Array, grown
from miner.native.jit import inner, kernel

PADDING = bytes(8)  # follows a text, so that a word can be loaded at its last byte

u64: Any = np.uint64
_MIX = u64(0x9E3779B97F4A7C15)
_HASHED = u64(1 << 63)


class _Table(NamedTuple):
    """A hash table. Text number n is pool[start[n]:start[n + 1]], which ends in a zero byte."""

    slots: Int32Array  # a code plus one, or 0
    keys: UInt64Array  # by code; the table is full when these are
    start: Int64Array
    pool: UInt8Array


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
def _spells(table: _Table, code: int, page: Page, at: int, end: int) -> bool:
    start, differences = table.start[code], 0
    if table.start[code + 1] - start - 1 != end - at:
        return False
    for offset in range(end - at):
        differences |= table.pool[u64(start + offset)] ^ page.text[u64(at + offset)]
    return differences == 0


@kernel
def _encode_texts(
    table: _Table, count: int, page: Page, begin: Int64Array, end: Int64Array, codes: Int32Array
) -> tuple[int, int]:
    """As `_encode_words`. The pool must have room for all the texts."""
    for row in range(len(begin)):
        at, stop = begin[row], end[row]
        key = _key(page, at, stop)
        slot = _first_slot(table, key)
        while table.slots[slot]:
            code = table.slots[slot] - 1
            if table.keys[u64(code)] == key and (key < _HASHED or _spells(table, code, page, at, stop)):
                break
            slot = _next_slot(table, slot)
        if not table.slots[slot]:
            if count == len(table.keys):
                return row, count
            used = table.start[count]
            for offset in range(stop - at):
                table.pool[u64(used + offset)] = page.text[u64(at + offset)]
            count += 1
            table.keys[count - 1], table.start[count], table.slots[slot] = key, used + stop - at + 1, count
        codes[row] = table.slots[slot] - 1
    return len(begin), count


class Dictionary:
    """Codes count from 0 in order of first appearance. One dictionary takes either words or texts."""

    def __init__(self) -> None:
        self._table = _Table(
            np.zeros(2**10, np.int32),
            np.empty(2**8, np.uint64),
            np.zeros(2**8 + 1, np.int64),
            np.zeros(0, np.uint8),
        )
        self._count = 0

    def of_words(self, words: Any) -> Int32Array:
        """The codes of 64-bit values."""
        codes, done = np.empty(len(words), np.int32), 0
        words = np.require(words, requirements="CW").view(np.uint64)
        while done < len(codes):
            self._make_room()
            coded, self._count = _encode_words(self._table, self._count, words[done:], codes[done:])
            done += coded
        return codes

    def of_texts(self, page: Page, begin: Int64Array, end: Int64Array) -> Int32Array:
        """The codes of the texts page.text[begin[r]:end[r]], which do not overlap."""
        codes, done = np.empty(len(begin), np.int32), 0
        room = int(self._table.start[self._count]) + len(page.text) + len(begin)
        self._table = self._table._replace(pool=grown(self._table.pool, room))
        while done < len(codes):
            self._make_room()
            coded, self._count = _encode_texts(
                self._table, self._count, page, begin[done:], end[done:], codes[done:]
            )
            done += coded
        return codes

    def _make_room(self) -> None:
        _, keys, start, pool = self._table
        if self._count == len(keys):
            size = len(keys) * (4 if len(keys) < 2**20 else 2)
            slots = np.zeros(size * (4 if size < 2**18 else 2), np.int32)  # sparse while that fits the cache
            self._table = _Table(slots, np.empty(size, np.uint64), np.zeros(size + 1, np.int64), pool)
            self._table.keys[: len(keys)] = keys
            if len(pool):
                self._table.start[: len(start)] = start
            _rehash(self._table, self._count)

    def words(self) -> UInt64Array:
        return self._table.keys[: self._count].copy()

    def texts(self, errors: str = "surrogateescape") -> list[str]:
        start = self._table.start[: self._count + 1]
        pool = self._table.pool[: start[-1]].data
        if len(texts := str(pool, "utf-8", errors).split("\0")) == len(start):
            return texts[:-1]
        return [
            str(pool[at : end - 1], "utf-8", errors)
            for at, end in zip(start.tolist(), start[1:].tolist(), strict=False)
        ]


def pair_codes(first: Int32Array, second: Int32Array) -> tuple[Int32Array, Int32Array, Int32Array]:
    """A code for each row's pair of codes, and the two halves of each distinct pair."""
    pairs = Dictionary()
    codes = pairs.of_words(np.stack([first, second], axis=1).view(np.uint64).ravel())
    halves = pairs.words().view(np.int32).reshape(-1, 2)
    return codes, halves[:, 0], halves[:, 1]
