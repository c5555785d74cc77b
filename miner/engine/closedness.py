"""Judges whether patterns are closed: whether no other item is in all the transactions that hold them.
An item that the filters would not let join the pattern does not count.

Such an item is in the first of them, so that row's entries are the candidates. Each is kept until a row lacks
it. The rows are read round and round, until a candidate has been in all of them or none is left.
"""

import numpy as np

from miner.common.itemsets import Itemsets
from miner.engine.contract import Deadline, Goal
from miner.engine.explain import group_end, lots
from miner.engine.row_blocks import BLOCK, NO_BLOCK, Block, clear, fitted, holding, read_block, row_at
from miner.engine.selection import clashes
from miner.ledger.store import Arena, Store
from miner.native.arrays import BoolArray, Int32Array, Int64Array, Records, UInt8Array, record
from miner.native.jit import inner, kernel
from miner.native.simd import count_bits, lowest_bit

UNKNOWN, CLOSED, NOT_CLOSED = range(3)

# The candidates are the arena's entries from `candidate` to `end`. The first has been in `rows` rows running.
_CHECK = record("pattern candidate end rows")


@inner
def _next_candidate(
    arena: Arena,
    block: Block,
    check: Records,
    items: Int32Array,
    bits: int,
    is_ignored: BoolArray,
    value: Int32Array,
) -> None:
    """Move on to the first candidate that is in all the rows `bits`."""
    for item in items:
        is_ignored[item] = True
    while check.candidate < check.end:
        item = arena.item[check.candidate]
        if not (bits & ~block.bits[item] or is_ignored[item] or (len(value) and clashes(value, items, item))):
            break
        check.candidate += 1
    for item in items:
        is_ignored[item] = False
    check.rows = 0


@kernel
def _check_all(
    arena: Arena,
    itemsets: Itemsets,
    jobs: Records,
    checks: Records,
    block: Block,
    is_ignored: BoolArray,
    value: Int32Array,
    verdicts: UInt8Array,
) -> None:
    """`is_ignored` flags the excluded items. The open checks of a group are kept at its end."""
    first = 0
    while first < len(jobs):
        job, last, place = jobs[first], group_end(jobs, first), 0
        while first < last:
            columns = read_block(block, arena, job.head, job.size, place)
            for index in range(first, last):
                check = checks[index]
                items = itemsets.item[itemsets.start[check.pattern] : itemsets.start[check.pattern + 1]]
                bits = holding(block, items)
                if not bits:
                    continue
                is_new = not check.end
                if is_new:
                    row = row_at(arena, job.head, job.size, place + lowest_bit(bits))
                    check.candidate, check.end = arena.start[row], arena.start[row + 1]
                if is_new or bits & ~block.bits[arena.item[check.candidate]]:
                    _next_candidate(arena, block, check, items, bits, is_ignored, value)
                check.rows += count_bits(bits)
                if check.candidate == check.end or check.rows >= itemsets.support[check.pattern]:
                    verdicts[check.pattern] = CLOSED if check.candidate == check.end else NOT_CLOSED
                    checks[index] = checks[first]
                    first += 1
            clear(block, columns)
            place = place + BLOCK if place + BLOCK < job.size else 0


def judge(
    store: Store, itemsets: Itemsets, chosen: Int64Array, goal: Goal, deadline: Deadline
) -> UInt8Array | None:
    """A verdict for each chosen pattern, or None if time ran out. Each must be in some transaction."""
    is_ignored, block = np.zeros(len(store.names), np.bool_), fitted(NO_BLOCK, store)
    is_ignored[goal.excluded] = True
    verdicts = np.zeros(len(itemsets.utility), np.uint8)
    for jobs in lots(store, itemsets, chosen, deadline):
        checks = np.zeros(len(jobs), _CHECK)
        checks["pattern"] = jobs["pattern"]
        _check_all(store.arena, itemsets, jobs, checks, block, is_ignored, goal.marks.value, verdicts)
    verdicts = verdicts[chosen]
    return verdicts if verdicts.all() else None
