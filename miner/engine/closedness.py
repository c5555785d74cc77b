"""Judges whether patterns are closed: whether no other item is in all the transactions that hold them.

Such an item is in the first of them, so that row's entries are the suspects. Each is kept until a row lacks
it. The rows are read round and round, until a suspect has been in all of them or none is left.
"""

import numpy as np

from miner.common.itemsets import Itemsets
from miner.engine.contract import Deadline
from miner.engine.explain import group_end, lots
from miner.engine.row_blocks import BLOCK, NO_BLOCK, Block, clear, fitted, holding, read_block, row_at
from miner.ledger.store import Arena, Store
from miner.native.arrays import BoolArray, Int32Array, Int64Array, Records, UInt8Array, record
from miner.native.jit import inner, kernel
from miner.native.simd import count_bits, lowest_bit

UNKNOWN, CLOSED, NOT_CLOSED = range(3)

# The suspects are the arena's entries from `suspect` to `end`. The first has been in `rows` rows running.
_TRIAL = record("pattern suspect end rows")


@inner
def _next_suspect(
    arena: Arena, block: Block, trial: Records, items: Int32Array, bits: int, innocent: BoolArray
) -> None:
    """Move on to the first suspect that is in all the rows `bits`."""
    for item in items:
        innocent[item] = True
    while trial.suspect < trial.end:
        item = arena.item[trial.suspect]
        if not (bits & ~block.bits[item] or innocent[item]):
            break
        trial.suspect += 1
    for item in items:
        innocent[item] = False
    trial.rows = 0


@kernel
def _try_all(
    arena: Arena,
    itemsets: Itemsets,
    jobs: Records,
    trials: Records,
    block: Block,
    innocent: BoolArray,
    verdicts: UInt8Array,
) -> None:
    """`innocent` flags the excluded items. The open trials of a group are kept at its end."""
    first = 0
    while first < len(jobs):
        job, last, place = jobs[first], group_end(jobs, first), 0
        while first < last:
            columns = read_block(block, arena, job.head, job.size, place)
            for index in range(first, last):
                trial = trials[index]
                items = itemsets.item[itemsets.start[trial.pattern] : itemsets.start[trial.pattern + 1]]
                bits = holding(block, items)
                if not bits:
                    continue
                is_new = not trial.end
                if is_new:
                    row = row_at(arena, job.head, job.size, place + lowest_bit(bits))
                    trial.suspect, trial.end = arena.start[row], arena.start[row + 1]
                if is_new or bits & ~block.bits[arena.item[trial.suspect]]:
                    _next_suspect(arena, block, trial, items, bits, innocent)
                trial.rows += count_bits(bits)
                if trial.suspect == trial.end or trial.rows >= itemsets.support[trial.pattern]:
                    verdicts[trial.pattern] = CLOSED if trial.suspect == trial.end else NOT_CLOSED
                    trials[index] = trials[first]
                    first += 1
            clear(block, columns)
            place = place + BLOCK if place + BLOCK < job.size else 0


def judge(
    store: Store, itemsets: Itemsets, chosen: Int64Array, exclude: tuple[int, ...], deadline: Deadline
) -> UInt8Array | None:
    """A verdict for each chosen pattern, or None if time ran out. Each must be in some transaction."""
    innocent, block = np.zeros(len(store.names), np.bool_), fitted(NO_BLOCK, store)
    innocent[list(exclude)] = True
    verdicts = np.zeros(len(itemsets.utility), np.uint8)
    for jobs in lots(store, itemsets, chosen, deadline):
        trials = np.zeros(len(jobs), _TRIAL)
        trials["pattern"] = jobs["pattern"]
        _try_all(store.arena, itemsets, jobs, trials, block, innocent, verdicts)
    verdicts = verdicts[chosen]
    return verdicts if verdicts.all() else None
