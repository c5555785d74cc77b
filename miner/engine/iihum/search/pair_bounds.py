"""Bounds for a search of pairs, from one pass over the rows.

A search reads a row once for each of its items, at scattered places in memory. A table of the pairs among the
items of highest TWU is several times quicker to fill, and shows that few of their lists need a search.
"""

from math import isqrt

import numpy as np

from miner.engine.contract import Deadline, Goal
from miner.engine.iihum.lists import Lists
from miner.ledger.store import Arena
from miner.native.arrays import UNBOUNDED, Int32Array, Int64Array
from miner.native.jit import kernel
from miner.native.threads import cuts, in_parts

_MOST_CELLS = 2**22  # a larger table misses the processor's cache
_STEPS_AT_ONCE = 4_000_000  # between looks at the clock


@kernel
def _add_pairs(arena: Arena, rows: tuple[int, int], place: Int32Array, table: Int64Array) -> int:
    """Add what each pair earns in some rows, by its items' places. Returns the first row that is left."""
    (row, last), steps = rows, 0
    while row < last and steps < _STEPS_AT_ONCE:
        end = arena.start[row + 1]
        for entry in range(arena.start[row] if arena.live[row] else end, end - 1):
            first = place[np.uint32(arena.item[np.uint64(entry)])]
            if first < len(table):  # then so are the later items of the row
                sums, own = table[np.uint32(first)], arena.utility[np.uint64(entry)]
                for later in range(np.uint64(entry + 1), np.uint64(end)):
                    sums[np.uint32(place[np.uint32(arena.item[later])])] += own + arena.utility[later]
                steps += end - entry
        row, steps = row + 1, steps + 1
    return row


def pair_bounds(lists: Lists, goal: Goal, items: Int64Array, deadline: Deadline) -> Int64Array:
    """For each item, the most that a pattern of at most two earns which starts with it, or `UNBOUNDED`."""
    store, places = lists.store, lists.places[items]
    bounds, parts = np.full(len(items), UNBOUNDED), cuts(store.row_count, goal.threads)
    cells = min(_MOST_CELLS, store.entries, goal.max_stack_bytes // 8 // goal.threads)
    width = min(isqrt(cells), int(places.max(initial=0)) + 1)
    tables: list[Int64Array] = []

    def fill(row: int, last: int) -> None:
        table = np.zeros((width, width), np.int64)
        while row < last and deadline.left:
            row = _add_pairs(store.arena, (row, last), lists.places, table)
        if row == last:
            tables.append(table)

    in_parts(fill, parts)
    if len(tables) == len(parts) - 1:
        for table in tables[1:]:
            tables[0] += table
        bounds[places < width] = tables[0].max(axis=1, initial=0)[places[places < width]]
    return np.maximum(bounds, store.totals["sum_util"][items]) if goal.min_size == 1 else bounds
