"""A trie without pointers, and counting transactions into it."""

from typing import NamedTuple

import numpy as np

from miner.engine.closedness import CLOSED, NOT_CLOSED, UNKNOWN
from miner.engine.row_blocks import BLOCK, Block, Prefixes, clear, enter, extend
from miner.ledger.store import Arena
from miner.native.arrays import BoolArray, Int32Array, Int64Array, UInt8Array
from miner.native.jit import inner, kernel
from miner.native.simd import count_bits


class Trie(NamedTuple):
    """Item i's patterns are first[i]:last[i]. `path` has their items in the order of the search, so each
    has a prefix, `shared` items long, in common with the one before.
    """

    start: Int64Array
    path: Int32Array
    utility: Int64Array
    support: Int64Array
    gain: Int64Array  # from the rows added since the pattern was found
    shared: Int32Array
    closedness: UInt8Array
    listed: BoolArray  # the last result has it, with its present utility and support
    first: Int64Array
    last: Int64Array


@kernel
def link(trie: Trie, roots: Int64Array, first: int) -> int:
    """Index the patterns from `first` on, which come grouped by root. Returns the longest one's size."""
    longest = 0
    for index, root in enumerate(roots):
        pattern, shared = first + index, 0
        begin, size = trie.start[pattern], trie.start[pattern + 1] - trie.start[pattern]
        if index and roots[index - 1] == root:
            previous = trie.start[pattern - 1]
            while shared < min(size - 1, begin - previous):
                if trie.path[begin + shared] != trie.path[previous + shared]:
                    break
                shared += 1
        else:
            trie.first[root] = pattern
        trie.shared[pattern], trie.last[root], longest = shared, pattern + 1, max(longest, size)
    return longest


@kernel
def forget(trie: Trie, roots: Int64Array) -> int:
    count = 0
    for root in roots:
        for pattern in range(trie.first[root], trie.last[root]):
            trie.utility[pattern] = trie.support[pattern] = 0
            count += 1
        trie.first[root] = trie.last[root] = 0
    return count


@kernel
def count_gainers(trie: Trie, roots: Int64Array, cutoffs: Int64Array, counts: Int64Array) -> None:
    for index, root in enumerate(roots):
        for gain in trie.gain[trie.first[root] : trie.last[root]]:
            counts[index] += gain >= cutoffs[index]


@inner
def _walk(trie: Trie, block: Block, prefixes: Prefixes, first: int, last: int, sign: int) -> None:
    held = 0  # how many items of the last pattern some row of the block holds
    for pattern in range(np.uint64(first), np.uint64(last)):
        shared = trie.shared[pattern] if pattern > np.uint64(first) else 0
        if shared > held:
            continue
        held = shared
        bits, utility = prefixes.bits[np.uint64(held)], 0
        for entry in range(trie.start[pattern] + held, trie.start[pattern + np.uint64(1)]):
            item = np.uint32(trie.path[np.uint64(entry)])
            bits &= block.bits[item]
            if not bits:
                break
            held += 1
            prefixes.bits[np.uint64(held)] = bits
            utility = extend(prefixes.utility, held, block.utility, block.cell[item], bits)
        if bits:
            trie.listed[pattern] = False
            trie.utility[pattern] += sign * utility
            trie.support[pattern] += sign * count_bits(bits)
            trie.gain[pattern] += utility if sign > 0 else 0
            # More rows can only make a pattern closed, and fewer rows can only undo that.
            if trie.closedness[pattern] == (NOT_CLOSED if sign > 0 else CLOSED):
                trie.closedness[pattern] = UNKNOWN


@kernel
def count_rows(
    arena: Arena,
    rows: Int64Array,
    sign: int,
    trie: Trie,
    part: tuple[int, int],
    block: Block,
    prefixes: Prefixes,
) -> None:
    """Count the rows into the patterns from part[0] up to part[1]."""
    prefixes.bits[0] = -1
    for first in range(0, len(rows), BLOCK):
        columns = 0
        for bit, row in enumerate(rows[first : first + BLOCK]):
            columns = enter(block, columns, arena, row, bit)
        for item in block.items[:columns]:
            _walk(trie, block, prefixes, max(trie.first[item], part[0]), min(trie.last[item], part[1]), sign)
        clear(block, columns)
