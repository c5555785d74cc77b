"""The second phase: exact utility and support of the candidates, from the stored transactions.

The trie of candidates under one item is walked once for each block of 64 of that item's transactions.
A bit mask says which of them hold a candidate, and a candidate's utilities are its parent's plus its item's.
"""

from typing import NamedTuple

import numpy as np

from miner.blocks import BLOCK, extend
from miner.engine import Deadline
from miner.kernel import inner, kernel
from miner.machine import count_bits, prefetch
from miner.patterns import Itemsets
from miner.rows import BoolArray, Int32Array, Int64Array, Records, grown, starts
from miner.store import Arena, Store

_AHEAD = 6  # rows between asking for memory and reading it


class _Block(NamedTuple):
    column: Int32Array  # by item; column 0 takes the items that are in no candidate
    holds: Int64Array  # by column: a bit for each row
    earns: Int64Array  # by column and row
    mask: Int64Array  # like `holds` and `earns`, for the latest candidate of each size
    sums: Int64Array


@kernel
def _find_ends(candidates: Records) -> None:
    """Note where each candidate's extensions end."""
    for index in range(len(candidates) - 1, -1, -1):
        end = index + 1
        while end < len(candidates) and candidates[end].size > candidates[index].size:
            end = candidates[end].end
        candidates[index].end = end


@inner
def _read_block(arena: Arena, rows: Int32Array, first: int, block: _Block) -> int:
    entries = 0
    for bit in range(min(BLOCK, len(rows) - first)):
        prefetch(arena.start, rows[min(first + bit + 2 * _AHEAD, len(rows) - 1)])
        soon = arena.start[rows[min(first + bit + _AHEAD, len(rows) - 1)]]
        prefetch(arena.item, soon)
        prefetch(arena.utility, soon)
        row = rows[first + bit]
        for entry in range(arena.start[row], arena.start[row + 1] if arena.live[row] else 0):
            column = np.int64(block.column[np.uint32(arena.item[np.uint64(entry)])])
            block.holds[np.uint64(column)] |= 1 << bit
            block.earns[np.uint64(column * BLOCK + bit)] = arena.utility[np.uint64(entry)]
            entries += 1
    return entries


@inner
def _walk(candidates: Records, root: int, block: _Block) -> int:
    index, steps = root, 0
    while index < candidates[root].end:
        candidate = candidates[np.uint64(index)]
        column, size = block.column[np.uint32(candidate.item)], candidate.size
        block.mask[np.uint64(size)] = mask = block.mask[np.uint64(size - 1)] & block.holds[np.uint64(column)]
        index = index + 1 if mask else candidate.end
        steps += 1
        if mask:
            candidate.support += count_bits(mask)
            candidate.utility += extend(block.sums, size, block.earns, column * BLOCK, mask)
    return steps


@kernel
def _count(
    arena: Arena, candidates: Records, block: _Block, root: int, done: int, quota: int
) -> tuple[int, int]:
    """Go on from the candidate `root`, `done` of whose rows are counted. Returns where to go on next."""
    while root < len(candidates) and quota > 0:
        first, totals = candidates[root], arena.totals[candidates[root].item]
        family, columns = candidates[root : first.end], 1
        rows = arena.pool[arena.head[first.item] :][: totals.size if len(family) > 1 else 0]
        for candidate in family:
            if not block.column[candidate.item]:
                block.column[candidate.item] = columns
                columns += 1
        while done < len(rows) and quota > 0:
            block.holds[:columns] = 0
            quota -= _read_block(arena, rows, done, block) + _walk(candidates, root, block)
            done += BLOCK
        for candidate in family:
            block.column[candidate.item] = 0
        if done >= len(rows):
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
        self._block = _Block(np.zeros(len(store.names), np.int32), *np.zeros((4, 0), np.int64))

    def count(self, candidates: Records, deadline: Deadline, quota: int) -> bool:
        """Fill in utility and support. False if time ran out first."""
        column, holds, earns, mask, sums = self._block
        columns, sizes = min(len(candidates), len(column)) + 1, int(candidates["size"].max()) + 1
        self._block = _Block(
            column,
            grown(holds, columns),
            grown(earns, columns * BLOCK),
            grown(mask, sizes),
            grown(sums, sizes * BLOCK),
        )
        self._block.mask[0] = -1  # every row holds the empty pattern
        _find_ends(candidates)
        root = done = 0
        while root < len(candidates) and deadline.left:
            root, done = _count(self._arena, candidates, self._block, root, done, quota)
        return root == len(candidates)


def spell(candidates: Records, chosen: BoolArray) -> Itemsets:
    """The chosen candidates, each with all its items."""
    start = starts(candidates["size"][chosen])
    item = np.empty(start[-1], np.int32)
    _spell(candidates, chosen, np.empty(len(candidates), np.int32), item)
    return Itemsets(start, item, candidates["utility"][chosen], candidates["support"][chosen])
