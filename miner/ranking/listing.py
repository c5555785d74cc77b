"""A list as it grows: it passes over the patterns with an item that has used its repeats."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from miner.common.itemsets import Itemsets
from miner.engine.contract import Goal, Limit, OutOf
from miner.engine.selection import holds_any, join, take
from miner.ledger.item_numbers import ItemNumbers
from miner.native.arrays import UNBOUNDED, Int64Array, UInt8Array
from miner.native.jit import inner, kernel
from miner.ranking.chance import CLEAR, PENDING

UNLIMITED = 2**40
FIRST_TESTED = 256  # patterns that are tested at once

Test = Callable[[Itemsets], UInt8Array]  # gives the test that each pattern fails


@inner
def _is_free(itemsets: Itemsets, pattern: int, repeats: Int64Array) -> bool:
    is_free = True
    for item in itemsets.item[itemsets.start[pattern] : itemsets.start[pattern + 1]]:
        is_free &= repeats[item] > 0
    return is_free


@kernel
def _choose(
    itemsets: Itemsets,
    order: Int64Array,
    places: Int64Array,
    repeats: Int64Array,
    cost: int,
    chosen: Int64Array,
) -> int:
    """The first `places` in the order whose items have repeats left. Each takes `cost` of them."""
    count = 0
    for place in places:
        if count < len(chosen) and _is_free(itemsets, order[place], repeats):
            for item in itemsets.item[itemsets.start[order[place]] : itemsets.start[order[place] + 1]]:
                repeats[item] -= cost
            chosen[count] = place
            count += 1
    return count


class Listing:
    """The patterns listed so far, with items by number, and the repeats that each item has left."""

    def __init__(self, names: ItemNumbers, goal: Goal, max_repeats: int | None, room: int) -> None:
        self.names, self.room = names, room
        self.repeats = np.full(len(names), max_repeats or UNLIMITED)
        self.repeats[np.flatnonzero(goal.marks.is_named)] = UNLIMITED
        self._parts: list[Itemsets] = []
        self.begin_order()

    @property
    def itemsets(self) -> Itemsets:
        return join(self._parts)

    def key_of_last(self, items: Sequence[int] = ()) -> int:
        """The key of the last pattern from this order or, given items, of the last with one of them."""
        for itemsets, keys in reversed(self._of_order):
            if len(keys := keys[holds_any(itemsets, items)] if items else keys):
                return int(keys[-1])
        return UNBOUNDED

    def begin_order(self, test: Test | None = None) -> None:
        """With a `test`, only clear patterns are listed. It is costly, so it is put off as long as can be."""
        self._test = test
        self._of_order: list[tuple[Itemsets, Int64Array]] = []
        self._last: tuple[Any, ...] = ()

    def free(self, itemsets: Itemsets) -> Itemsets:
        """Those whose items all have repeats left."""
        places = np.arange(len(itemsets.utility))
        return take(itemsets, self._choose(itemsets, places, places, UNLIMITED, 0))

    def extend(self, itemsets: Itemsets, order: Int64Array, keys: Int64Array) -> None:
        """Go on down the order, which may begin with patterns that have been seen already."""

        def position(place: int) -> tuple[Any, ...]:
            pattern = order[place]
            items = itemsets.item[itemsets.start[pattern] : itemsets.start[pattern + 1]].tolist()
            return -keys[place], -itemsets.utility[pattern], len(items), [self.names.text[i] for i in items]

        first = bisect_right(range(len(order)), self._last, key=position) if self._last else 0
        size, choose = FIRST_TESTED, partial(self._choose, itemsets, order)
        while self.room and len(
            tested := choose(np.arange(first, len(order)), size if self._test else UNLIMITED, 0)
        ):
            first, size = tested[-1] + 1, 2 * size
            if self._test:
                failed = self._test(take(itemsets, order[tested]))
                if failed[0] == PENDING:
                    raise OutOf(Limit.TIME)
                first = tested[failed == PENDING].min(initial=first)
                tested = tested[(failed == CLEAR) & (tested < first)]
            if len(listed := choose(tested, self.room, 1)):
                self._parts.append(take(itemsets, order[listed]))
                self._of_order.append((self._parts[-1], keys[listed]))
                self._last, self.room = position(listed[-1]), self.room - len(listed)

    def _choose(
        self, itemsets: Itemsets, order: Int64Array, places: Int64Array, most: int, cost: int
    ) -> Int64Array:
        chosen = np.empty(min(most, len(places)), np.int64)
        return chosen[: _choose(itemsets, order, places, self.repeats, cost, chosen)]
