"""Bounds for a search of pairs, from one pass over the rows.

A search reads a row once for each of its items, at scattered places in memory. A table of the pairs among the
items of highest TWU is several times quicker to fill, and shows that few of their lists need a search.
"""

from functools import cache
from math import isqrt

import numpy as np

from miner.engine.contract import Deadline, Goal
from miner.engine.iihum.lists import Lists
from miner.ledger.store import Arena, Store
from miner.native.arrays import UNBOUNDED, BoolArray, Int32Array, Int64Array
from miner.native.jit import kernel
from miner.native.threads import cuts, in_parts

_MOST_CELLS = 2**23  # in the tables of all threads together
_LISTS_PER_ROW = 2
_STEPS_AT_ONCE = 4_000_000  # between looks at the clock


@kernel
def _add_pairs(
    arena: Arena, rows: tuple[int, int], place: Int32Array, is_wanted: BoolArray, table: Int64Array
) -> int:
    """Add what each pair earns in some rows, by its items' places. Returns the first row that is left."""
    (row, last), steps = rows, 0
    while row < last and steps < _STEPS_AT_ONCE:
        end = arena.start[row + 1]
        for entry in range(arena.start[row] if arena.live[row] else end, end - 1):
            first = place[np.uint32(arena.item[np.uint64(entry)])]
            if first < len(table) and is_wanted[first]:  # the later items of the row have lower places
                sums, own = table[np.uint32(first)], arena.utility[np.uint64(entry)]
                for later in range(np.uint64(entry + 1), np.uint64(end)):
                    sums[np.uint32(place[np.uint32(arena.item[later])])] += own + arena.utility[later]
                steps += end - entry
        row, steps = row + 1, steps + 1
    return row


@cache
def load_pair_bounds() -> None:
    _add_pairs(
        Store().arena, (0, 0), np.zeros(0, np.int32), np.zeros(0, np.bool_), np.zeros((0, 0), np.int64)
    )


def pair_bounds(lists: Lists, goal: Goal, items: Int64Array, deadline: Deadline) -> Int64Array:
    """For each item, the most that a pattern of at most two earns which starts with it, or `UNBOUNDED`."""
    store, places = lists.store, lists.places[items]
    bounds, parts = np.full(len(items), UNBOUNDED), cuts(store.row_count, goal.threads)
    if store.totals["support"][items].sum() < _LISTS_PER_ROW * store.transactions:
        return bounds  # searching so few lists is quicker than the pass
    cells = min(_MOST_CELLS, store.entries, goal.max_stack_bytes // 8) // (len(parts) - 1)
    width = min(isqrt(cells), int(places.max(initial=0)) + 1)
    is_wanted, tables = np.isin(np.arange(width), places), np.zeros((len(parts) - 1, width, width), np.int64)
    rows, ends = parts[:-1], parts[1:]

    def go_on(part: int, _: int) -> None:
        rows[part] = _add_pairs(store.arena, (rows[part], ends[part]), lists.places, is_wanted, tables[part])

    while rows != ends and deadline.left:
        in_parts(go_on, list(range(len(parts))))
    if rows == ends:
        for table in tables[1:]:
            tables[0] += table
        bounds[places < width] = tables[0].max(axis=1, initial=0)[places[places < width]]
    return np.maximum(bounds, store.totals["sum_util"][items]) if goal.min_size == 1 else bounds
