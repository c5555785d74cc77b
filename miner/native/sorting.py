"""Sorting inside kernels, which cannot allocate."""

from collections.abc import Callable
from typing import Any

import numpy as np

from miner.native.arrays import Int32Array, Int64Array
from miner.native.jit import inner
from miner.native.simd import NARROW_LANES, below, count_bits

_KEYS_AT_ONCE = 2_048


def shell_sort(precedes: Callable[[Any, int, int], bool]) -> Callable[[Any, Any], None]:
    """Makes `sort(context, values)`, which sorts in place by `precedes(context, one, other)`."""

    @inner
    def sort(context: Any, values: Any) -> None:
        gap = len(values)
        while gap > 1:
            gap = gap // 3 | 1
            for index in range(gap, len(values)):
                value = values[index]
                while index >= gap and precedes(context, value, values[index - gap]):
                    values[index] = values[index - gap]
                    index -= gap
                values[index] = value

    return sort


def room_for_keys(longest_row: int) -> Int32Array:
    return np.empty(_KEYS_AT_ONCE + longest_row + NARROW_LANES, np.int32)


@inner
def fill_keys(
    start: Int64Array, item: Int32Array, first: int, last: int, key: Int32Array, keys: Int32Array
) -> int:
    """Write the keys of the items of some rows from `first` on, and return the row after those.

    It takes many rows, since `place_of` is several times slower on keys that were only just written.
    """
    end = first + 1
    while end < last and start[end] - start[first] < _KEYS_AT_ONCE:
        end += 1
    items = item[start[first] : start[end]]
    for index in range(len(items)):
        keys[index] = key[np.uint32(items[index])]
    return end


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
