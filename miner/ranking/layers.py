"""Lists the patterns of an order by way of searches for utility.

No order here puts a pattern higher than its utility does, so the best patterns by utility prove a beginning
of it. Where they do not prove enough, the search goes deeper. But if most of them hold an item that has used
its repeats, a further layer searches without such items. Each layer is a standing search of its own, so a
refresh costs a few refreshes by utility.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from miner.common.itemsets import Itemsets, head
from miner.engine.contract import Deadline, Found, Goal, Limit, Search
from miner.engine.selection import by_number, holds_any
from miner.native.arrays import Int64Array
from miner.ranking.listing import Listing

FIRST_DEPTH, MIN_DEPTH = 4_000, 100  # patterns that a layer asks for
_DEEPER, _USUAL_DEPTH = 4, 16_000  # up to the latter, a deeper search costs little more
_FILTERED = 8  # times the first depth; one deep search costs less than two shallow ones
_SPARSE, _FAR_DEEPER = 16, 64  # if under one pattern in so many is in the order at all, it will be a long way
_COMMON = 0.02  # the share of a layer's patterns that an item must be in for the next to leave it out


class Ordered(NamedTuple):
    """Some of the patterns, by descending key. Equal keys keep the result order."""

    chosen: Int64Array
    keys: Int64Array  # one for each chosen pattern, at most its utility


class Order(Protocol):
    def __call__(self, itemsets: Itemsets, has_skipped: bool, deadline: Deadline) -> Ordered:
        """Takes patterns in result order, and whether a layer left out items."""


def _list(
    listing: Listing, itemsets: Itemsets, unseen: int | None, order: Callable[[Itemsets], Ordered]
) -> bool:
    """List as far as the patterns prove. Returns whether few of them are in the order at all.

    It takes ever more of them, since the first use up repeats, and then many others need no look.
    """
    count, is_last = FIRST_DEPTH // 4, False
    while listing.room and not is_last:
        is_last = 3 * count > 2 * len(itemsets.utility)
        free = listing.free(itemsets if is_last else head(itemsets, count))
        (chosen, keys), least = order(free), unseen if is_last else itemsets.utility[count - 1]
        is_sparse, count = len(chosen) < min(listing.room, len(free.utility) // _SPARSE), 2 * count
        listing.extend(free, chosen if least is None else chosen[keys >= least], keys)
    return is_sparse


@dataclass
class _Layer:
    search: Search
    depth: int
    skipped: tuple[int, ...] = ()  # items that had used their repeats in the layers above
    is_new: bool = True


class LayeredSearch:
    """Lists one order's patterns, answer after answer."""

    def __init__(self, new_search: Callable[[], Search]) -> None:
        self._new_search = new_search
        self._layers: list[_Layer] = []

    @property
    def depth(self) -> int:
        return self._layers[-1].depth if self._layers else 0

    @property
    def is_shallow(self) -> bool:
        return all(layer.depth <= FIRST_DEPTH for layer in self._layers)

    def forget(self) -> None:
        self._layers = []

    def run(
        self, listing: Listing, goal: Goal, order: Order, deadline: Deadline, depth: int = 0
    ) -> Found | None:
        """List until there is no room or no pattern. If a budget runs out first, returns how far it got."""
        layers, index = self._layers, 0
        if not layers:
            first = FIRST_DEPTH * (_FILTERED if goal.needs_depth else 1)
            layers.append(_Layer(self._new_search(), max(depth, first)))
        while listing.room:
            layer = layers[index]
            layer.depth = min(layer.depth, goal.max_patterns)
            found = layer.search(goal._replace(top_k=layer.depth, skipped=layer.skipped), deadline)
            is_filled = len(found.itemsets.utility) >= layer.depth
            itemsets = by_number(head(found.itemsets, layer.depth), listing.names)
            is_all = not is_filled and found.threshold == goal.threshold
            # The most that a pattern which was not found earns. If its key is as much, it comes later still.
            unseen = int(itemsets.utility[-1]) if is_filled else found.threshold - 1
            is_sparse = _list(
                listing,
                itemsets,
                None if is_all else unseen,
                partial(order, deadline=deadline, has_skipped=bool(layer.skipped)),
            )
            if not (is_filled and listing.room):
                self._finish(index, itemsets, listing, is_all)
                return None if is_all or not listing.room else found
            if not deadline.left or layer.depth >= goal.max_patterns:
                limit = Limit.MEMORY if deadline.left else Limit.TIME
                return found._replace(threshold=unseen + 1, limit=limit)
            index += self._go_on(index, itemsets, listing, is_sparse)
        return None

    def _go_on(self, index: int, itemsets: Itemsets, listing: Listing, is_sparse: bool) -> bool:
        """Prepare the next search. True if that is the next layer's, and False if this one goes deeper."""
        layer, below = self._layers[index], self._layers[index + 1 : index + 2]
        if below and all(
            item < len(listing.repeats) and not listing.repeats[item] for item in below[0].skipped
        ):
            needed = int(np.count_nonzero(itemsets.utility >= listing.key_of_last(below[0].skipped)))
            layer.depth = min(layer.depth, MIN_DEPTH + needed * 5 // 4)  # the next layer has the rest
            return True
        if not layer.is_new and (not below or layer.depth < 2 * _USUAL_DEPTH):
            # A small step is a refresh, and often enough. Only if it is not is there a full search.
            layer.depth, layer.is_new = layer.depth * 3 // 2 + 1, True
            return False
        del self._layers[index + 1 :]
        is_common = np.bincount(itemsets.item, minlength=len(listing.repeats)) > _COMMON * layer.depth
        used_up = tuple(np.flatnonzero(is_common & (listing.repeats == 0)).tolist())
        if 2 * np.count_nonzero(holds_any(itemsets, used_up)) > layer.depth:
            self._layers.append(
                _Layer(
                    self._new_search(),
                    max(layer.depth, FIRST_DEPTH, min(2 * layer.depth, _USUAL_DEPTH)),
                    layer.skipped + used_up,
                )
            )
            return True
        layer.search = self._new_search()
        layer.depth *= _FAR_DEEPER if is_sparse else _DEEPER
        return False

    def _finish(self, index: int, itemsets: Itemsets, listing: Listing, is_all: bool) -> None:
        """Drop what this answer did not need, so that the next is quicker."""
        del self._layers[index + 1 :]
        for layer in self._layers:
            layer.is_new = False
        if not listing.room:
            needed = int(np.count_nonzero(itemsets.utility >= listing.key_of_last()))
            self._layers[index].depth = max(MIN_DEPTH, needed + needed // 8)
        elif is_all:
            self._layers[index].depth = max(FIRST_DEPTH, 2 * len(itemsets.utility))
