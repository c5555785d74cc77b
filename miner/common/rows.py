"""Transactions as flat arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from miner.native.arrays import Int32Array, Int64Array, starts
from miner.native.jit import kernel


class Rows(NamedTuple):
    """Row r owns entries start[r]:start[r + 1], and start[0] is 0.

    Keep the arrays contiguous and writable: any other layout compiles every kernel again.
    """

    start: Int64Array
    item: Int32Array
    utility: Int64Array


@kernel
def _copy_rows(source: Rows, chosen: Int64Array, target: Rows) -> None:
    for row in range(len(chosen)):
        shift = source.start[chosen[row]] - target.start[row]
        for entry in range(target.start[row], target.start[row + 1]):
            target.item[entry] = source.item[entry + shift]
            target.utility[entry] = source.utility[entry + shift]


def take_rows(rows: Rows, chosen: Int64Array) -> Rows:
    """A copy of the chosen rows, in the order given."""
    start = starts(rows.start[chosen + 1] - rows.start[chosen])
    taken = Rows(start, np.empty(start[-1], np.int32), np.empty(start[-1], np.int64))
    _copy_rows(rows, chosen, taken)
    return taken


@kernel
def _merge_repeats(rows: Rows, seen_at: Int64Array) -> int:
    kept = begin = 0
    for row in range(len(rows.start) - 1):
        first, end = kept, rows.start[row + 1]
        for entry in range(begin, end):
            item = rows.item[entry]
            if seen_at[item] >= first:
                rows.utility[seen_at[item]] += rows.utility[entry]
            else:
                seen_at[item] = kept
                rows.item[kept] = item
                rows.utility[kept] = rows.utility[entry]
                kept += 1
        begin = end
        rows.start[row + 1] = kept
    return kept


def merge_repeats(rows: Rows, item_count: int) -> Rows:
    """Add up, in place, the entries of a row that repeat an item. Each row's sum must fit 64 bits."""
    kept = _merge_repeats(rows, np.full(item_count, -1, np.int64))
    return Rows(rows.start, rows.item[:kept], rows.utility[:kept])


@kernel
def _renumber(item: Int32Array, number: Int32Array, used: Int32Array, renumbered: Int32Array) -> int:
    count = 0
    for entry in range(len(item)):
        old = np.uint32(item[entry])
        if not number[old]:
            used[count] = old
            count += 1
            number[old] = count
        renumbered[entry] = number[old] - 1
    return count


def drop_unused(names: Sequence[Any], codes: Int32Array) -> tuple[list[Any], Int32Array]:
    """The names that `codes` index, by first appearance, and the codes as places among those."""
    used, places = np.empty(len(names), np.int32), np.empty_like(codes)
    count = _renumber(codes, np.zeros(len(names), np.int32), used, places)
    return list(map(names.__getitem__, used[:count].tolist())), places


@kernel
def _magnitude(utility: Int64Array) -> tuple[int, int]:
    high = low = 0
    for amount in utility:
        high += abs(amount) >> 32
        low += abs(amount) & 0xFFFFFFFF
    return high, low


def magnitude(utility: Int64Array) -> int:
    """The sum of the absolute values, even if it does not fit 64 bits."""
    high, low = _magnitude(utility)
    return (high << 32) + low


def join_rows(parts: Sequence[Rows]) -> Rows:
    """The rows of all the parts, in order."""
    if len(parts) == 1:
        return parts[0]
    start, item, utility = zip(*parts, strict=True)
    return Rows(
        starts(np.concatenate(list(map(np.diff, start)))), np.concatenate(item), np.concatenate(utility)
    )
