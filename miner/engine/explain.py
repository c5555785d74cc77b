"""Reads the transactions that hold some patterns, a block at a time, and adds up each item's part.

Patterns with the same rarest item, their anchor, share one reading of its list.
"""

from collections.abc import Iterator

import numpy as np

from miner.common.itemsets import Itemsets, Patterns
from miner.engine.contract import Deadline
from miner.engine.row_blocks import (
    BLOCK,
    NO_BLOCK,
    Block,
    clear,
    earned_by,
    fitted,
    holding,
    read_block,
)
from miner.ledger.store import Arena, Store
from miner.native.arrays import Int64Array, Records, record
from miner.native.jit import inner, kernel

# A pattern's number, and where in the pool its rows are looked for. With `head` at -1, it is in every row.
JOB = record("pattern head size")

_COMMON = 4  # an item in one row of so many narrows too little, so such anchors share one reading
STEPS_AT_ONCE = 2**22  # patterns times blocks, between looks at the clock
_FEWEST_AT_ONCE = 256
_TRY_STEPS, _SCATTERED = 2, 3  # in entries read in turn: trying a pattern, and an entry of a list's row


@kernel
def _anchor(arena: Arena, patterns: Patterns, chosen: Int64Array, rows: int, jobs: Records) -> None:
    for index, pattern in enumerate(chosen):
        job = jobs[index]
        job.pattern, job.head, job.size = pattern, -1, rows
        for item in patterns.item[patterns.start[pattern] : patterns.start[pattern + 1]]:
            if arena.totals[item].size < min(job.size, rows // _COMMON):
                job.head, job.size = arena.head[item], arena.totals[item].size


def _row_steps(store: Store) -> float:
    return store.entries / max(store.transactions, 1) + 1


def _one_pass_steps(store: Store, rows: int, patterns: int) -> float:
    """What it takes to read so many rows in turn, and to try each pattern on each block of them."""
    return rows * (_row_steps(store) + _TRY_STEPS * patterns / BLOCK)


def lots(
    store: Store, patterns: Patterns | Itemsets, chosen: Int64Array, deadline: Deadline
) -> Iterator[Records]:
    """Jobs for the chosen patterns, by anchor within each lot. After the first lot, only in time."""
    jobs = np.empty(len(chosen), JOB)
    _anchor(store.arena, Patterns(*patterns[:2]), chosen, store.row_count, jobs)
    anchored = int(jobs["size"][np.unique(jobs["head"], return_index=True)[1]].sum())
    if _one_pass_steps(store, store.row_count, len(jobs)) < anchored * _row_steps(store) * _SCATTERED:
        jobs["head"], jobs["size"] = -1, store.row_count
    steps, first = np.cumsum(jobs["size"] // BLOCK + BLOCK), 0
    while first < len(jobs) and (not first or deadline.left):
        last = max(first + _FEWEST_AT_ONCE, int(steps.searchsorted(steps[first] + STEPS_AT_ONCE)))
        yield jobs[first:last].take(np.argsort(jobs["head"][first:last]))
        first = last


@inner
def group_end(jobs: Records, first: int) -> int:
    """Where the jobs with the anchor of jobs[first] end."""
    last = first + 1
    while last < len(jobs) and jobs[last].head == jobs[first].head:
        last += 1
    return last


@kernel
def _add_parts(arena: Arena, itemsets: Itemsets, jobs: Records, block: Block, parts: Int64Array) -> None:
    first = 0
    while first < len(jobs):
        last = group_end(jobs, first)
        for place in range(0, jobs[first].size, BLOCK):
            columns = read_block(block, arena, jobs[first].head, jobs[first].size, place)
            for job in jobs[first:last]:
                begin = itemsets.start[job.pattern]
                items = itemsets.item[begin : itemsets.start[job.pattern + 1]]
                bits = holding(block, items)
                for index in range(len(items) if bits else 0):
                    parts[begin + index] += earned_by(block, items[index], bits)
            clear(block, columns)
        first = last


def item_parts(store: Store, itemsets: Itemsets, deadline: Deadline) -> tuple[Int64Array, int]:
    """For each item of each pattern, what it earns in the transactions that hold the whole pattern.

    Also returns how many patterns, from the first on, were done in time.
    """
    earned, block, done = np.zeros(len(itemsets.item), np.int64), fitted(NO_BLOCK, store), 0
    held = np.flatnonzero(itemsets.support)  # the others may have items that the store lacks
    for jobs in lots(store, itemsets, held, deadline):
        _add_parts(store.arena, itemsets, jobs, block, earned)
        done += len(jobs)
    return earned, int(held[done]) if done < len(held) else len(itemsets.support)
