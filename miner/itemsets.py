"""Patterns in bulk: selecting, joining and putting them in the order of a result."""

from collections.abc import Sequence

import numpy as np

from miner.kernel import inner, kernel
from miner.machine import NARROW_LANES, prefetch
from miner.names import Names
from miner.patterns import Itemsets
from miner.rows import Int32Array, Int64Array, place_of, starts

_AHEAD = 12  # patterns between asking for memory and reading it


def no_itemsets() -> Itemsets:
    return Itemsets(
        np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int64), np.zeros(0, np.int64)
    )


def join(parts: Sequence[Itemsets]) -> Itemsets:
    if len(parts) < 2:
        return parts[0] if parts else no_itemsets()
    start = starts(np.concatenate([np.diff(part.start) for part in parts]))
    item, utility, support = (np.concatenate(column) for column in list(zip(*parts, strict=True))[1:])
    return Itemsets(start, item, utility, support)


@kernel
def _measure(source: Itemsets, chosen: Int64Array, start: Int64Array) -> None:
    start[0] = 0
    for index, pattern in enumerate(chosen):
        start[index + 1] = start[index] + source.start[pattern + 1] - source.start[pattern]


@kernel
def _copy(source: Itemsets, chosen: Int64Array, numbers: Int32Array, target: Itemsets) -> None:
    for index, pattern in enumerate(chosen):
        prefetch(source.item, source.start[chosen[min(index + _AHEAD, len(chosen) - 1)]])
        entry = source.start[pattern]
        for slot in range(target.start[index], target.start[index + 1]):
            item = source.item[np.uint64(entry)]
            target.item[np.uint64(slot)] = numbers[np.uint32(item)] if len(numbers) else item
            entry += 1
        target.utility[index] = source.utility[pattern]
        target.support[index] = source.support[pattern]


def take(source: Itemsets, chosen: Int64Array, numbers: Int32Array | None = None) -> Itemsets:
    """A copy of the chosen patterns, with item i written as numbers[i] if those are given."""
    start = np.empty(len(chosen) + 1, np.int64)
    _measure(source, chosen, start)
    taken = Itemsets(start, np.empty(start[-1], np.int32), np.empty_like(chosen), np.empty_like(chosen))
    _copy(source, chosen, source.item[:0] if numbers is None else numbers, taken)
    return taken


@kernel
def _list_items(item: Int32Array, seen: Int32Array) -> None:
    for number in item:
        seen[np.uint32(number)] = 1


@kernel
def _sort_items(itemsets: Itemsets, rank: Int32Array, keys: Int32Array, by_name: Int32Array) -> None:
    for pattern in range(len(itemsets.utility)):
        begin = itemsets.start[pattern]
        items = itemsets.item[begin : itemsets.start[pattern + 1]]
        for index in range(len(items)):
            keys[index] = rank[np.uint32(items[index])]
        for index in range(len(items)):
            by_name[np.uint64(begin + place_of(keys[index], keys, len(items)))] = items[index]


def sort_items(itemsets: Itemsets, names: Names) -> Itemsets:
    """The patterns with their items sorted by name."""
    seen, by_name = np.zeros(len(names) + NARROW_LANES, np.int32), np.empty_like(itemsets.item)
    _list_items(itemsets.item, seen)
    names.rank_all(np.flatnonzero(seen).astype(np.int32))
    _sort_items(itemsets, names.rank, seen, by_name)
    return itemsets._replace(item=by_name)


@inner
def _before(itemsets: Itemsets, rank: Int32Array, left: int, right: int) -> bool:
    if itemsets.utility[left] != itemsets.utility[right]:
        return bool(itemsets.utility[left] > itemsets.utility[right])
    one, other = itemsets.start[left], itemsets.start[right]
    size, other_size = itemsets.start[left + 1] - one, itemsets.start[right + 1] - other
    if size != other_size:
        return bool(size < other_size)
    for index in range(size):
        if itemsets.item[one + index] != itemsets.item[other + index]:
            return bool(rank[itemsets.item[one + index]] < rank[itemsets.item[other + index]])
    return False


@kernel
def _pack(itemsets: Itemsets, chosen: Int64Array, rank: Int32Array, rank_bits: int, keys: Int64Array) -> int:
    """Keys that order by as much of utility, size and names as fits above the pattern's number."""
    best = worst = itemsets.utility[chosen[0]]
    longest = union = 0
    for pattern in chosen:
        best, worst = max(best, itemsets.utility[pattern]), min(worst, itemsets.utility[pattern])
        longest = max(longest, itemsets.start[pattern + 1] - itemsets.start[pattern])
        union |= itemsets.utility[pattern]
    number_bits, size_bits = _width(len(itemsets.utility)), _width(longest)
    zeros = _width(union & -union) - 1  # amounts rarely use all their decimals
    spare = 63 - number_bits - _width((best - worst) >> zeros)
    for index, pattern in enumerate(chosen):
        begin, end = itemsets.start[pattern], itemsets.start[pattern + 1]
        key, free = (best - itemsets.utility[pattern]) >> zeros, spare - size_bits
        if free >= 0:
            key = key << size_bits | end - begin
            for entry in range(begin, min(end, begin + free // rank_bits)):
                key = key << rank_bits | rank[itemsets.item[entry]]
                free -= rank_bits
        keys[index] = (key << free if free >= 0 else key >> max(0, -spare)) << number_bits | pattern
    return number_bits


@inner
def _width(value: int) -> int:
    bits = 0
    while value >> bits:
        bits += 1
    return bits


@kernel
def _settle_ties(itemsets: Itemsets, rank: Int32Array, keys: Int64Array, number_bits: int) -> None:
    """Turn sorted keys into pattern numbers, and Shell-sort each run that the keys left tied."""
    begin = 0
    while begin < len(keys):
        end, shared = begin, keys[begin] >> number_bits
        while end < len(keys) and keys[end] >> number_bits == shared:
            keys[end] &= (1 << number_bits) - 1
            end += 1
        gap = end - begin
        while gap > 1:
            gap = gap * 2 // 5 | 1
            for index in range(begin + gap, end):
                pattern = keys[index]
                while index - gap >= begin and _before(itemsets, rank, pattern, keys[index - gap]):
                    keys[index] = keys[index - gap]
                    index -= gap
                keys[index] = pattern
        begin = end


def best_first(itemsets: Itemsets, chosen: Int64Array, names: Names) -> Int64Array:
    """`chosen` by utility descending, then size, then names. The itemsets must come from `sort_items`."""
    keys = np.empty_like(chosen)
    if len(chosen):
        number_bits = _pack(itemsets, chosen, names.rank, len(names.ranked).bit_length(), keys)
        keys.sort()
        _settle_ties(itemsets, names.rank, keys, number_bits)
    return keys
