"""Counts given patterns in a store's transactions."""

import numpy as np

from miner.itemsets import Patterns
from miner.ledger.store import Arena, Store
from miner.native.arrays import Int32Array, Int64Array, Records, record
from miner.native.jit import inner, kernel
from miner.native.simd import count_bits
from miner.search.contract import Deadline
from miner.search.explain import group_end, lots
from miner.search.row_blocks import BLOCK, Block, clear, earned_by, enter, holding, row_at, sum_of

SUMS = record("utility support entries")  # `entries`: the sizes of the transactions that hold the pattern

_STEPS_AT_ONCE = 2**24  # rows of lists, between looks at the clock


@inner
def _add(block: Block, sizes: Int64Array, items: Int32Array, sign: int, sums: Records) -> None:
    bits = holding(block, items)
    if bits:
        sums.support += sign * count_bits(bits)
        sums.entries += sign * sum_of(sizes, 0, bits)
        for item in items:
            sums.utility += sign * earned_by(block, item, bits)


@kernel
def count_jobs(
    arena: Arena, patterns: Patterns, jobs: Records, sign: int, block: Block, sizes: Int64Array, sums: Records
) -> None:
    """Count each job's rows into its pattern. With a sign other than 0, removed rows count too."""
    first = 0
    while first < len(jobs):
        last, head, size = group_end(jobs, first), jobs[first].head, jobs[first].size
        for place in range(0, size, BLOCK):
            columns = 0
            for bit in range(min(BLOCK, size - place)):
                row = row_at(arena, head, size, place + bit)
                if sign or arena.live[row]:
                    columns = enter(block, columns, arena, row, bit)
                    sizes[bit] = arena.start[row + 1] - arena.start[row]
            for job in jobs[first:last]:
                items = patterns.item[patterns.start[job.pattern] : patterns.start[job.pattern + 1]]
                _add(block, sizes, items, sign or 1, sums[job.pattern])
            clear(block, columns)
        first = last


def count_in_blocks(
    store: Store, patterns: Patterns, chosen: Int64Array, block: Block, sums: Records, deadline: Deadline
) -> bool:
    """Fill in the chosen patterns' sums. False if time ran out first."""
    sizes, done = np.zeros(BLOCK, np.int64), 0
    for jobs in lots(store, patterns, chosen, deadline):
        count_jobs(store.arena, patterns, jobs, 0, block, sizes, sums)
        done += len(jobs)
    return done == len(chosen)


@kernel
def _intersect(
    arena: Arena,
    marked: Int32Array,
    scanned: Int32Array,
    chosen: Int64Array,
    marks: Int32Array,
    sums: Records,
) -> None:
    """Pairs with the same marked item are neighbours. A row's mark is its size; `marks` is left all zero."""
    for index in range(len(chosen)):
        item, other = marked[index], scanned[index]
        rows = arena.pool[arena.head[item] : arena.head[item] + arena.totals[item].size]
        if not index or marked[index - 1] != item:
            for row in rows:
                marks[row] = (arena.start[row + 1] - arena.start[row]) * arena.live[row]
        support = entries = 0
        for row in arena.pool[arena.head[other] : arena.head[other] + arena.totals[other].size]:
            support += marks[np.uint32(row)] > 0
            entries += marks[np.uint32(row)]
        sums[chosen[index]].support, sums[chosen[index]].entries = support, entries
        if index + 1 == len(chosen) or marked[index + 1] != item:
            for row in rows:
                marks[row] = 0


def count_by_lists(
    store: Store, patterns: Patterns, chosen: Int64Array, marks: Int32Array, sums: Records, deadline: Deadline
) -> Int64Array:
    """Fill in support and entries of single items and pairs from their lists, without reading any row.

    Returns the patterns that are left: longer ones, or all if so many share items that blocks are quicker.
    """
    begin, end, lengths = patterns.start[chosen], patterns.start[chosen + 1], store.arena.totals["size"]
    is_short = end - begin <= 2
    one, other = patterns.item[begin[is_short]], patterns.item[end[is_short] - 1]
    marked = np.where(lengths[one] > lengths[other], one, other)
    scanned, order = one + other - marked, marked.argsort()
    steps = lengths[scanned[order]].cumsum()
    parts = int(steps[-1]) // _STEPS_AT_ONCE + 1 if len(steps) else 0
    if parts > 1 and steps[-1] > 4 * store.entries**2 // store.transactions:
        return chosen
    for part in np.array_split(order, parts) if parts else ():
        if parts > 1 and not deadline.left:
            return chosen
        _intersect(store.arena, marked[part], scanned[part], chosen[is_short][part], marks, sums)
    left: Int64Array = chosen[~is_short]
    return left
