"""Remembers the counts of patterns, and keeps them exact as transactions come and go."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from miner.itemsets import Itemsets, Patterns
from miner.native.arrays import BoolArray, Int32Array, Int64Array, Records, grown, starts
from miner.native.jit import kernel
from miner.ranking.counting import SUMS, count_by_lists, count_in_blocks, count_jobs
from miner.ranking.datasets import Changes, Dataset
from miner.rows import drop_unused
from miner.search.contract import Deadline
from miner.search.explain import JOB
from miner.search.row_blocks import BLOCK, NO_BLOCK, fitted
from miner.search.selection import numbers_in

_GOLDEN = -0x61C8864680B583EB
_MAX_CHANGE, _MAX_CHANGE_WITH_UTILITY = 0.1, 0.5  # of the transactions; past it, counting afresh is quicker
_SPARE = 2_000  # patterns that may be remembered beyond twice those in use


@kernel
def _number(table: Int64Array, known: Patterns, count: int, given: Patterns, numbers: Int64Array) -> int:
    """Find each given pattern among the first `count` known ones, or append it. Returns their new count."""
    for pattern in range(len(numbers)):
        items, slot = given.item[given.start[pattern] : given.start[pattern + 1]], 0
        for item in items:
            slot = (slot + item + 1) * _GOLDEN
        slot, is_same = slot >> 32, False
        while not is_same:
            slot = (slot + 1) & (len(table) - 1)
            if not table[slot]:
                for index in range(len(items)):
                    known.item[known.start[count] + index] = items[index]
                known.start[count + 1] = known.start[count] + len(items)
                table[slot] = count = count + 1
            begin = known.start[table[slot] - 1]
            is_same = known.start[table[slot]] - begin == len(items)
            for index in range(len(items) if is_same else 0):
                is_same &= known.item[begin + index] == items[index]
        numbers[pattern] = table[slot] - 1
    return count


class Numbering:
    """Numbers patterns by first appearance. A pattern's items must always come in the same order."""

    def __init__(self) -> None:
        self.patterns = Patterns(np.zeros(1, np.int64), np.zeros(0, np.int32))  # with room at the end
        self.count = 0
        self._table = np.zeros(0, np.int64)

    def listed(self) -> Patterns:
        start, item = self.patterns
        return Patterns(start[: self.count + 1], item[: start[self.count]])

    def number(self, given: Patterns) -> Int64Array:
        (start, item), count = self.patterns, self.count
        numbers = np.empty(len(given.start) - 1, np.int64)
        most = count + len(numbers)
        self.patterns = known = Patterns(grown(start, most + 1), grown(item, start[count] + given.start[-1]))
        if 3 * most > 2 * len(self._table):
            self._table = np.zeros(2 << most.bit_length(), np.int64)
            _number(self._table, known, 0, known, np.empty(count, np.int64))
        self.count = _number(self._table, known, count, given, numbers)
        return numbers


class Counter(ABC):
    """Gives the `SUMS` of patterns in one dataset."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    @abstractmethod
    def catch_up(self) -> None:
        """Call it once before each answer."""

    @abstractmethod
    def of(self, patterns: Patterns, deadline: Deadline) -> Records | None:
        """None if time ran out."""

    def of_named(
        self, patterns: Patterns | Itemsets, names: Sequence[str], deadline: Deadline
    ) -> Records | None:
        """The same where items index `names`, which the dataset need not know."""
        start, sums = patterns.start, np.zeros(len(patterns.start) - 1, SUMS)
        if len(sums):
            used, places = drop_unused(names, patterns.item)
            item = numbers_in(self._dataset.store.names, used)[places]
            is_known, sizes = np.minimum.reduceat(item, start[:-1]) >= 0, np.diff(start)
            known = self.of(Patterns(starts(sizes[is_known]), item[is_known.repeat(sizes)]), deadline)
            if known is None:
                return None
            sums[is_known] = known
        return sums


class Counts(Counter):
    """Without `utility`, that field of the sums means nothing, and short patterns are counted far quicker."""

    def __init__(self, dataset: Dataset, utility: bool) -> None:
        super().__init__(dataset)
        self._utility, self._changes, self._block = utility, Changes(dataset), NO_BLOCK
        self._marks: Int32Array = np.zeros(0, np.int32)
        self._sums: Records
        self._used: BoolArray
        self._forget()

    def catch_up(self) -> None:
        store, is_lost, count = self._dataset.store, self._changes.is_lost, self._known.count
        added, removed = self._changes.take()
        is_cluttered = count > 2 * np.count_nonzero(self._used) + _SPARE
        self._used[:] = False
        most = _MAX_CHANGE_WITH_UTILITY if self._utility else _MAX_CHANGE
        if is_lost or is_cluttered or len(added) + len(removed) > most * store.transactions:
            self._forget()
            return
        jobs, sizes = np.zeros(count, JOB), np.zeros(BLOCK, np.int64)
        jobs["pattern"], self._block = np.arange(count), fitted(self._block, store)
        for sign, rows in (1, np.arange(added.start, added.stop)), (-1, removed):
            if len(rows) and count:
                jobs["size"], arena = len(rows), store.arena._replace(pool=rows.astype(np.int32))
                count_jobs(arena, self._known.patterns, jobs, sign, self._block, sizes, self._sums)

    def of(self, patterns: Patterns, deadline: Deadline) -> Records | None:
        store, old = self._dataset.store, self._known.count
        numbers, known = self._known.number(patterns), self._known
        self._sums, self._used = grown(self._sums, known.count), grown(self._used, known.count)
        self._used[numbers], new = True, np.arange(old, known.count)
        if len(new) and not self._utility:
            self._marks = grown(self._marks, store.row_count)
            left = count_by_lists(store, known.patterns, new, self._marks, self._sums, deadline)
            self._sums[left], new = 0, left
        if len(new):
            self._block = fitted(self._block, store)
            if not count_in_blocks(store, known.patterns, new, self._block, self._sums, deadline):
                self._forget()
                return None
        return self._sums.take(numbers)

    def _forget(self) -> None:
        self._known, self._sums, self._used = Numbering(), np.zeros(0, SUMS), np.zeros(0, np.bool_)
