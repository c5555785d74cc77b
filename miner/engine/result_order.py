"""The order of a result: utility descending, then fewer items, then names. Items must be `by_name`."""

from typing import NamedTuple

import numpy as np

from miner.common.itemsets import Itemsets
from miner.engine.selection import count_entries, empty, look_ahead, put
from miner.native.arrays import Int64Array
from miner.native.jit import inner, kernel
from miner.native.simd import highest_bit, lowest_bit
from miner.native.sorting import shell_sort
from miner.native.threads import cuts, in_parts


class Ranked(NamedTuple):
    itemsets: Itemsets
    origin: Int64Array  # each pattern's number in the itemsets that it was chosen from


@inner
def precedes(one: Itemsets, left: int, other: Itemsets, right: int) -> bool:
    if one.utility[np.uint64(left)] != other.utility[np.uint64(right)]:
        return bool(one.utility[np.uint64(left)] > other.utility[np.uint64(right)])
    here, there = one.start[np.uint64(left)], other.start[np.uint64(right)]
    size, other_size = one.start[np.uint64(left + 1)] - here, other.start[np.uint64(right + 1)] - there
    if size != other_size:
        return bool(size < other_size)
    for at in range(size):
        if one.item[np.uint64(here + at)] != other.item[np.uint64(there + at)]:
            return bool(one.item[np.uint64(here + at)] < other.item[np.uint64(there + at)])
    return False


@inner
def _comes_first(itemsets: Itemsets, left: int, right: int) -> bool:
    return precedes(itemsets, left, itemsets, right)


_sort_ties = shell_sort(_comes_first)


@kernel
def _pack(itemsets: Itemsets, chosen: Int64Array, number_bits: int, keys: Int64Array) -> None:
    """Keys that order by as much of utility and size as fits above the pattern's number."""
    best = worst = itemsets.utility[chosen[0]]
    longest = union = 0
    for pattern in chosen:
        utility = itemsets.utility[np.uint64(pattern)]
        best, worst, union = max(best, utility), min(worst, utility), union | utility
        longest = max(longest, itemsets.start[np.uint64(pattern + 1)] - itemsets.start[np.uint64(pattern)])
    zeros = lowest_bit(union)  # amounts rarely use all their decimals
    size_bits, spare = highest_bit(longest) + 1, 62 - number_bits - highest_bit((best - worst) >> zeros | 1)
    for index, pattern in enumerate(chosen):
        key = (best - itemsets.utility[np.uint64(pattern)]) >> zeros
        size = itemsets.start[np.uint64(pattern + 1)] - itemsets.start[np.uint64(pattern)]
        key = key << size_bits | size if spare >= size_bits else key >> max(0, -spare)
        keys[index] = key << number_bits | pattern


@kernel
def _lay_out(
    source: Itemsets, keys: Int64Array, number_bits: int, target: Itemsets, first: int, at: int
) -> None:
    """Turn sorted keys into pattern numbers, sort each run that they left tied, and copy.

    The patterns go to `target` from place `first` on, and their items from `at` on.
    """
    begin, number_mask = 0, (1 << number_bits) - 1
    while begin < len(keys):
        end, shared = begin, keys[begin] >> number_bits
        while end < len(keys) and keys[end] >> number_bits == shared:
            look_ahead(source, keys, end, number_mask)
            keys[end] &= number_mask
            end += 1
        _sort_ties(source, keys[begin:end])
        for index in range(begin, end):
            at = put(source, keys[index], target, first + index, at)
        begin = end


def rank(itemsets: Itemsets, chosen: Int64Array, threads: int) -> Ranked:
    """The chosen patterns, whose utilities are positive, best first."""
    target, keys = empty(len(chosen), count_entries(itemsets, chosen, -1)), np.empty_like(chosen)
    if len(chosen):
        number_bits = len(itemsets.utility).bit_length()
        number_mask = (1 << number_bits) - 1
        _pack(itemsets, chosen, number_bits, keys)
        keys.sort()
        # A part begins where a run of ties does.
        bounds = [int(keys.searchsorted(keys[cut] & ~number_mask)) for cut in cuts(len(keys), threads)[:-1]]
        entries = {cut: count_entries(itemsets, keys[:cut], number_mask) for cut in bounds}

        def lay_out(first: int, last: int) -> None:
            _lay_out(itemsets, keys[first:last], number_bits, target, first, entries[first])

        in_parts(lay_out, [*bounds, len(keys)])
    return Ranked(target, keys)
