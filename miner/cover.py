"""Finds the transactions that hold a pattern, by intersecting its items' lists."""

import numpy as np

from miner.kernel import inner, kernel
from miner.patterns import Itemsets
from miner.rows import Int32Array, Int64Array
from miner.store import Arena, Store


@inner
def _seek(rows: Int32Array, at: int, row: int) -> int:
    """The first place from `at` on that holds `row` or a later one, by galloping."""
    step = 1
    while at + step <= len(rows) and rows[at + step - 1] < row:
        at += step
        step *= 2
    while step > 1:
        step //= 2
        if at + step <= len(rows) and rows[at + step - 1] < row:
            at += step
    return at


@inner
def next_row(arena: Arena, items: Int32Array, places: Int64Array, row: int) -> int:
    """The first live row from `row` on that holds all the items, or -1. `places` keep the progress."""
    agreed = index = 0
    while agreed < len(items):
        rows = arena.pool[arena.head[items[index]] :][: arena.totals[items[index]].size]
        places[index] = at = _seek(rows, places[index], row)
        if at == len(rows):
            return -1
        agreed = agreed + 1 if rows[at] == row else 1
        row = rows[at]
        if agreed == len(items) and not arena.live[row]:
            row, agreed = row + 1, 0
        index = index + 1 if index + 1 < len(items) else 0
    return row


@kernel
def _add_parts(
    arena: Arena, itemsets: Itemsets, slot: Int64Array, places: Int64Array, parts: Int64Array
) -> None:
    for pattern in range(len(itemsets.utility)):
        begin, end = itemsets.start[pattern], itemsets.start[pattern + 1]
        for entry in range(begin, end):
            slot[itemsets.item[entry]] = entry
            places[entry - begin] = 0
        row = next_row(arena, itemsets.item[begin:end], places, 0)
        while row >= 0:
            for entry in range(arena.start[row], arena.start[row + 1]):
                if slot[arena.item[entry]] >= begin:
                    parts[slot[arena.item[entry]]] += arena.utility[entry]
            row = next_row(arena, itemsets.item[begin:end], places, row + 1)


def parts(store: Store, itemsets: Itemsets) -> Int64Array:
    """For each item of each pattern, what it earns in the transactions that hold the whole pattern."""
    earned = np.zeros(len(itemsets.item), np.int64)
    slot = np.full(len(store.names), -1, np.int64)
    _add_parts(store.arena, itemsets, slot, np.empty_like(slot), earned)
    return earned
