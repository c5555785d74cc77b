"""Counts, exactly, the orders that hold a suggestion and the cart's items that led to it."""

from typing import NamedTuple

import numpy as np

from miner.history.store import Arena
from miner.native.arrays import Int64Array, UInt64Array
from miner.native.jit import inner, kernel
from miner.native.simd import count_bits
from miner.recommend.scores import NEWEST, PRIOR, Sample

NONE = -1

_SLOTS = 512
_WORDS_A_ROW = 4  # that can be scanned in the time that looking up one row takes
_LEAST_PAIR_SUPPORT = 3


class Bitmaps(NamedTuple):
    """The rows of the items that were needed last, a bit each. Lists only grow, so a bitmap catches up."""

    bits: UInt64Array  # [slot, word]
    live: UInt64Array  # the rows that count
    item: Int64Array  # in each slot, or NONE
    filled: Int64Array  # how much of the item's list is in its bitmap
    used: Int64Array  # when each slot was last needed, and then the present time


def no_bitmaps(rows: int) -> Bitmaps:
    """For up to so many rows. A slot takes memory from its first use on."""
    bits, live = np.empty((_SLOTS, rows // 64 + 1), np.uint64), np.zeros(rows // 64 + 1, np.uint64)
    return Bitmaps(
        bits, live, np.full(_SLOTS, NONE), np.zeros(_SLOTS, np.int64), np.zeros(_SLOTS + 1, np.int64)
    )


@kernel
def _bitmap(arena: Arena, bitmaps: Bitmaps, item: int) -> int:
    """The slot of the item's bitmap, brought up to date."""
    slot = 0
    for other in range(_SLOTS):
        if bitmaps.item[other] == item:
            slot = other
            break
        if bitmaps.used[other] < bitmaps.used[slot]:
            slot = other
    bits = bitmaps.bits[slot]
    if bitmaps.item[slot] != item:
        bitmaps.item[slot], bitmaps.filled[slot] = item, 0
        for word in range(len(bits)):
            bits[word] = 0
    head, size = arena.head[item], arena.totals[item].size
    for row in arena.pool[head + bitmaps.filled[slot] : head + size]:
        bits[np.uint32(row) >> 6] |= np.uint64(1) << np.uint64(row & 63)
    bitmaps.used[_SLOTS] += 1
    bitmaps.filled[slot], bitmaps.used[slot] = size, bitmaps.used[_SLOTS]
    return slot


@inner
def _holds(bits: UInt64Array, row: int) -> int:
    return np.int64(bits[np.uint32(row) >> 6] >> np.uint64(row & 63)) & 1  # type: ignore[return-value]


@kernel
def _together(arena: Arena, bitmaps: Bitmaps, first: int, second: int, third: int) -> int:
    """The orders that hold all three items, of which the last two may be the same."""
    if arena.totals[second].size < arena.totals[first].size:
        first, second, third = second, first, first if third == second else third
    if arena.totals[third].size < arena.totals[first].size:
        first, third = third, first
    one = bitmaps.bits[_bitmap(arena, bitmaps, second)]
    other = bitmaps.bits[_bitmap(arena, bitmaps, third)]
    count, head, size, live = 0, arena.head[first], arena.totals[first].size, bitmaps.live
    if _WORDS_A_ROW * size > len(live):
        own = bitmaps.bits[_bitmap(arena, bitmaps, first)]
        for word in range(len(live)):
            count += count_bits(np.int64(own[word] & one[word] & other[word] & live[word]))
        return count
    for row in arena.pool[head : head + size]:
        word = np.uint32(row) >> 6
        count += np.int64((one[word] & other[word] & live[word]) >> np.uint64(row & 63)) & 1
    return count


@kernel
def find_evidence(
    arena: Arena, bitmaps: Bitmaps, cart: Int64Array, sample: Sample, items: Int64Array, evidence: Int64Array
) -> None:
    """For each item: the cart item that led to it most, a second or NONE, the support, and that of the two.

    The second must have led to it at least half as much, and make the item likelier still.
    """
    for index, item in enumerate(items):
        bits = bitmaps.bits[_bitmap(arena, bitmaps, item)]
        first = second = int(np.int64(NONE))  # not a literal, for which callees would be compiled again
        most = next_most = 0.0
        for place in range(len(cart)):
            count = 0
            for row in sample.rows[place * NEWEST : place * NEWEST + sample.size[place]]:
                count += _holds(bits, row)
            share = count / (sample.size[place] + PRIOR)
            if share > most:
                first, second, most, next_most = cart[place], first, share, most
            elif share > next_most:
                second, next_most = cart[place], share
        support, among = _together(arena, bitmaps, first, item, item), arena.totals[first].support
        is_pair = False
        if 2 * next_most >= most:
            joint = _together(arena, bitmaps, first, second, item)
            both = _together(arena, bitmaps, first, second, second) if joint >= _LEAST_PAIR_SUPPORT else 0
            if is_pair := both > 0 and joint * among >= support * both:
                support, among = joint, both
        evidence[index, 0], evidence[index, 1] = first, second if is_pair else NONE
        evidence[index, 2], evidence[index, 3] = support, among
