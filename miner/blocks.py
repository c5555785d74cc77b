"""Counts patterns in 64 transactions at once, with a bit and a utility for each."""

from itertools import starmap
from typing import NamedTuple

import numpy as np

from miner.kernel import inner
from miner.machine import LANES, add, load, lowest_bit, only, repeat, store, total
from miner.rows import Int32Array, Int64Array, grown
from miner.store import Arena, Store

BLOCK = 64


class Block(NamedTuple):
    """Up to 64 rows by column: an item's rows as bits, and its utilities from `cell` on."""

    bits: Int64Array
    cell: Int64Array
    items: Int32Array
    utility: Int64Array


NO_BLOCK = Block._make(np.zeros(0, kind) for kind in (np.int64, np.int64, np.int32, np.int64))


def fitted(block: Block, store: Store) -> Block:
    """`block`, or a larger one that can hold any of the store's rows."""
    items = len(store.names)
    sizes = items, items, items, min(items, BLOCK * store.longest_row) * BLOCK
    return Block._make(starmap(grown, zip(block, sizes, strict=True)))


@inner
def enter(block: Block, columns: int, arena: Arena, row: int, bit: int) -> int:
    """Put a row into a block that has so many columns. Returns how many it has then."""
    for entry in range(arena.start[row], arena.start[row + 1]):
        item = np.uint32(arena.item[np.uint64(entry)])
        if not block.bits[item]:
            block.items[columns], block.cell[item] = item, columns * BLOCK
            columns += 1
        block.bits[item] |= 1 << bit
        block.utility[np.uint64(block.cell[item] + bit)] = arena.utility[np.uint64(entry)]
    return columns


@inner
def clear(block: Block, columns: int) -> None:
    for item in block.items[:columns]:
        block.bits[np.uint32(item)] = 0


@inner
def holding(block: Block, items: Int32Array) -> int:
    """The rows that hold all the items."""
    bits = -1
    for item in items:
        bits &= block.bits[np.uint32(item)]
    return bits


@inner
def earned_by(block: Block, item: int, bits: int) -> int:
    """What an item earns in the rows `bits`."""
    earned, at = repeat(0), block.cell[np.uint32(item)]
    for lane in range(0, BLOCK, LANES):
        earned = add(earned, only(load(block.utility, at + lane), bits >> lane))
    return int(total(earned))


@inner
def extend(sums: Int64Array, size: int, utilities: Int64Array, at: int, bits: int) -> int:
    """Add an item, whose utilities start `at`, to a pattern. Returns what that earns in the rows `bits`.

    `sums` has a block for each size: the one for `size` is made from the one before.
    """
    earned = repeat(0)
    while bits:
        lane = lowest_bit(bits) & -LANES
        lanes = add(load(sums, (size - 1) * BLOCK + lane), load(utilities, at + lane))
        store(sums, size * BLOCK + lane, lanes)
        earned = add(earned, only(lanes, bits >> lane))
        bits &= -(1 << LANES) << lane
    return int(total(earned))
