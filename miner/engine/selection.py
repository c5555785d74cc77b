"""Patterns in bulk: selecting, joining, and sorting their items."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from miner.common.itemsets import Itemsets, Patterns
from miner.common.rows import drop_unused
from miner.ledger.item_numbers import ItemNumbers
from miner.native.arrays import BoolArray, Int32Array, Int64Array, starts
from miner.native.jit import inner, kernel
from miner.native.simd import prefetch
from miner.native.sorting import fill_keys, place_of, room_for_keys
from miner.native.threads import cuts, in_parts

AHEAD = 16  # patterns between asking for memory and reading it


def empty(patterns: int = 0, entries: int = 0) -> Itemsets:
    """Room for so many patterns; only start[0] is set."""
    start = np.empty(patterns + 1, np.int64)
    start[0] = 0
    return Itemsets(
        start, np.empty(entries, np.int32), np.empty(patterns, np.int64), np.empty(patterns, np.int64)
    )


def join(parts: Sequence[Itemsets]) -> Itemsets:
    if len(parts) < 2:
        return parts[0] if parts else empty()
    start = starts(np.concatenate([np.diff(part.start) for part in parts]))
    item, utility, support = (np.concatenate(column) for column in list(zip(*parts, strict=True))[1:])
    return Itemsets(start, item, utility, support)


@inner
def put(source: Itemsets, pattern: int, target: Itemsets, place: int, at: int) -> int:
    """Copy a pattern to `place`, with its items from `at` on. Returns where they end."""
    begin = source.start[np.uint64(pattern)]
    size: int = source.start[np.uint64(pattern + 1)] - begin
    for entry in range(size):
        target.item[np.uint64(at + entry)] = source.item[np.uint64(begin + entry)]
    target.start[np.uint64(place + 1)] = at + size
    target.utility[np.uint64(place)] = source.utility[np.uint64(pattern)]
    target.support[np.uint64(place)] = source.support[np.uint64(pattern)]
    return at + size


@inner
def look_ahead(source: Itemsets, chosen: Int64Array, index: int, number_mask: int) -> None:
    """Start loading the patterns that come soon after chosen[index]."""
    far = chosen[np.uint64(min(index + 2 * AHEAD, len(chosen) - 1))] & number_mask
    near = chosen[np.uint64(min(index + AHEAD, len(chosen) - 1))] & number_mask
    prefetch(source.start, far)
    prefetch(source.utility, near)
    prefetch(source.support, near)
    prefetch(source.item, source.start[np.uint64(near)])
    prefetch(source.item, source.start[np.uint64(near + 1)] - 1)


@kernel
def count_entries(source: Itemsets, chosen: Int64Array, number_mask: int) -> int:
    entries = 0
    for key in chosen:
        pattern = key & number_mask
        entries += source.start[np.uint64(pattern + 1)] - source.start[np.uint64(pattern)]
    return entries


@kernel
def _copy(source: Itemsets, chosen: Int64Array, target: Itemsets) -> None:
    at = 0
    for index, pattern in enumerate(chosen):
        at = put(source, pattern, target, index, at)


def take(source: Itemsets, chosen: Int64Array) -> Itemsets:
    taken = empty(len(chosen), count_entries(source, chosen, -1))
    _copy(source, chosen, taken)
    return taken


def select(source: Patterns, chosen: Int64Array) -> Patterns:
    """`take`, without counts. `start` stands in for them, since it is long enough."""
    return Patterns(*take(Itemsets(*source, source.start, source.start), chosen)[:2])


@kernel
def _list_items(item: Int32Array, seen: Int32Array) -> None:
    for number in item:
        seen[np.uint32(number)] = 1


@kernel
def _sort_ranks(
    itemsets: Itemsets, first: int, last: int, rank: Int32Array, keys: Int32Array, ranks: Int32Array
) -> None:
    start = itemsets.start
    while first < last:
        begin, end = start[first], fill_keys(start, itemsets.item, first, last, rank, keys)
        for pattern in range(first, end):
            own, size = keys[np.uint64(start[pattern] - begin) :], start[pattern + 1] - start[pattern]
            target = ranks[np.uint64(start[pattern]) :]
            for index in range(size):
                target[np.uint64(place_of(own[index], own, size))] = own[index]
        first = end


@inner
def clashes(value: Int32Array, items: Int32Array, item: int) -> bool:
    """Whether the item has the value of one of the others. `value` is that of `Marks`."""
    is_shared = False
    for other in items:
        is_shared |= value[other] == value[item]
    return is_shared and value[item] != 0


@inner
def lacking(sets: Int64Array, items: Int32Array, required: int) -> int:
    """The required sets that have none of the items. `sets` is that of `Marks`."""
    for index in range(len(items) if required else 0):
        required &= ~sets[np.uint32(items[index])]
    return required


def holds_any(itemsets: Itemsets, items: Sequence[int]) -> BoolArray:
    if not (items and len(itemsets.item)):
        return np.zeros(len(itemsets.utility), np.bool_)
    is_given = np.zeros(max(*items, itemsets.item.max()) + 1, np.bool_)
    is_given[list(items)] = True
    return np.logical_or.reduceat(is_given.take(itemsets.item), itemsets.start[:-1])


def numbers_in(names: ItemNumbers, texts: Sequence[str]) -> Int32Array:
    """The number of each text, or -1."""
    return np.fromiter(map(names.numbers.get, texts, repeat(-1)), np.int32, len(texts))


def names_added(names: ItemNumbers, texts: Sequence[str], item: Int32Array) -> Int32Array:
    """Items that index `texts`, as numbers in `names`, which gets those that it lacks."""
    used, places = drop_unused(texts, item)
    return names.number(used).take(places)


def by_number(itemsets: Itemsets, names: ItemNumbers) -> Itemsets:
    """Undoes `by_name`, but leaves each pattern's items in the order of their names."""
    return itemsets._replace(item=names.ranked.take(itemsets.item))


def by_name(itemsets: Itemsets, names: ItemNumbers, threads: int) -> Itemsets:
    """The patterns as a result has them: items are places in `names.ranked`, ascending."""
    seen, ranks = np.zeros(len(names), np.int32), np.empty_like(itemsets.item)
    _list_items(itemsets.item, seen)
    names.rank_all(seen > 0)

    def sort(first: int, last: int) -> None:
        _sort_ranks(itemsets, first, last, names.rank, room_for_keys(len(names.ranked)), ranks)

    in_parts(sort, cuts(len(itemsets.utility), threads))
    return itemsets._replace(item=ranks)
