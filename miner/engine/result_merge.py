"""Brings a ranking up to date: some patterns leave it, and the patterns of another are merged in."""

from typing import NamedTuple

import numpy as np

from miner.common.itemsets import Itemsets
from miner.engine.result_order import Ranked, precedes
from miner.engine.selection import count_entries, empty
from miner.native.arrays import UNBOUNDED, BoolArray, Int64Array
from miner.native.jit import inner, kernel
from miner.native.threads import cuts, in_parts


class _Cut(NamedTuple):
    """How far a merge has got."""

    old: int
    dropped: int  # of those old patterns
    new: int
    place: int  # the patterns written
    at: int  # and their items


@inner
def _first_after(old: Itemsets, first: int, last: int, new: Itemsets, pattern: int) -> int:
    """Where a new pattern goes among the old ones from `first` to `last`, by galloping."""
    step = 1
    while first + step <= last and not precedes(new, pattern, old, first + step - 1):
        first += step
        step *= 2
    while step > 1:
        step //= 2
        if first + step <= last and not precedes(new, pattern, old, first + step - 1):
            first += step
    return first


@kernel
def _place(old: Itemsets, new: Itemsets, places: Int64Array) -> None:
    place = 0
    for pattern in range(len(places)):
        places[pattern] = place = _first_after(old, place, len(old.utility), new, pattern)


@inner
def _put_run(source: Ranked, first: int, last: int, target: Ranked, place: int, at: int) -> int:
    """Like `put`, for the patterns from `first` to `last`."""
    sets, begin = source.itemsets, source.itemsets.start[first]
    size: int = sets.start[last] - begin
    for entry in range(size):
        target.itemsets.item[np.uint64(at + entry)] = sets.item[np.uint64(begin + entry)]
    for step in range(last - first):
        here, there = np.uint64(first + step), np.uint64(place + step)
        target.itemsets.start[there + np.uint64(1)] = sets.start[here + np.uint64(1)] + at - begin
        target.itemsets.utility[there], target.itemsets.support[there] = (
            sets.utility[here],
            sets.support[here],
        )
        target.origin[there] = source.origin[here]
    return at + size


@kernel
def _merge(
    old: Ranked, gone: Int64Array, new: Ranked, places: Int64Array, cut: _Cut, last: int, merged: Ranked
) -> None:
    """Go on from `cut` up to place `last` of the old patterns. Those that stay are copied in runs."""
    index, dropped, taken, place, at = cut
    while index < last:
        if places[taken] == index:
            at = _put_run(new, taken, taken + 1, merged, place, at)
            taken, place = taken + 1, place + 1
        elif gone[dropped] == index:
            dropped, index = dropped + 1, index + 1
        else:
            end = min(places[taken], gone[dropped], last)
            at = _put_run(old, index, end, merged, place, at)
            place, index = place + end - index, end


def merge(old: Ranked, stays: BoolArray, new: Ranked, threads: int) -> Ranked:
    """The patterns of `old` whose origin `stays`, and those of `new`."""
    # New patterns can also go at `count`, after the old ones. Nothing is there, so it counts as gone.
    count, dropped = len(old.origin), np.flatnonzero(~stays.take(old.origin))
    gone, places = np.append(dropped, count), np.full(len(new.origin) + 1, UNBOUNDED)
    _place(old.itemsets, new.itemsets, places[:-1])

    def cut_at(index: int, taken: int) -> _Cut:
        before = dropped[: dropped.searchsorted(index)]
        at = old.itemsets.start[index] - count_entries(old.itemsets, before, -1) + new.itemsets.start[taken]
        return _Cut(index, len(before), taken, index - len(before) + taken, int(at))

    def copy(first: int, last: int) -> None:
        _merge(old, gone, new, places, cut_at(first, int(places.searchsorted(first))), last, merged)

    end = cut_at(count, len(new.origin))
    merged = Ranked(empty(end.place, end.at), np.empty(end.place, np.int64))
    in_parts(copy, cuts(count + 1, threads))
    return merged
