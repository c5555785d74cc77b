"""Counts patterns in 64 transactions at once, with a bit and a utility for each."""

from itertools import starmap
from typing import NamedTuple

import numpy as np

from miner.ledger.store import Arena, Store
from miner.native.arrays import Int32Array, Int64Array, grown
from miner.native.jit import inner
from miner.native.simd import LANES, add, load, lowest_bit, only, prefetch, repeat, store, total

BLOCK = 64
_AHEAD = 8  # rows between asking for memory and reading it


class Block(NamedTuple):
    """Up to 64 rows by column: an item's rows as bits, and its utilities from `cell` on."""

    bits: Int64Array
    cell: Int64Array
    items: Int32Array
    utility: Int64Array


class Prefixes(NamedTuple):
    """For each size, the rows of a block that hold the latest pattern's prefix, and what it earns in each."""

    bits: Int64Array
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
def row_at(arena: Arena, head: int, size: int, place: int) -> int:
    """A row of the list that starts at `head` in the pool. A `head` of -1 stands for all the rows."""
    place = min(place, size - 1)
    return place if head < 0 else int(arena.pool[head + place])


@inner
def read_block(block: Block, arena: Arena, head: int, size: int, first: int) -> int:
    """Enter a list's live rows from place `first` on. Returns the number of columns."""
    columns = 0
    for place in range(first, min(first + BLOCK, size)):
        prefetch(arena.start, row_at(arena, head, size, place + 2 * _AHEAD))
        soon, row = arena.start[row_at(arena, head, size, place + _AHEAD)], row_at(arena, head, size, place)
        prefetch(arena.item, soon)
        prefetch(arena.utility, soon)
        if arena.live[row]:
            columns = enter(block, columns, arena, row, place - first)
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
def sum_of(values: Int64Array, at: int, bits: int) -> int:
    """The sum of a column, which starts `at`, in the rows `bits`."""
    sums = repeat(0)
    for lane in range(0, BLOCK, LANES):
        sums = add(sums, only(load(values, at + lane), bits >> lane))
    return int(total(sums))


@inner
def earned_by(block: Block, item: int, bits: int) -> int:
    """What an item earns in the rows `bits`."""
    return sum_of(block.utility, block.cell[np.uint32(item)], bits)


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
