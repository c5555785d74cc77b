"""Remembers counts of patterns, and keeps them exact as transactions come and go."""

from abc import ABC, abstractmethod

import numpy as np

from miner.common.amounts import MAX_TOTAL
from miner.common.itemsets import Patterns
from miner.engine.contract import Deadline, Limit, OutOf
from miner.engine.explain import JOB, group_end, lots
from miner.engine.numbering import Numbering
from miner.engine.row_blocks import BLOCK, NO_BLOCK, Block, clear, earned_by, enter, fitted, holding, row_at
from miner.ledger.store import Arena
from miner.native.arrays import BoolArray, Int32Array, Int64Array, Records, grown, record, starts
from miner.native.jit import inner, kernel
from miner.native.simd import count_bits
from miner.ranking.chance import BINS, Histograms, bin_of
from miner.ranking.holders import Holders, earnings, find_holders
from miner.ranking.stores import IndexedStore, StoreChanges

SUMS = record("utility support")

_MAX_CHANGE = 0.25  # of the transactions; past it, counting afresh is quicker
_SPARE = 2_000  # patterns that may be remembered beyond twice those in use
_FEW = 1_000  # patterns; more share enough rows to be counted a block at a time


class PatternCounter(ABC):
    """Counts a pattern when it is first asked about, and from then on only the rows that change."""

    def __init__(self, indexed: IndexedStore) -> None:
        self._indexed, self._changes = indexed, StoreChanges(indexed)
        self._known, self._counted = Numbering(), 0
        self._used: BoolArray = np.zeros(0, np.bool_)

    def numbers(self, patterns: Patterns, deadline: Deadline) -> Int64Array:
        """Where the patterns' counts are. Raises `OutOf` time, and then the next call carries on."""
        self.catch_up()
        numbers = self._known.number(patterns)
        self._used = grown(self._used, self._known.count)
        self._used[numbers] = True
        if self._counted < self._known.count:
            self._count_patterns(deadline)
        if self._counted < self._known.count:
            raise OutOf(Limit.TIME)
        return numbers

    def catch_up(self) -> None:
        store, changes = self._indexed.store, self._changes
        if not changes.is_pending:
            return
        is_reset, (added, removed) = changes.is_reset, changes.take()
        if is_reset or self._needs_rebuild() or len(added) + len(removed) > _MAX_CHANGE * store.transactions:
            self._known, self._counted = Numbering(), 0
            self._start()
        else:
            live = added.start + np.flatnonzero(store.arena.live[added.start : added.stop])
            for rows, sign in (live, 1), (removed[removed < added.start], -1):
                if len(rows):
                    self._count_rows(rows, sign)
        self._used[:] = False

    def _needs_rebuild(self) -> bool:
        return bool(self._known.count > 2 * np.count_nonzero(self._used) + _SPARE)

    def _count_patterns(self, deadline: Deadline) -> None:
        """Count the new patterns in all rows: one lot of them, and more for as long as there is time."""
        new = range(self._counted, self._known.count)
        for holders in find_holders(self._indexed.store, self._known.patterns, new):
            self._add(holders, 1)
            self._counted = holders.last
            if not deadline.left:
                return

    def _count_rows(self, rows: Int64Array, sign: int) -> None:
        for holders in find_holders(self._indexed.store, self._known.patterns, range(self._counted), rows):
            self._add(holders, sign)

    @abstractmethod
    def _start(self) -> None:
        """Forget all counts."""

    @abstractmethod
    def _add(self, holders: Holders, sign: int) -> None:
        """Count these rows in or out."""


@inner
def _add_block(block: Block, items: Int32Array, sign: int, sums: Records) -> None:
    bits = holding(block, items)
    if bits:
        sums.support += sign * count_bits(bits)
        for item in items:
            sums.utility += sign * earned_by(block, item, bits)


@kernel
def _sum_blocks(
    arena: Arena, patterns: Patterns, jobs: Records, sign: int, block: Block, sums: Records
) -> None:
    """Count each job's rows into its pattern. With a sign other than 0, removed rows count too."""
    first = 0
    while first < len(jobs):
        last, head, size = group_end(jobs, first), jobs[first].head, jobs[first].size
        for place in range(0, size, BLOCK):
            columns = 0
            for bit in range(min(BLOCK, size - place)):
                row = row_at(arena, head, size, place + bit)
                if sign or arena.live[row]:
                    columns = enter(block, columns, arena, row, bit)
            for job in jobs[first:last]:
                items = patterns.item[patterns.start[job.pattern] : patterns.start[job.pattern + 1]]
                _add_block(block, items, sign or 1, sums[job.pattern])
            clear(block, columns)
        first = last


class SumCounter(PatternCounter):
    """Utility and support."""

    def of(self, patterns: Patterns, deadline: Deadline) -> Records:
        numbers = self.numbers(patterns, deadline)
        return self._sums.take(numbers)

    def _start(self) -> None:
        self._sums, self._block = np.zeros(0, SUMS), NO_BLOCK

    def _count_patterns(self, deadline: Deadline) -> None:
        store, known = self._indexed.store, self._known
        self._sums = grown(self._sums, known.count)
        if known.count - self._counted <= _FEW:
            super()._count_patterns(deadline)
            return
        self._block = fitted(self._block, store)
        for jobs in lots(store, known.patterns, np.arange(self._counted, known.count), deadline):
            _sum_blocks(store.arena, known.patterns, jobs, 0, self._block, self._sums)
            self._counted += len(jobs)

    def _count_rows(self, rows: Int64Array, sign: int) -> None:
        store, jobs = self._indexed.store, np.zeros(self._counted, JOB)
        jobs["pattern"], jobs["size"] = np.arange(len(jobs)), len(rows)
        self._block = fitted(self._block, store)
        arena = store.arena._replace(pool=rows.astype(np.int32))
        _sum_blocks(arena, self._known.patterns, jobs, sign, self._block, self._sums)

    def _add(self, holders: Holders, sign: int) -> None:
        amounts = earnings(self._indexed.store, self._known.patterns, holders, -MAX_TOTAL)
        sums = self._sums[holders.first : holders.last]
        sums["utility"] += sign * np.diff(starts(amounts)[holders.start])
        sums["support"] += sign * np.diff(holders.start)


@kernel
def bin_rows(arena: Arena, rows: Int64Array, sign: int, orders: Int32Array, items: Int32Array) -> None:
    for row in rows:
        size = bin_of(arena.start[row + 1] - arena.start[row])
        orders[size] += sign
        for item in arena.item[arena.start[row] : arena.start[row + 1]]:
            items[np.uint32(item), size] += sign


@kernel
def _bin_holders(arena: Arena, holders: Holders, sign: int, patterns: Int32Array) -> None:
    for index in range(len(holders.start) - 1):
        for row in holders.row[holders.start[index] : holders.start[index + 1]]:
            patterns[holders.first + index, bin_of(arena.start[row + 1] - arena.start[row])] += sign


class SizeCounter(PatternCounter):
    """The sizes of the orders that hold each pattern, and each item."""

    @property
    def histograms(self) -> Histograms:
        """They hold until the next call of `numbers`."""
        self.catch_up()
        return Histograms(self._orders, self._items, self._patterns)

    def _start(self) -> None:
        store = self._indexed.store
        self._orders: Int32Array = np.zeros(BINS, np.int32)
        self._patterns: Int32Array = np.zeros((0, BINS), np.int32)
        self._items: Int32Array = np.zeros((len(store.names) * 5 // 4, BINS), np.int32)  # room for new items
        bin_rows(store.arena, np.flatnonzero(store.arena.live), 1, self._orders, self._items)

    def catch_up(self) -> None:
        super().catch_up()
        self._items = grown(self._items, len(self._indexed.store.names))

    def _count_rows(self, rows: Int64Array, sign: int) -> None:
        self._items = grown(self._items, len(self._indexed.store.names))
        bin_rows(self._indexed.store.arena, rows, sign, self._orders, self._items)
        super()._count_rows(rows, sign)

    def _add(self, holders: Holders, sign: int) -> None:
        self._patterns = grown(self._patterns, self._known.count)
        _bin_holders(self._indexed.store.arena, holders, sign, self._patterns)
