"""Finds the cart's items that led to a suggestion, and counts the orders that hold them with it."""

import numpy as np

from miner.ledger.store import Arena
from miner.native.arrays import Int64Array
from miner.native.jit import kernel
from miner.suggestions.counting import CountCache, bitmap, together
from miner.suggestions.scores import NEWEST, PRIOR, Sample

NONE = -1

_LEAST_PAIR_SUPPORT = 3


@kernel
def find_evidence(
    arena: Arena,
    counts: CountCache,
    cart: Int64Array,
    sample: Sample,
    items: Int64Array,
    evidence: Int64Array,
) -> None:
    """For each item: the cart item that led to it most, a second or NONE, the support, and that of the two.

    The second must have led to it at least half as much, and make the item likelier still.
    """
    for index, item in enumerate(items):
        bits = counts.bits[bitmap(arena, counts, item)]
        first = second = int(np.int64(NONE))  # not a literal, for which callees would be compiled again
        most = next_most = 0.0
        for place in range(len(cart)):
            count = 0
            for row in sample.rows[place * NEWEST : place * NEWEST + sample.size[place]]:
                count += int(np.int64(bits[np.uint32(row) >> 6] >> np.uint64(row & 63)) & 1)
            share = count / (sample.size[place] + PRIOR)
            if share > most:
                first, second, most, next_most = cart[place], first, share, most
            elif share > next_most:
                second, next_most = cart[place], share
        support, among = together(arena, counts, first, item, item), arena.totals[first].support
        is_pair = False
        if 2 * next_most >= most:
            joint = together(arena, counts, first, second, item)
            both = together(arena, counts, first, second, second) if joint >= _LEAST_PAIR_SUPPORT else 0
            if is_pair := both > 0 and joint * among >= support * both:
                support, among = joint, both
        evidence[index, 0], evidence[index, 1] = first, second if is_pair else NONE
        evidence[index, 2], evidence[index, 3] = support, among
