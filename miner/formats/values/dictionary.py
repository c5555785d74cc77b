"""The one hash table of the compiled readers. It numbers distinct values, so that each is read only once."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from miner.formats.limits import MAX_NAME_LENGTH
from miner.formats.values.raw_text import LF, PADDING, put_word, word_at
from miner.native.arrays import Int32Array, Int64Array, UInt8Array, UInt64Array, grown
from miner.native.jit import inner, kernel
from miner.native.simd import prefetch

FULL = -1  # in place of a code

u64: Any = np.uint64
_MIX = u64(0x9E3779B97F4A7C15)
_HASHED = u64(1 << 63)
_LOT = 2**15  # texts that are worked on at a time
_AHEAD = 512  # cells that are looked up together
_CACHED = 2**15  # texts in a table that still fits the cache
_NEARLY_ALL = 0.98  # less will not do: at the top of a long shuffled file, over 90% of the times are new
_SALT = np.random.default_rng().integers(2**64, dtype=np.uint64) | u64(1)


class CellRows(NamedTuple):
    """Cell c is text[begin[c]:end[c]], and row r has the cells first[r]:first[r + 1]."""

    text: UInt8Array
    begin: Int32Array
    end: Int32Array
    first: Int32Array


def one_to_a_row(text: UInt8Array, begin: Int32Array, end: Int32Array) -> CellRows:
    return CellRows(text, begin, end, np.arange(len(begin) + 1, dtype=np.int32))


class HashTable(NamedTuple):
    """Text number n is pool[start[n]:start[n + 1]], which ends in a line end."""

    slots: Int32Array  # a code plus one, or 0
    keys: UInt64Array  # by code; the table is full when these are
    start: Int64Array
    pool: UInt8Array
    used: Int64Array  # one element: how many codes there are
    salt: Any  # odd, and random, so that no sender can aim names at one slot


@inner
def _first_slot(table: HashTable, key: Any) -> Any:
    mixed = key * table.salt
    return ((mixed ^ (mixed >> u64(32))) * _MIX >> u64(32)) & u64(len(table.slots) - 1)


@inner
def _next_slot(table: HashTable, slot: Any) -> Any:
    return (slot + u64(1)) & u64(len(table.slots) - 1)


@kernel
def _rehash(table: HashTable) -> None:
    for code in range(table.used[0]):
        slot = _first_slot(table, table.keys[code])
        while table.slots[slot]:
            slot = _next_slot(table, slot)
        table.slots[slot] = code + 1


@inner
def _key(table: HashTable, text: UInt8Array, at: int, size: int) -> Any:
    """Up to seven bytes and their count are their own key, and more are hashed."""
    if size < 8:
        return word_at(text, at) & ((u64(1) << u64(8 * size)) - u64(1)) | u64(size) << u64(56)
    key, last = u64(size), at + size - 8
    while at < last:
        key = (key ^ word_at(text, at) ^ (key >> u64(32))) * table.salt
        at += 8
    return (key ^ word_at(text, last) ^ (key >> u64(32))) * table.salt | _HASHED


@inner
def is_text(table: HashTable, code: Any, text: UInt8Array, at: int, size: int) -> bool:
    """Whether these bytes are the text that has this code."""
    if size < 8:
        return bool(table.keys[u64(code)] == _key(table, text, at, size))
    start, pool = table.start[u64(code)], table.pool
    if table.start[u64(code + 1)] - start - 1 != size:
        return False
    differences = word_at(text, at + size - 8) ^ word_at(pool, start + size - 8)
    for offset in range(0, size - 8, 8):
        differences |= word_at(text, at + offset) ^ word_at(pool, start + offset)
    return bool(differences == 0)


@inner
def _append(table: HashTable, text: UInt8Array, at: int, size: int) -> int:
    code: int = table.used[0]
    used = table.start[code]
    for offset in range(0, size, 8):
        put_word(table.pool, used + offset, word_at(text, at + offset))
    table.pool[used + size] = LF
    table.start[code + 1], table.used[0] = used + size + 1, code + 1
    return code


@inner
def code_of(table: HashTable, text: UInt8Array, at: int, size: int) -> int:
    """That of these bytes, which are added if they are new, or else `FULL`. The pool must have room."""
    return _code_by_key(table, _key(table, text, at, size), text, at, size)


@inner
def _code_by_key(table: HashTable, key: Any, text: UInt8Array, at: int, size: int) -> int:
    slot = _first_slot(table, key)
    while table.slots[slot]:
        code: int = table.slots[slot] - 1
        if table.keys[u64(code)] == key and (size < 8 or is_text(table, code, text, at, size)):
            return code
        slot = _next_slot(table, slot)
    code = table.used[0]
    if code == len(table.keys):
        return FULL
    table.keys[code], table.slots[slot] = key, code + 1
    return _append(table, text, at, size)


@inner
def _cell(rows: CellRows, row: int, place: int) -> tuple[int, int]:
    """Where it begins, and its size."""
    cell, at, size = rows.first[u64(row)] + place, 0, 0
    if cell < rows.first[u64(row + 1)]:
        at, size = rows.begin[u64(cell)], rows.end[u64(cell)] - rows.begin[u64(cell)]
    return at, size


@inner
def _first_code(table: HashTable, key: Any) -> Any:
    return u64(max(table.slots[_first_slot(table, key)] - 1, 0))


@inner
def _fetch(table: HashTable, rows: CellRows, row: int, count: int, place: int, keys: UInt64Array) -> None:
    """Start loading what the look-ups of the next cells will read, which a large table has far apart."""
    for at in range(count):
        begin, size = _cell(rows, row + at, place)
        keys[at] = _key(table, rows.text, begin, size)
        prefetch(table.slots, _first_slot(table, keys[at]))
    for at in range(count):
        code = _first_code(table, keys[at])
        prefetch(table.keys, code)
        if keys[at] & _HASHED:
            prefetch(table.start, code)
    for at in range(count if keys[0] & _HASHED else 0):
        code = _first_code(table, keys[at])
        prefetch(table.pool, table.start[code])
        prefetch(table.pool, table.start[code + u64(1)])


@kernel
def _encode_texts(table: HashTable, rows: CellRows, place: int, codes: Int32Array, keys: UInt64Array) -> int:
    """Gives how many rows got their code before the table was full. It fetches ahead as many as `keys`."""
    step = len(keys) if len(keys) else len(codes)
    for first in range(0, len(codes), step):
        end = min(first + step, len(codes))
        if len(keys):
            _fetch(table, rows, first, end - first, place, keys)
        for row in range(first, end):
            at, size = _cell(rows, row, place)
            key = keys[u64(row - first)] if len(keys) else _key(table, rows.text, at, size)
            codes[u64(row)] = code = _code_by_key(table, key, rows.text, at, size)
            if code == FULL:
                return row
    return len(codes)


@kernel
def _append_texts(table: HashTable, rows: CellRows, place: int, codes: Int32Array) -> None:
    """Give each cell a new code, without a look at the earlier ones."""
    for row in range(len(codes)):
        at, size = _cell(rows, row, place)
        codes[row] = _append(table, rows.text, at, size)


class Dictionary:
    """Codes count from 0 in order of first appearance.

    If texts `may_repeat`, it stops looking them up once nearly all have been new, as that then saves nothing.
    """

    def __init__(self, may_repeat: bool = False, size: int = 2**8) -> None:
        slots, keys = np.zeros(4 * size, np.int32), np.empty(size, np.uint64)
        start, pool = np.zeros(size + 1, np.int64), np.zeros(8, np.uint8)
        self.table = HashTable(slots, keys, start, pool, np.zeros(1, np.int64), _SALT)
        self._is_scattered = False  # it is large, and its cells do not come in runs
        self._may_repeat, self._cells = may_repeat, 0

    def __len__(self) -> int:
        return int(self.table.used[0])

    def make_room(self, text_bytes: int = 0) -> HashTable:
        """For at least one more code, and for new texts of so many bytes, with their line ends."""
        slots, keys, start, pool, used, salt = self.table
        if text_bytes and (room := int(start[len(self)]) + text_bytes + len(PADDING)) > len(pool):
            pool = grown(pool, room)
            self.table = self.table._replace(pool=pool)
        if len(self) == len(keys):
            size = len(keys) * (4 if len(keys) < 2**20 else 2)
            slots = np.zeros(size * (4 if size <= 2**18 else 2), np.int32)  # sparse while that fits the cache
            self.table = HashTable(slots, np.empty(size, np.uint64), grown(start, size + 1), pool, used, salt)
            self.table.keys[: len(keys)] = keys
            _rehash(self.table)
        return self.table

    def encode(self, rows: CellRows, place: int = 0) -> Int32Array:
        """The code of each row's cell at `place`. A row that is too short has an empty one."""
        codes = np.empty(len(rows.first) - 1, np.int32)
        table, done = self.make_room(len(rows.text) + len(codes)), 0
        is_futile = self._may_repeat and len(self) > max(2 * _CACHED, _NEARLY_ALL * self._cells)
        self._cells += len(codes)
        if is_futile:  # and it stays so, since every text is now new
            self.table = table._replace(start=grown(table.start, len(self) + len(codes) + 1))
            _append_texts(self.table, rows, place, codes)
            return codes
        keys = np.empty(_AHEAD * self._is_scattered, np.uint64)
        while done < len(codes):
            rest = rows._replace(first=rows.first[done:]) if done else rows
            done += _encode_texts(self.make_room(), rest, place, codes[done:], keys)
        self._is_scattered = len(self) > _CACHED and 4 * len(set(codes[-_AHEAD:].tolist())) > _AHEAD
        return codes

    def encode_numbers(self, numbers: Int64Array) -> Int32Array:
        """The code of each number, whose eight bytes are taken for a text."""
        ends = np.arange(0, 8 * len(numbers) + 1, 8, dtype=np.int32)
        return self.encode(one_to_a_row(np.append(numbers, 0).view(np.uint8), ends[:-1], ends[1:]))

    def lines(self, first: int = 0) -> bytes:
        """The texts from this code on, each with a line end."""
        return self.table.pool[self.table.start[first] : self.table.start[len(self)]].tobytes()

    def texts(self) -> Sequence[str]:
        start, errors = self.table.start[: len(self) + 1], "surrogateescape"
        pool = self.table.pool[: start[-1]]
        if len(self) and _are_plain(pool, start):
            return DistinctTexts("\n" + str(pool.data, "ascii"), len(self))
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


def pair_codes(first: Int32Array, second: Int32Array) -> tuple[Int32Array, Int32Array, Int32Array]:
    """A code for each row's pair of codes, and the two halves of each distinct pair."""
    pairs, codes = Dictionary(), np.empty(len(first), np.int32)
    for lot in (slice(at, at + _LOT) for at in range(0, len(codes), _LOT)):
        codes[lot] = pairs.encode_numbers(second[lot].astype(np.int64) << 32 | first[lot].astype(np.uint32))
    halves = np.frombuffer(pairs.lines(), "i4, i4, u1")
    return codes, halves["f0"].copy(), halves["f1"].copy()


class DistinctTexts(Sequence[str]):
    """Many texts held as one, since a million strings take five times the memory.

    They are printable ASCII, and none is blank, padded or too long for a name. Only amounts may be alike.
    """

    def __init__(self, text: str, count: int) -> None:
        self.text = text  # each of them between line ends
        self._count = count

    @cached_property
    def _ends(self) -> Any:
        return np.flatnonzero(np.frombuffer(self.text.encode(), np.uint8) == ord("\n")).data

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        at = range(self._count)[index]
        if isinstance(at, range):
            if at.step != 1 or not at:
                return list(map(self.__getitem__, at))
            return self.text[self._ends[at.start] + 1 : self._ends[at.stop]].split("\n")
        return self.text[self._ends[at] + 1 : self._ends[at + 1]]

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self[at : at + _LOT] for at in range(0, self._count, _LOT))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | DistinctTexts) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))
