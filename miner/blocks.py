"""Counts patterns in 64 transactions at once, with a bit and a utility for each."""

from miner.kernel import inner
from miner.machine import LANES, add, load, lowest_bit, only, repeat, store, total
from miner.rows import Int64Array

BLOCK = 64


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
