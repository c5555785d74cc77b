"""Patterns in bulk: selecting, joining, and sorting their items."""

from collections.abc import Sequence

import numpy as np

from miner.kernel import inner, kernel
from miner.machine import NARROW_LANES, copy_narrow, prefetch
from miner.names import Names
from miner.patterns import Itemsets
from miner.rows import Int32Array, Int64Array, place_of, starts

AHEAD = 16  # patterns between asking for memory and reading it


def empty(patterns: int = 0, entries: int = 0) -> Itemsets:
    """Room for so many patterns; only start[0] is set."""
    start = np.empty(patterns + 1, np.int64)
    start[0] = 0
    return Itemsets(
        start, np.empty(entries, np.int32), np.empty(patterns, np.int64), np.empty(patterns, np.int64)
    )


def head(itemsets: Itemsets, count: int) -> Itemsets:
    """The first patterns, not copied."""
    start, item, utility, support = itemsets
    return Itemsets(start[: count + 1], item[: start[count]], utility[:count], support[:count])


def join(parts: Sequence[Itemsets]) -> Itemsets:
    if len(parts) < 2:
        return parts[0] if parts else empty()
    start = starts(np.concatenate([np.diff(part.start) for part in parts]))
    item, utility, support = (np.concatenate(column) for column in list(zip(*parts, strict=True))[1:])
    return Itemsets(start, item, utility, support)


@inner
def put(source: Itemsets, pattern: int, target: Itemsets, place: int) -> None:
    """Copy a pattern to the place that follows those already in `target`."""
    begin, at = source.start[np.uint64(pattern)], target.start[np.uint64(place)]
    size = source.start[np.uint64(pattern + 1)] - begin
    for done in range(0, size, NARROW_LANES):
        copy_narrow(target.item, at + done, source.item, begin + done, size - done)
    target.start[np.uint64(place + 1)] = at + size
    target.utility[np.uint64(place)] = source.utility[np.uint64(pattern)]
    target.support[np.uint64(place)] = source.support[np.uint64(pattern)]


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
def count_entries(source: Itemsets, chosen: Int64Array) -> int:
    entries = 0
    for pattern in chosen:
        entries += source.start[np.uint64(pattern + 1)] - source.start[np.uint64(pattern)]
    return entries


@kernel
def _copy(source: Itemsets, chosen: Int64Array, target: Itemsets) -> None:
    for index, pattern in enumerate(chosen):
        put(source, pattern, target, index)


def take(source: Itemsets, chosen: Int64Array) -> Itemsets:
    taken = empty(len(chosen), count_entries(source, chosen))
    _copy(source, chosen, taken)
    return taken


@kernel
def _list_items(item: Int32Array, seen: Int32Array) -> None:
    for number in item:
        seen[np.uint32(number)] = 1


@kernel
def _sort_ranks(itemsets: Itemsets, rank: Int32Array, keys: Int32Array, ranks: Int32Array) -> None:
    for pattern in range(len(itemsets.utility)):
        begin = itemsets.start[pattern]
        items = itemsets.item[begin : itemsets.start[pattern + 1]]
        for index in range(len(items)):
            keys[index] = rank[np.uint32(items[index])]
        for index in range(len(items)):
            ranks[np.uint64(begin + place_of(keys[index], keys, len(items)))] = keys[index]


def by_name(itemsets: Itemsets, names: Names) -> Itemsets:
    """The patterns as a result has them: items are places in `names.ranked`, ascending."""
    seen, ranks = np.zeros(len(names) + NARROW_LANES, np.int32), np.empty_like(itemsets.item)
    _list_items(itemsets.item, seen)
    names.rank_all(seen[: len(names)] > 0)
    _sort_ranks(itemsets, names.rank, seen, ranks)
    return itemsets._replace(item=ranks)
