"""Gives each distinct pattern a number."""

import numpy as np

from miner.common.hashes import mix
from miner.common.itemsets import Itemsets, Patterns
from miner.native.arrays import Int32Array, Int64Array, grown
from miner.native.jit import inner, kernel


@inner
def _are_same(one: Int32Array, other: Int32Array) -> bool:
    is_same = len(one) == len(other)
    for index in range(len(one) if is_same else 0):
        is_there = one[index] == other[index]
        for place in range(0 if is_there or not is_same else len(other)):
            is_there |= one[index] == other[place]
        is_same &= is_there
    return is_same


@kernel
def _number(table: Int32Array, known: Patterns, count: int, given: Patterns, numbers: Int64Array) -> int:
    """Find each given pattern among the first `count` known ones, or append it. Returns their new count."""
    for pattern in range(len(numbers)):
        items, slot = given.item[given.start[pattern] : given.start[pattern + 1]], 0
        for item in items:
            slot += mix(item + 1)
        is_found = False
        while not is_found:
            slot = (slot + 1) & (len(table) - 1)
            if not table[slot]:
                for index in range(len(items)):
                    known.item[known.start[count] + index] = items[index]
                known.start[count + 1] = known.start[count] + len(items)
                table[slot] = count = count + 1
            is_found = _are_same(items, known.item[known.start[table[slot] - 1] : known.start[table[slot]]])
        numbers[pattern] = table[slot] - 1
    return count


class Numbering:
    """Numbers patterns by first appearance, and keeps their items in the order that they had then."""

    def __init__(self) -> None:
        self.patterns = Patterns(np.zeros(1, np.int64), np.zeros(0, np.int32))  # with room at the end
        self.count = 0
        self._table = np.zeros(0, np.int32)

    def listed(self) -> Patterns:
        start, item = self.patterns
        return Patterns(start[: self.count + 1], item[: start[self.count]])

    def number(self, given: Patterns | Itemsets) -> Int64Array:
        (start, item), count = self.patterns, self.count
        numbers = np.empty(len(given.start) - 1, np.int64)
        most = count + len(numbers)
        self.patterns = known = Patterns(grown(start, most + 1), grown(item, start[count] + given.start[-1]))
        if 3 * most > 2 * len(self._table):
            self._table = np.zeros(2 << most.bit_length(), np.int32)
            _number(self._table, known, 0, known, np.empty(count, np.int64))
        self.count = _number(self._table, known, count, Patterns(*given[:2]), numbers)
        return numbers
