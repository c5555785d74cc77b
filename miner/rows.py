"""Transactions as flat arrays."""

from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from miner.kernel import kernel

Int32Array = NDArray[np.int32]
Int64Array = NDArray[np.int64]
UInt8Array = NDArray[np.uint8]
UInt64Array = NDArray[np.uint64]
BoolArray = NDArray[np.bool_]

Scalar = TypeVar("Scalar", bound=np.generic)


class Rows(NamedTuple):
    """Row r owns entries start[r]:start[r + 1], and start[0] is 0.

    Keep the arrays contiguous and writable: any other layout compiles every kernel again.
    """

    start: Int64Array
    item: Int32Array
    utility: Int64Array


def starts(sizes: NDArray[np.integer]) -> Int64Array:
    """Where each row starts, given the rows' sizes, and then where the last one ends."""
    start = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=start[1:], dtype=np.int64)
    return start


def grown(array: NDArray[Scalar], size: int) -> NDArray[Scalar]:
    """`array`, or a copy with room for `size` elements. The room is zero and takes no memory until used."""
    if size <= len(array):
        return array
    larger = np.zeros((max(size, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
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
