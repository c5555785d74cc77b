"""Questions about the transactions that hold a pattern, answered by intersecting its items' lists."""

import numpy as np

from miner.engine import Deadline
from miner.kernel import inner, kernel
from miner.patterns import Itemsets
from miner.rows import BoolArray, Int32Array, Int64Array
from miner.store import Arena, Store

_PATTERNS_AT_ONCE = 256  # between looks at the clock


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
def _next_row(arena: Arena, items: Int32Array, places: Int64Array, row: int) -> int:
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
def _judge_closed(
    arena: Arena,
    itemsets: Itemsets,
    chosen: Int64Array,
    seen: Int64Array,
    places: Int64Array,
    closed: BoolArray,
) -> None:
    """Count, in `seen`, for how many of a pattern's rows running each other item has been there too."""
    for index, pattern in enumerate(chosen):
        items = itemsets.item[itemsets.start[pattern] : itemsets.start[pattern + 1]]
        places[: len(items)] = 0
        first = row = _next_row(arena, items, places, 0)
        rows, common = 0, len(items) + 1
        while row >= 0 and common > len(items):
            common = 0
            for item in arena.item[arena.start[row] : arena.start[row + 1]]:
                still = seen[np.uint32(item)] == rows
                seen[np.uint32(item)] += still
                common += still
            rows += 1
            row = _next_row(arena, items, places, row + 1) if rows < itemsets.support[pattern] else -1
        closed[index] = common == len(items)
        for item in arena.item[arena.start[first] : arena.start[first + 1]]:
            seen[item] = min(seen[item], 0)


def closed(
    store: Store, itemsets: Itemsets, chosen: Int64Array, exclude: tuple[int, ...], deadline: Deadline
) -> BoolArray | None:
    """For each chosen pattern, whether no other item is in all its transactions. None if time ran out."""
    seen, places = np.zeros(len(store.names), np.int64), np.empty(len(store.names), np.int64)
    seen[list(exclude)] = -1
    verdicts = np.empty(len(chosen), np.bool_)
    for at in range(0, len(chosen), _PATTERNS_AT_ONCE):
        if at and not deadline.left:
            return None
        _judge_closed(store.arena, itemsets, chosen[at : at + _PATTERNS_AT_ONCE], seen, places, verdicts[at:])
    return verdicts


@kernel
def _add_parts(
    arena: Arena, itemsets: Itemsets, slot: Int64Array, places: Int64Array, parts: Int64Array
) -> None:
    for pattern in range(len(itemsets.utility)):
        begin, end = itemsets.start[pattern], itemsets.start[pattern + 1]
        for entry in range(begin, end):
            slot[itemsets.item[entry]] = entry
            places[entry - begin] = 0
        row = _next_row(arena, itemsets.item[begin:end], places, 0)
        while row >= 0:
            for entry in range(arena.start[row], arena.start[row + 1]):
                if slot[arena.item[entry]] >= begin:
                    parts[slot[arena.item[entry]]] += arena.utility[entry]
            row = _next_row(arena, itemsets.item[begin:end], places, row + 1)


def parts(store: Store, itemsets: Itemsets) -> Int64Array:
    """For each item of each pattern, what it earns in the transactions that hold the whole pattern."""
    earned = np.zeros(len(itemsets.item), np.int64)
    slot = np.full(len(store.names), -1, np.int64)
    _add_parts(store.arena, itemsets, slot, np.empty_like(slot), earned)
    return earned
