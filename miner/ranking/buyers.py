"""Who bought each of some patterns, and how much of its gains each of them gave."""

from math import inf

import numpy as np

from miner.common.hashes import mix
from miner.common.itemsets import Patterns
from miner.engine.contract import Deadline
from miner.native.arrays import Int32Array, Int64Array, Records, grown, record
from miner.native.jit import inner, kernel
from miner.ranking.counts import PatternCounter
from miner.ranking.holders import Holders, earnings

# What a customer gave a pattern, in so many orders. Orders without a customer are each their own. Those of
# equal gain share an entry, whose `customer` is 0 and whose `gain` is that of one of them.
PURCHASE = record("pattern customer gain orders")
# `top` is the most that one customer gave. If shards left small customers out, it `is_partial`, and then
# `customers` and `top` are lower bounds. If it `is_pending`, their reports do not settle the tests yet.
BUYERS = record("customers gains top", is_partial=np.bool_, is_pending=np.bool_)

_UNKNOWN = -1  # a `top` whose customer has lost an order
_ENTRY_BYTES = 80  # with its slots, and the room to grow


@inner
def _slot(table: Int32Array, entries: Records, purchase: Records) -> int:
    """Where the table has this purchase's entry, or would."""
    slot = mix(mix(purchase.pattern) + (purchase.customer or purchase.gain)) & (len(table) - 1)
    while table[slot]:
        entry = entries[table[slot] - 1]
        is_same = entry.pattern == purchase.pattern and entry.customer == purchase.customer
        if is_same and (entry.customer or entry.gain == purchase.gain):
            break
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def _index(table: Int32Array, entries: Records) -> None:
    for index in range(len(entries)):
        table[_slot(table, entries, entries[index])] = index + 1


@kernel
def enter_purchases(
    table: Int32Array, entries: Records, count: int, purchases: Records, buyers: Records
) -> int:
    """Returns the new count of entries."""
    for purchase in purchases:
        slot = _slot(table, entries, purchase)
        if not table[slot]:
            new = entries[count]
            new.pattern, new.customer = purchase.pattern, purchase.customer
            new.gain = 0 if purchase.customer else purchase.gain
            table[slot] = count = count + 1
        entry, totals = entries[table[slot] - 1], buyers[purchase.pattern]
        is_reduced = purchase.orders < 0 and (entry.customer != 0 or entry.orders + purchase.orders == 0)
        if is_reduced and entry.gain == totals.top:
            totals.top = _UNKNOWN
        if entry.customer:
            totals.customers += (entry.orders + purchase.orders > 0) - (entry.orders > 0)
            entry.gain += purchase.gain if purchase.orders > 0 else -purchase.gain
        else:
            totals.customers += purchase.orders
        entry.orders += purchase.orders
        totals.gains += purchase.gain * purchase.orders
        if totals.top != _UNKNOWN:
            totals.top = max(totals.top, entry.gain)
    return count


@kernel
def _find_tops(entries: Records, buyers: Records) -> None:
    """Only those that are unknown. Until the end, each is kept as `_UNKNOWN` less the most so far."""
    for entry in entries:
        if entry.orders > 0 and buyers[entry.pattern].top <= _UNKNOWN:
            buyers[entry.pattern].top = min(buyers[entry.pattern].top, _UNKNOWN - entry.gain)
    for totals in buyers:
        totals.top = max(totals.top, _UNKNOWN - totals.top)


class Purchases:
    """Adds purchases up by pattern and customer. One with negative `orders` is taken back."""

    def __init__(self) -> None:
        self._entries, self._count = np.zeros(0, PURCHASE), 0
        self._table: Int32Array = np.zeros(0, np.int32)
        self._buyers = np.zeros(0, BUYERS)

    @property
    def entries(self) -> Records:
        entries = self._entries[: self._count]
        return entries[entries["orders"] > 0]

    def buyers(self, patterns: Int64Array) -> Records:
        self._buyers = grown(self._buyers, patterns.max(initial=0) + 1)
        if (self._buyers["top"][patterns] == _UNKNOWN).any():
            _find_tops(self._entries[: self._count], self._buyers)
        return self._buyers.take(patterns)

    @property
    def nbytes(self) -> int:
        return self._count * _ENTRY_BYTES

    def drop_entries(self) -> None:
        """Keep only the `buyers`. No purchase may follow for a pattern that has had one."""
        _find_tops(self._entries[: self._count], self._buyers)
        self._entries, self._count, self._table = np.zeros(0, PURCHASE), 0, np.zeros(0, np.int32)

    def add(self, purchases: Records) -> None:
        most = self._count + len(purchases)
        self._entries = grown(self._entries, most)
        self._buyers = grown(self._buyers, purchases["pattern"].max(initial=0) + 1)
        if 3 * most > 2 * len(self._table):
            self._table = np.zeros(2 << most.bit_length(), np.int32)
            _index(self._table, self._entries[: self._count])
        self._count = enter_purchases(self._table, self._entries, self._count, purchases, self._buyers)


class BuyerCounter(PatternCounter):
    """Past `max_bytes` it keeps only each pattern's totals, and so counts afresh when the orders change."""

    purchases: Purchases
    max_bytes: float = inf

    def of(self, patterns: Patterns, deadline: Deadline) -> Records:
        """The patterns' `BUYERS`."""
        numbers = self.numbers(patterns, deadline)
        return self.purchases.buyers(numbers)

    def _start(self) -> None:
        self.purchases, self._has_dropped = Purchases(), False
        self._customers: Int64Array = np.zeros(0, np.int64)  # by row, since a removed order is not kept

    def _needs_rebuild(self) -> bool:
        return self._has_dropped or self.purchases.nbytes > self.max_bytes or super()._needs_rebuild()

    def _add(self, holders: Holders, sign: int) -> None:
        store, rows = self._indexed.store, holders.row
        self._customers = grown(self._customers, store.row_count)
        purchases = np.empty(len(rows), PURCHASE)
        purchases["pattern"] = np.arange(holders.first, holders.last).repeat(np.diff(holders.start))
        purchases["gain"], purchases["orders"] = earnings(store, self._known.patterns, holders, 0), sign
        if sign > 0:
            self._customers[rows] = self._indexed.customers(rows.astype(np.int64))
        purchases["customer"] = self._customers[rows]
        self.purchases.add(purchases)
        if holders.first >= self._counted and self.purchases.nbytes > self.max_bytes:
            self.purchases.drop_entries()
            self._has_dropped = True
