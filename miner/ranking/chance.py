"""How often chance alone would put a pattern's items together, and what it earns beyond that.

Take one item away from a pattern. If the other places in the remainder's baskets were filled at random, the
item would take its share of them. Unlike lift, this allows for large baskets holding more of everything.
"""

from typing import NamedTuple, Self

import numpy as np

from miner.amounts import MAX_TOTAL
from miner.itemsets import Itemsets, Patterns
from miner.native.arrays import BoolArray, Float64Array, Int32Array, Int64Array, Records, starts
from miner.native.jit import inner, kernel

MIN_CLEAR_SUPPORT = 10  # below it, 3 * sqrt(support) is the whole support


class Chance(NamedTuple):
    expected: Float64Array
    surplus: Int64Array
    clear: BoolArray

    @classmethod
    def empty(cls, patterns: int) -> Self:
        return cls(np.empty(patterns), np.empty(patterns, np.int64), np.empty(patterns, np.bool_))


@inner
def expected_support(places: int, support: int, others: int) -> float:
    """For an item with this `support`, given the entries of all items outside the pattern."""
    return float(places) * support / (others + support)


@inner
def surplus(utility: int, support: int, expected: float) -> int:
    return min(int(max(np.rint(utility * (1 - expected / support)), -float(MAX_TOTAL))), utility)


@inner
def is_clear(support: int, expected: float) -> bool:
    return bool(support - expected >= 3 * np.sqrt(support))


@kernel
def _leave_one_out(start: Int64Array, item: Int32Array, target: Int32Array) -> None:
    at = 0
    for pattern in range(len(start) - 1):
        begin, end = start[pattern], start[pattern + 1]
        for absent in range(begin, end):
            for entry in range(begin, end - (end - begin > 1)):
                target[at] = item[entry + (entry >= absent and end - begin > 1)]
                at += 1


def remainders(itemsets: Itemsets) -> Patterns:
    """For each entry, its pattern without it. A single item stands for its own."""
    sizes = itemsets.start[1:] - itemsets.start[:-1]
    start = starts(np.maximum(sizes - 1, 1).repeat(sizes))
    item = np.empty(start[-1], np.int32)
    _leave_one_out(itemsets.start, itemsets.item, item)
    return Patterns(start, item)


@kernel
def _compare(itemsets: Itemsets, sums: Records, supports: Int64Array, entries: int, chance: Chance) -> None:
    for pattern in range(len(itemsets.utility)):
        begin, end = itemsets.start[pattern], itemsets.start[pattern + 1]
        utility, support, others = itemsets.utility[pattern], itemsets.support[pattern], entries
        for entry in range(begin, end):
            others -= supports[entry]
        expected = 0.0
        for entry in range(begin, end):
            places = sums[entry].entries - (end - begin - 1) * sums[entry].support
            expected = max(expected, expected_support(places, supports[entry], others))
        expected = expected if end - begin > 1 else float(support)
        chance.expected[pattern], chance.surplus[pattern] = expected, surplus(utility, support, expected)
        chance.clear[pattern] = is_clear(support, expected)


def compare(itemsets: Itemsets, sums: Records, supports: Int64Array, entries: int) -> Chance:
    """`sums` are those of the `remainders`, `supports` those of each entry's item, `entries` all supports."""
    chance = Chance.empty(len(itemsets.utility))
    _compare(itemsets, sums, supports, entries, chance)
    return chance
