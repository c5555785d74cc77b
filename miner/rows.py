"""Transactions as flat arrays."""

from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from miner.kernel import inner, kernel
from miner.machine import NARROW_LANES, below, count_bits

Int32Array = NDArray[np.int32]
Int64Array = NDArray[np.int64]
UInt8Array = NDArray[np.uint8]
UInt64Array = NDArray[np.uint64]
BoolArray = NDArray[np.bool_]
Records = Any  # a structured array or one element of it; kernels read the fields as attributes

UNBOUNDED = 2**63 - 2  # above every amount, and one can still be added

_LARGE = 2**15

Scalar = TypeVar("Scalar", bound=np.generic)


class Rows(NamedTuple):
    """Row r owns entries start[r]:start[r + 1], and start[0] is 0.

    Keep the arrays contiguous and writable: any other layout compiles every kernel again.
    """

    start: Int64Array
    item: Int32Array
    utility: Int64Array


def record(names: str, **narrow: type) -> np.dtype[np.void]:
    """A structured type: the `names` are 64-bit integers, and the other fields give their type."""
    return np.dtype([(name, np.int64) for name in names.split()] + list(narrow.items()), align=True)


def starts(sizes: NDArray[np.integer]) -> Int64Array:
    """Where each row starts, given the rows' sizes, and then where the last one ends."""
    start = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=start[1:], dtype=np.int64)
    return start


def grown(array: NDArray[Scalar], size: int) -> NDArray[Scalar]:
    """`array`, or a copy with room for `size` elements. The room is zero.

    Only a large array's room takes no memory until it is used, so a small one gets less.
    """
    if size <= len(array):
        return array
    larger = np.zeros((size + (size if size >= _LARGE else len(array) // 4), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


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


@inner
def place_of(key: int, keys: Int32Array, count: int) -> int:
    """How many of keys[:count] are under `key`. `keys` needs `NARROW_LANES` spare slots.

    Sorting a basket this way has no branch to mispredict, which outweighs its quadratic cost.
    """
    place = at = 0
    while at + NARROW_LANES < count:
        place += int(count_bits(below(keys, at, key)))
        at += NARROW_LANES
    return place + int(count_bits(below(keys, at, key) & ((1 << (count - at)) - 1)))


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


def renumber(rows: Rows, item_count: int) -> tuple[Rows, Int32Array]:
    """The rows with their items numbered by first appearance, and each item's old number."""
    used, item = np.empty(item_count, np.int32), np.empty_like(rows.item)
    count = _renumber(rows.item, np.zeros(item_count, np.int32), used, item)
    return Rows(rows.start, item, rows.utility), used[:count]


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
