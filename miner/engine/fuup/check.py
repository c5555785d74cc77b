"""The second phase: exact utility and support of the candidates, from the stored transactions.

The trie of candidates under one item is walked once for each block of 64 of that item's transactions.
A bit mask says which of them hold a candidate, and a candidate's utilities are its parent's plus its item's.
"""

import numpy as np

from miner.common.itemsets import Itemsets
from miner.engine.contract import Deadline
from miner.engine.row_blocks import BLOCK, NO_BLOCK, Block, Prefixes, clear, extend, fitted, read_block
from miner.ledger.store import Arena, Store
from miner.native.arrays import BoolArray, Int32Array, Records, starts
from miner.native.jit import inner, kernel
from miner.native.simd import count_bits


@kernel
def _find_ends(candidates: Records) -> None:
    """Note where each candidate's extensions end."""
    for index in range(len(candidates) - 1, -1, -1):
        end = index + 1
        while end < len(candidates) and candidates[end].size > candidates[index].size:
            end = candidates[end].end
        candidates[index].end = end


@inner
def _walk(candidates: Records, root: int, block: Block, prefixes: Prefixes) -> int:
    index, steps = root, 0
    while index < candidates[root].end:
        candidate = candidates[np.uint64(index)]
        item, size = np.uint32(candidate.item), candidate.size
        prefixes.bits[np.uint64(size)] = bits = prefixes.bits[np.uint64(size - 1)] & block.bits[item]
        index = index + 1 if bits else candidate.end
        steps += 1
        if bits:
            candidate.support += count_bits(bits)
            candidate.utility += extend(prefixes.utility, size, block.utility, block.cell[item], bits)
    return steps


@kernel
def _count(
    arena: Arena, candidates: Records, block: Block, prefixes: Prefixes, root: int, done: int, quota: int
) -> tuple[int, int]:
    """Go on from the candidate `root`, `done` of whose rows are counted. Returns where to go on next."""
    while root < len(candidates) and quota > 0:
        first, totals = candidates[root], arena.totals[candidates[root].item]
        rows = totals.size if first.end > root + 1 else 0
        for candidate in candidates[root : first.end]:
            block.bits[candidate.item] = 0
        while done < rows and quota > 0:
            columns = read_block(block, arena, arena.head[first.item], rows, done)
            quota -= BLOCK + columns + _walk(candidates, root, block, prefixes)
            clear(block, columns)
            done += BLOCK
        for candidate in candidates[root : first.end]:
            block.bits[candidate.item], block.cell[candidate.item] = -1, len(block.utility) - BLOCK
        if done >= rows:
            first.utility, first.support = totals.sum_util, totals.support
            root, done = first.end, 0
    return root, done


@kernel
def _spell(candidates: Records, chosen: BoolArray, pattern: Int32Array, item: Int32Array) -> None:
    entries = 0
    for index, candidate in enumerate(candidates):
        pattern[candidate.size - 1] = candidate.item
        for member in pattern[: candidate.size if chosen[index] else 0]:
            item[entries] = member
            entries += 1


class Checker:
    def __init__(self, store: Store) -> None:
        self._arena = store.arena
        # Items in no candidate seem to have a column already, and all share a spare one, which stays cached.
        block = fitted(NO_BLOCK, store)
        block.bits[:], block.cell[:] = -1, len(block.utility)
        self._block = block._replace(utility=np.zeros(len(block.utility) + BLOCK, np.int64))

    def count(self, candidates: Records, deadline: Deadline, quota: int) -> bool:
        """Fill in utility and support. False if time ran out first."""
        sizes = int(candidates["size"].max()) + 1
        prefixes = Prefixes(np.full(sizes, -1), np.zeros(sizes * BLOCK, np.int64))  # every row holds no items
        _find_ends(candidates)
        root = done = 0
        while root < len(candidates) and deadline.left:
            root, done = _count(self._arena, candidates, self._block, prefixes, root, done, quota)
        return root == len(candidates)


def spell(candidates: Records, chosen: BoolArray) -> Itemsets:
    """The chosen candidates, each with all its items."""
    start = starts(candidates["size"][chosen])
    item = np.empty(start[-1], np.int32)
    _spell(candidates, chosen, np.empty(len(candidates), np.int32), item)
    return Itemsets(start, item, candidates["utility"][chosen], candidates["support"][chosen])
