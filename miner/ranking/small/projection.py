"""Copies the frequent items of some rows, so that each row has its rarest item first."""

from typing import NamedTuple

import numpy as np

from miner.common.rows import Rows
from miner.native.arrays import Int32Array, Int64Array, Records, record
from miner.native.jit import inner, kernel
from miner.native.simd import prefetch

_AHEAD = 8  # rows between asking for memory and reading it

# Items ascend by support, and item 0 stands for none. column[begin:end] has an item's entries, and no pattern
# that starts with it earns over `bound`.
ITEM = record("number support repeats begin end bound")
# `best` and `second` are the largest utilities so far, while projecting.
ROW = record("begin end best second first")  # `first`: what the item that is being searched earns
# `rest` is the most that one later entry of its row earns. `next` is the search's to use.
ENTRY = record("utility rest", item=np.int32, row=np.int32, next=np.int32)


class Projection(NamedTuple):
    items: Records
    rows: Records
    entries: Records
    column: Int32Array
    column_row: Int32Array
    column_utility: Int64Array


@inner
def _look_ahead(rows: Rows, chosen: Int64Array, index: int) -> None:
    prefetch(rows.start, chosen[min(index + 2 * _AHEAD, len(chosen) - 1)])
    entry = rows.start[chosen[min(index + _AHEAD, len(chosen) - 1)]]
    prefetch(rows.item, entry)
    prefetch(rows.utility, entry)
    prefetch(rows.utility, entry + 8)


@kernel
def count_items(
    rows: Rows, chosen: Int64Array, min_support: int, supports: Int32Array, frequent: Int32Array
) -> tuple[int, int, int, int]:
    """Add up `supports`. Returns how many items are frequent, and the rows' entries, gains and net."""
    found = entries = gains = net = 0
    for index, row in enumerate(chosen):
        _look_ahead(rows, chosen, index)
        for entry in range(np.uint64(rows.start[row]), np.uint64(rows.start[row + 1])):
            item, utility = np.uint32(rows.item[entry]), rows.utility[entry]
            supports[item] += 1
            frequent[np.uint64(found)] = item
            found += supports[item] == min_support
            entries, gains, net = entries + 1, gains + max(utility, 0), net + utility
    return found, entries, gains, net


@kernel
def project(
    rows: Rows, chosen: Int64Array, least: int, max_size: int, place: Int32Array, target: Projection
) -> None:
    """Keep the items with the `least` support and a repeat left. `place` is all zero, and is left so.

    Entries go to their columns, and from there back to their rows, which sorts them.
    """
    items, at = target.items, 1  # the first slot takes what is left out
    for number in range(1, len(items)):
        item = items[number]
        item.begin = item.end = at
        if item.support >= least and item.repeats > 0:
            place[item.number], at = number, at + item.support
    at = 0
    for index, row in enumerate(chosen):
        for entry in range(np.uint64(rows.start[row]), np.uint64(rows.start[row + 1])):
            number = place[np.uint32(rows.item[entry])]
            item = items[np.uint32(number)]
            free = np.uint64(item.end)
            target.column_row[free], target.column_utility[free] = index, rows.utility[entry]
            item.end, at = item.end + (number > 0), at + (number > 0)
        copy = target.rows[index]
        copy.begin = copy.end = at
        copy.best = copy.second = 0
    for number in range(len(items) - 1, 0, -1):
        item, bound = items[number], 0
        for slot in range(np.uint64(item.begin), np.uint64(item.end)):
            copy, utility = target.rows[np.uint32(target.column_row[slot])], target.column_utility[slot]
            target.column[slot] = copy.begin = copy.begin - 1
            new = target.entries[np.uint64(copy.begin)]
            new.item, new.row, new.utility, new.rest = number, target.column_row[slot], utility, copy.best
            bound += max(utility + copy.best * (max_size > 1) + copy.second * (max_size > 2), 0)
            copy.best, copy.second = max(copy.best, utility), max(copy.second, min(copy.best, utility))
        item.bound, place[item.number] = bound, 0
