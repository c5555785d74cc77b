"""Finds the rows that hold each of some patterns, from the items' lists and without reading any row."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from miner.common.itemsets import Patterns
from miner.ledger.store import Arena, Store
from miner.native.arrays import BoolArray, Int32Array, Int64Array, starts
from miner.native.jit import inner, kernel
from miner.native.simd import LANES, prefetch

ROWS_AT_ONCE = 2**17  # between looks at the clock
_BITMAP_WORDS, _MOST_BITMAPS = 2**22, 4096
_AHEAD = 8  # rows between asking for memory and reading it


class Holders(NamedTuple):
    """Pattern `first` + p is held by row[start[p]:start[p + 1]]."""

    first: int
    start: Int64Array
    row: Int32Array

    @property
    def last(self) -> int:
        return self.first + len(self.start) - 1


class _RowLists(NamedTuple):
    head: Int64Array
    size: Int32Array
    pool: Int32Array
    live: BoolArray


class _Bitmaps(NamedTuple):
    """The lists that were needed last, with a bit for each row. The oldest gives way to a new one."""

    words: Int64Array
    item: Int32Array  # of each bitmap
    place: Int32Array  # of each item's bitmap, if `item` agrees
    made: Int64Array  # one element


@inner
def look_ahead(arena: Arena, rows: Int32Array, index: int) -> None:
    """Start loading the rows that come soon after rows[index]."""
    prefetch(arena.start, rows[min(index + 2 * _AHEAD, len(rows) - 1)])
    soon = rows[min(index + _AHEAD, len(rows) - 1)]
    for entry in range(arena.start[soon], min(arena.start[soon + 1] + LANES, arena.start[soon] + 64), LANES):
        prefetch(arena.item, entry)
        prefetch(arena.utility, entry)


@inner
def earned(arena: Arena, row: int, items: Int32Array, least: int) -> int:
    """What the items earn in a row, if each earns at least `least`. With 0, that is their gains."""
    total = 0
    for item in items:
        entry = np.uint64(arena.start[row])
        while arena.item[entry] != item:
            entry += np.uint64(1)
        total += max(arena.utility[entry], least)
    return total


@kernel
def _earn(arena: Arena, patterns: Patterns, holders: Holders, least: int, amounts: Int64Array) -> None:
    for index in range(len(holders.start) - 1):
        pattern = holders.first + index
        items = patterns.item[patterns.start[pattern] : patterns.start[pattern + 1]]
        for at in range(holders.start[index], holders.start[index + 1]):
            look_ahead(arena, holders.row, at)
            amounts[at] = earned(arena, holders.row[at], items, least)


def earnings(store: Store, patterns: Patterns, holders: Holders, least: int) -> Int64Array:
    """What each pattern has `earned` in each of its rows."""
    amounts = np.empty(len(holders.row), np.int64)
    _earn(store.arena, patterns, holders, least, amounts)
    return amounts


@kernel
def _list_rows(arena: Arena, rows: Int64Array, lists: _RowLists) -> None:
    """Lists of places in `rows`. Each grows downwards from its end."""
    for row in rows:
        for item in arena.item[arena.start[row] : arena.start[row + 1]]:
            lists.size[item] += 1
    end = 0
    for place, row in enumerate(rows):
        for item in arena.item[arena.start[row] : arena.start[row + 1]]:
            if not lists.head[item]:
                lists.head[item] = end = end + lists.size[item] + 1
            lists.head[item] -= 1
            lists.pool[lists.head[item]] = place


def _row_lists(store: Store, rows: Int64Array | None) -> _RowLists:
    arena, items = store.arena, len(store.names)
    if rows is None:
        return _RowLists(arena.head, store.totals["size"].copy(), arena.pool, arena.live)
    pool = np.empty(2 * int((arena.start[rows + 1] - arena.start[rows]).sum()), np.int32)
    lists = _RowLists(
        np.zeros(items, np.int64), np.zeros(items, np.int32), pool, np.ones(len(rows), np.bool_)
    )
    _list_rows(arena, rows, lists)
    return lists


@kernel
def _find_rarest(lists: _RowLists, patterns: Patterns, first: int, rarest: Int32Array) -> None:
    for index in range(len(rarest)):
        items = patterns.item[patterns.start[first + index] : patterns.start[first + index + 1]]
        best = items[0]
        for item in items:
            best = item if lists.size[item] < lists.size[best] else best
        rarest[index] = best


@inner
def _bitmap(lists: _RowLists, bitmaps: _Bitmaps, item: int) -> int:
    """The place of the item's bitmap, which is made if need be."""
    if bitmaps.item[bitmaps.place[item]] != item:
        bitmaps.place[item] = place = bitmaps.made[0] % len(bitmaps.item)
        bitmaps.item[place], bitmaps.made[0] = item, bitmaps.made[0] + 1
        words = bitmaps.words[place]
        words[:] = 0
        for row in lists.pool[lists.head[item] : lists.head[item] + lists.size[item]]:
            words[np.uint32(row >> 6)] |= 1 << (row & 63)
    return int(bitmaps.place[item])


@kernel
def _intersect(
    lists: _RowLists, bitmaps: _Bitmaps, patterns: Patterns, rarest: Int32Array, holders: Holders
) -> None:
    """Start from the live rows of each pattern's rarest item, and keep those that hold the others."""
    for index, anchor in enumerate(rarest):
        pattern, rows, count = holders.first + index, holders.row[holders.start[index] :], 0
        for row in lists.pool[lists.head[anchor] : lists.head[anchor] + lists.size[anchor]]:
            rows[np.uint64(count)] = row
            count += lists.live[np.uint32(row)]
        for item in patterns.item[patterns.start[pattern] : patterns.start[pattern + 1]]:
            if count and item != anchor:
                words, candidates, count = bitmaps.words[_bitmap(lists, bitmaps, item)], rows[:count], 0
                for row in candidates:
                    rows[np.uint64(count)] = row
                    count += words[np.uint32(row >> 6)] >> (row & 63) & 1
        holders.start[index + 1] = holders.start[index] + count


def find_holders(
    store: Store, patterns: Patterns, chosen: range, among: Int64Array | None = None
) -> Iterator[Holders]:
    """Some of the chosen patterns at a time: their live rows or, removed or not, those `among` some."""
    lists, rarest = _row_lists(store, among), np.empty(len(chosen), np.int32)
    _find_rarest(lists, patterns, chosen.start, rarest)
    width = (store.row_count if among is None else len(among)) // 64 + 1
    count = min(_BITMAP_WORDS // width + 1, _MOST_BITMAPS)
    bitmaps = _Bitmaps(
        np.empty((count, width), np.int64),
        np.full(count, -1, np.int32),
        np.zeros(len(store.names), np.int32),
        np.zeros(1, np.int64),
    )
    room, first = starts(lists.size[rarest]), 0
    while first < len(rarest):
        last = min(int(room.searchsorted(room[first] + ROWS_AT_ONCE)), len(rarest))
        start, row = np.zeros(last - first + 1, np.int64), np.empty(room[last] - room[first], np.int32)
        _intersect(lists, bitmaps, patterns, rarest[first:last], Holders(chosen.start + first, start, row))
        row = row[: start[-1]]
        yield Holders(chosen.start + first, start, row if among is None else among[row].astype(np.int32))
        first = last
