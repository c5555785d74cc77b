"""Finds the items that all of a pattern's transactions hold. It is closed if shards share no other."""

import numpy as np

from miner.common.itemsets import Patterns
from miner.engine.contract import Deadline
from miner.engine.explain import group_end, lots
from miner.engine.row_blocks import BLOCK, NO_BLOCK, Block, clear, fitted, holding, read_block, row_at
from miner.ledger.store import Arena, Store
from miner.native.arrays import Int32Array, Int64Array, Records
from miner.native.jit import kernel
from miner.native.simd import lowest_bit

_CELLS_AT_ONCE = 2**22


@kernel
def _narrow(
    arena: Arena, patterns: Patterns, jobs: Records, block: Block, common: Int32Array, sizes: Int64Array
) -> None:
    """Start each job's line of `common` with its first row's items, and keep those that every row has."""
    first = 0
    while first < len(jobs):
        last, head, size = group_end(jobs, first), jobs[first].head, jobs[first].size
        for place in range(0, size, BLOCK):
            columns = read_block(block, arena, head, size, place)
            for index in range(first, last):
                pattern, kept = jobs[index].pattern, 0
                bits = holding(block, patterns.item[patterns.start[pattern] : patterns.start[pattern + 1]])
                if bits:
                    row = row_at(arena, head, size, place + lowest_bit(bits))
                    items = arena.item[arena.start[row] : arena.start[row + 1]]
                    for at in range(sizes[index] or len(items)):
                        common[index, kept] = item = common[index, at] if sizes[index] else items[at]
                        kept += not bits & ~block.bits[item]
                    sizes[index] = kept
            clear(block, columns)
        first = last


def common_items(
    store: Store, patterns: Patterns, chosen: Int64Array, deadline: Deadline
) -> Int64Array | None:
    """Two rows: a chosen pattern, and an item that all its transactions hold. None if time ran out."""
    block, width, done = fitted(NO_BLOCK, store), store.longest_row + 1, 0
    pairs = [np.zeros((2, 0), np.int64)]
    for lot in lots(store, patterns, chosen, deadline):
        for jobs in np.array_split(lot, len(lot) * width // _CELLS_AT_ONCE + 1):
            common, sizes = np.empty((len(jobs), width), np.int32), np.zeros(len(jobs), np.int64)
            _narrow(store.arena, patterns, jobs, block, common, sizes)
            pairs.append(np.stack([jobs["pattern"].repeat(sizes), common[np.arange(width) < sizes[:, None]]]))
        done += len(lot)
    return np.concatenate(pairs, axis=1) if done == len(chosen) else None
