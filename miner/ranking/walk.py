"""Walks down an order of patterns, and passes over those with an item that has used its repeats.

No order here puts a pattern higher than its utility does, so the best patterns by utility prove a beginning
of it. Where they do not prove enough, the search goes deeper. But if most of them hold an item that has used
its repeats, a further layer searches without such items. Each layer is a standing search of its own, so a
refresh costs a few refreshes by utility.
"""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from miner.itemsets import Itemsets, head
from miner.ledger.item_numbers import ItemNumbers
from miner.native.arrays import Int64Array
from miner.native.jit import kernel
from miner.search.contract import Deadline, Found, Goal, Limit, Search
from miner.search.selection import by_number, holds_any, join, take

FIRST_DEPTH, MIN_DEPTH = 2_000, 100  # patterns that a layer asks for
_DEEPER, _USUAL_DEPTH = 4, 16_000  # up to the latter, a deeper search costs little more
_BARREN, _FAR_DEEPER = 16, 64  # if under one pattern in so many is in the order at all, it will be a long way
_COMMON = 0.02  # the share of a layer's patterns that an item must be in for the next to leave it out
UNLIMITED = 2**40


class Ordered(NamedTuple):
    """Some of the patterns, by descending key. Equal keys keep the result order."""

    chosen: Int64Array
    keys: Int64Array | None = None  # one for each chosen pattern, at most its utility; None for the utility


# Takes patterns in result order, and whether a layer left out items.
Order = Callable[[Itemsets, bool, Deadline], Ordered]


@kernel
def walk(itemsets: Itemsets, order: Int64Array, repeats: Int64Array, listed: Int64Array) -> int:
    count = 0
    for place in range(len(order)):
        items = itemsets.item[itemsets.start[order[place]] : itemsets.start[order[place] + 1]]
        is_free = count < len(listed)
        for item in items:
            is_free &= repeats[item] > 0
        if is_free:
            for item in items:
                repeats[item] -= 1
            listed[count] = place
            count += 1
    return count


class Listing:
    """The patterns listed so far, with items by number, and the repeats that each item has left."""

    def __init__(self, names: ItemNumbers, goal: Goal, max_repeats: int | None, room: int) -> None:
        self.names, self.room = names, room
        self.repeats = np.full(len(names), max_repeats or UNLIMITED)
        self.repeats[[*goal.include, *goal.include_any]] = UNLIMITED
        self._parts: list[Itemsets] = []
        self._last: tuple[Any, ...] = ()

    @property
    def itemsets(self) -> Itemsets:
        return join(self._parts)

    @property
    def last_key(self) -> int:
        return -int(self._last[0])

    def begin_order(self) -> None:
        self._last = ()

    def extend(self, itemsets: Itemsets, order: Int64Array, keys: Int64Array) -> None:
        """Go on down the order, which may begin with patterns that have been walked already."""

        def position(place: int) -> tuple[Any, ...]:
            pattern = order[place]
            items = itemsets.item[itemsets.start[pattern] : itemsets.start[pattern + 1]].tolist()
            return -keys[place], -itemsets.utility[pattern], len(items), [self.names.text[i] for i in items]

        first = bisect_right(range(len(order)), self._last, key=position) if self._last else 0
        listed = np.empty(min(self.room, len(order)), np.int64)
        if count := walk(itemsets, order[first:], self.repeats, listed):
            self._parts.append(take(itemsets, order[first:][listed[:count]]))
            self._last = position(first + listed[count - 1])
            self.room -= count


@dataclass
class _Layer:
    search: Search
    depth: int
    skipped: tuple[int, ...] = ()  # items that had used their repeats in the layers above
    is_new: bool = True


class Walk:
    """Lists one order's patterns, answer after answer."""

    def __init__(self, new_search: Callable[[], Search]) -> None:
        self._new_search = new_search
        self._layers: list[_Layer] = []

    @property
    def depth(self) -> int:
        return self._layers[-1].depth if self._layers else 0

    def run(
        self, listing: Listing, goal: Goal, order: Order, deadline: Deadline, depth: int = 0
    ) -> Found | None:
        """List until there is no room or no pattern. If a budget runs out first, returns how far it got."""
        layers, index = self._layers, 0
        listing.begin_order()
        if not layers:
            layers.append(_Layer(self._new_search(), max(depth, FIRST_DEPTH)))
        while listing.room:
            layer = layers[index]
            layer.depth = min(layer.depth, goal.max_patterns)
            found = layer.search(
                goal._replace(top_k=layer.depth, exclude=goal.exclude + layer.skipped), deadline
            )
            is_filled = len(found.itemsets.utility) >= layer.depth
            itemsets = by_number(head(found.itemsets, layer.depth), listing.names)
            is_all = not is_filled and found.threshold == goal.threshold
            chosen, keys = order(itemsets, bool(layer.skipped), deadline)
            is_barren = len(chosen) < min(listing.room, layer.depth // _BARREN)
            unseen = (
                int(itemsets.utility[-1]) if is_filled else found.threshold - 1
            )  # the most that one earns
            if keys is None:
                keys = itemsets.utility[chosen]
            elif not is_all:
                chosen = chosen[keys > unseen]
            listing.extend(itemsets, chosen, keys)
            if not (is_filled and listing.room):
                self._finish(index, itemsets, listing, is_all)
                return None if is_all or not listing.room else found
            if not deadline.left or layer.depth >= goal.max_patterns:
                limit = Limit.MEMORY if deadline.left else Limit.TIME
                return found._replace(threshold=unseen + 1, limit=limit)
            index += self._go_on(index, itemsets, listing, is_barren)
        return None

    def _go_on(self, index: int, itemsets: Itemsets, listing: Listing, is_barren: bool) -> bool:
        """Prepare the next search. True if that is the next layer's, and False if this one goes deeper."""
        layer, below = self._layers[index], self._layers[index + 1 : index + 2]
        if below and all(
            item < len(listing.repeats) and not listing.repeats[item] for item in below[0].skipped
        ):
            return True
        if not layer.is_new and (not below or layer.depth < 2 * _USUAL_DEPTH):
            # A small step is a refresh, and often enough. Only if it is not is there a full search.
            layer.depth, layer.is_new = layer.depth * 3 // 2 + 1, True
            return False
        del self._layers[index + 1 :]
        is_common = np.bincount(itemsets.item, minlength=len(listing.repeats)) > _COMMON * layer.depth
        spent = tuple(np.flatnonzero(is_common & (listing.repeats == 0)).tolist())
        if 2 * np.count_nonzero(holds_any(itemsets, spent)) > layer.depth:
            self._layers.append(
                _Layer(
                    self._new_search(),
                    max(layer.depth, FIRST_DEPTH, min(2 * layer.depth, _USUAL_DEPTH)),
                    layer.skipped + spent,
                )
            )
            return True
        layer.search = self._new_search()
        layer.depth *= _FAR_DEEPER if is_barren else _DEEPER
        return False

    def _finish(self, index: int, itemsets: Itemsets, listing: Listing, is_all: bool) -> None:
        """Drop what this answer did not need, so that the next is quicker."""
        del self._layers[index + 1 :]
        for layer in self._layers:
            layer.is_new = False
        if not listing.room:
            needed = int(np.count_nonzero(itemsets.utility >= listing.last_key))
            self._layers[index].depth = max(MIN_DEPTH, needed + needed // 4)
        elif is_all:
            self._layers[index].depth = max(FIRST_DEPTH, 2 * len(itemsets.utility))
