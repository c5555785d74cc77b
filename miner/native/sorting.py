"""Sorting inside kernels, which cannot allocate."""

from collections.abc import Callable
from typing import Any

from miner.native.arrays import Int32Array
from miner.native.jit import inner
from miner.native.simd import NARROW_LANES, below, count_bits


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
