"""The global IIU-Lists: the store, with every transaction in TWU order and RUtil for every item.

A transaction's entries lie side by side, so the paper's NextItem and NextIdx are the next slot.
"""

from time import perf_counter
from typing import NamedTuple

import numpy as np

from miner.common.itemsets import Itemsets
from miner.common.rows import Rows, take_rows
from miner.common.stats import Work
from miner.ledger.store import Arena, Store, drift
from miner.native.arrays import BoolArray, Int32Array, Int64Array, grown
from miner.native.jit import inner, kernel
from miner.native.sorting import fill_keys, place_of, room_for_keys
from miner.native.threads import cuts, in_parts


class ListView(NamedTuple):
    """One IIU-List as the paper draws it. An entry is (NextItem, ActUtil, NextIdx), counted from 1."""

    twu: int
    sum_util: int
    rutil: int
    entries: list[tuple[str | None, int, int | None]]


class _TwuOrder(NamedTuple):
    """Places count from the end of the TWU order, so that a new item, which goes first, is appended."""

    place: Int32Array
    item: Int32Array
    inverted: BoolArray  # the items at this place and the next should by now be the other way round


@inner
def _count_rutil(arena: Arena, row: int, sign: int, rutil: Int64Array) -> None:
    remaining = 0
    for entry in range(arena.start[row + 1] - 1, arena.start[row] - 1, -1):
        rutil[np.uint32(arena.item[np.uint64(entry)])] += sign * remaining
        remaining += max(arena.utility[np.uint64(entry)], 0)


@kernel
def _arrange(
    arena: Arena,
    rows: tuple[int, int],
    order: _TwuOrder,
    rutil: Int64Array,
    keys: Int32Array,
    spare: Int64Array,
) -> None:
    """Sort the rows, and add the live ones to RUtil."""
    first, last = rows
    while first < last:
        base, end = arena.start[first], fill_keys(arena.start, arena.item, first, last, order.place, keys)
        utilities = arena.utility[base : arena.start[end]]
        for index in range(len(utilities)):
            spare[index] = utilities[index]
        for row in range(first, end):
            at, size = arena.start[row] - base, arena.start[row + 1] - arena.start[row]
            own, final = keys[np.uint64(at) :], arena.start[row + 1] - 1
            for index in range(size):
                slot = np.uint64(final - place_of(own[index], own, size))
                arena.item[slot] = order.item[np.uint32(own[index])]
                arena.utility[slot] = spare[np.uint64(at + index)]
        for row in range(first, end):
            if arena.live[row]:
                _count_rutil(arena, row, 1, rutil)
        first = end


@kernel
def _withdraw(arena: Arena, rows: Int64Array, rutil: Int64Array) -> None:
    for row in rows:
        _count_rutil(arena, row, -1, rutil)


@kernel
def _check_order(arena: Arena, items: Int32Array, order: _TwuOrder, count: int) -> bool:
    """Whether any of the items has passed a neighbour since the last check."""
    changed = False
    for item in items:
        for place in range(max(order.place[item] - 1, 0), min(order.place[item] + 1, count - 1)):
            later, earlier = order.item[place], order.item[place + 1]
            lead = arena.totals[later].twu - arena.totals[earlier].twu
            inverted = lead < 0 or (lead == 0 and later > earlier)
            changed |= inverted != order.inverted[place]
            order.inverted[place] = inverted
    return changed


@kernel
def _first_items(itemsets: Itemsets, order: _TwuOrder, first: Int64Array) -> None:
    for pattern in range(len(first)):
        place = 0
        for item in itemsets.item[itemsets.start[pattern] : itemsets.start[pattern + 1]]:
            place = max(place, order.place[np.uint32(item)])
        first[pattern] = order.item[place]


class Lists:
    """Items ascend by TWU as it was at the last restructuring; of equals, the one seen later goes first.

    The lists are right in any order, as long as RUtil matches it. The order only decides the speed.
    """

    def __init__(self, store: Store, work: Work, threads: int = 1) -> None:
        self.store, self._work, self._threads = store, work, threads
        self._order = _TwuOrder(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.bool_))
        self._rutil: Int64Array = np.zeros(0, np.int64)
        self._item_count = 0
        self._arranged = 0  # rows from here on are not yet sorted or in RUtil

    @property
    def order(self) -> Int32Array:
        return self._order.item[: self._item_count][::-1]

    @property
    def places(self) -> Int32Array:
        """Of each item, counted from the end of the order."""
        return self._order.place[: self._item_count]

    @property
    def is_stale(self) -> bool:
        return bool(self._order.inverted.any())

    @property
    def drift(self) -> float:
        """How far the lists are from TWU order: 0 in order, and near 1 in no order at all."""
        return drift(self.store.totals["twu"][self.order[::-1]])

    def update(self, items: Int32Array, removed: Int64Array) -> None:
        """Take in a batch, and check the TWU order."""
        arena, old, count = self.store.arena, self._item_count, len(self.store.names)
        if count > old:
            self._order = _TwuOrder._make(grown(column, count) for column in self._order)
            self._order.place[old:count] = self._order.item[old:count] = np.arange(old, count)
            self._rutil, self._item_count = grown(self._rutil, count), count
        if len(removed):
            _withdraw(arena, removed[removed < self._arranged], self._rutil)
            items = np.concatenate([items, take_rows(Rows(*arena[:3]), removed).item])
        self._work.order_changes += _check_order(arena, items, self._order, count)

    def restructure(self) -> None:
        """Bring every transaction into the present TWU order, if that has changed."""
        if not self.is_stale:
            return
        started, count = perf_counter(), self._item_count
        self._order.item[:count] = by_twu = np.argsort(-self.store.totals["twu"], kind="stable")
        self._order.place[by_twu] = np.arange(count)
        self._order.inverted[:] = self._rutil[:] = self._arranged = 0
        self.arrange()
        self._work.restructures += 1
        self._work.restructure_seconds += perf_counter() - started

    def arrange(self) -> None:
        """Sort the new transactions. This waits until the lists are read, so that none is sorted twice."""
        store, first = self.store, self._arranged
        if first == store.row_count:
            return
        bounds = cuts(store.row_count - first, self._threads)
        rutils = {0: self._rutil} | {begin: np.zeros_like(self._rutil) for begin in bounds[1:-1]}

        def sort(begin: int, end: int) -> None:
            keys = room_for_keys(self._item_count)
            spare = np.empty(len(keys), np.int64)
            _arrange(store.arena, (first + begin, first + end), self._order, rutils[begin], keys, spare)

        with store.lock:  # entries move within their rows
            in_parts(sort, bounds)
        for begin in bounds[1:-1]:
            self._rutil += rutils[begin]
        self._arranged = store.row_count

    def bounds(self) -> Int64Array:
        """SumUtil + RUtil, without losses: no pattern that starts with the item earns more."""
        self.arrange()
        bounds: Int64Array = self.store.totals["gain"] + self._rutil[: self._item_count]
        return bounds

    def first_items(self, itemsets: Itemsets) -> Int64Array:
        """The item of each pattern that comes first in the lists' order."""
        first = np.empty(len(itemsets.utility), np.int64)
        _first_items(itemsets, self._order, first)
        return first

    def view(self) -> dict[str, ListView]:
        """Every list, in order. It is slow: for tests and teaching."""
        self.arrange()
        arena, names = self.store.arena, self.store.names.text
        entries: list[list[tuple[str | None, int, int | None]]] = [[] for _ in names]
        for row in np.flatnonzero(arena.live):
            next_item = next_index = None
            for entry in reversed(range(arena.start[row], arena.start[row + 1])):
                item = arena.item[entry]
                entries[item].append((next_item, int(arena.utility[entry]), next_index))
                next_item, next_index = names[item], len(entries[item])
        twu, sum_util = arena.totals["twu"].tolist(), arena.totals["sum_util"].tolist()
        return {names[i]: ListView(twu[i], sum_util[i], int(self._rutil[i]), entries[i]) for i in self.order}
