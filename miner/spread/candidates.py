"""The patterns that every shard counts, and their totals in the latest round."""

from collections.abc import Sequence

import numpy as np

from miner.itemsets import Itemsets, Patterns
from miner.ledger.item_numbers import ItemNumbers
from miner.ledger.store import Store
from miner.native.arrays import BoolArray, Int32Array, Int64Array, Records
from miner.query import Query
from miner.ranking.chance import remainders
from miner.ranking.counting import SUMS
from miner.ranking.counts import Counter, Numbering
from miner.ranking.datasets import Dataset
from miner.rows import drop_unused
from miner.search.contract import Deadline
from miner.search.selection import empty, names_added, take
from miner.spread.messages import Counted, Report


class Totals(Store):
    """A store without rows: the totals of all shards, and the supports of the candidates' items."""

    def __init__(self, names: ItemNumbers) -> None:
        super().__init__()
        self.names = names

    def set(self, totals: Sequence[int], supports: Int64Array) -> None:
        self.transactions, self._sums[:3] = totals[0], totals[1:]
        self.arena = self.arena._replace(totals=supports.view([("support", np.int64)]))


class Lookup(Counter):
    """Gives the sums that the shards reported."""

    def __init__(self, dataset: Dataset, candidates: "Candidates", of_remainders: bool) -> None:
        super().__init__(dataset)
        self._candidates, self._of_remainders = candidates, of_remainders

    def catch_up(self) -> None:
        """Each round has counted afresh."""

    def of(self, patterns: Patterns, deadline: Deadline) -> Records:
        candidates = self._candidates
        numbers = (candidates.remainders if self._of_remainders else candidates.numbering).number(patterns)
        sums = np.zeros(len(numbers), SUMS)
        if not len(sums):  # perhaps because the round failed
            return sums
        if self._of_remainders:
            sums["support"], sums["entries"] = candidates.counted.remainders[:, numbers]
        else:
            sums["utility"], sums["support"] = candidates.counted.shown[:, numbers]
        return sums


class Candidates:
    """Items are numbered by `names`, and within a pattern they are in the order of their names."""

    def __init__(self, query: Query) -> None:
        self._query, self.names = query, ItemNumbers()
        self.names.number(list({*query.include, *query.include_any, *query.exclude}))
        self.numbering, self.remainders = Numbering(), Numbering()
        self._asked: Int32Array = np.zeros(0, np.int32)  # the items of the latest request
        # These are of the latest round.
        self.itemsets = empty()
        self.counted: Counted
        self.utilities: Int64Array  # by shard and candidate
        self.is_closed: BoolArray

    def __len__(self) -> int:
        return self.numbering.count

    def add(self, itemsets: Itemsets) -> None:
        self.numbering.number(Patterns(*itemsets[:2]))
        if self._query.rank == "surplus":
            self.remainders.number(remainders(itemsets))

    def keep(self, wanted: BoolArray) -> None:
        """Of those that the latest round counted."""
        self.numbering, self.remainders = Numbering(), Numbering()
        self.add(take(self.itemsets, np.flatnonzero(wanted)))

    def to_ask(self) -> tuple[list[str], Patterns, Patterns]:
        """The candidates and their remainders, with a list of names of their own."""
        patterns, others = self.numbering.listed(), self.remainders.listed()
        asked, item = drop_unused(range(len(self.names)), np.concatenate([patterns.item, others.item]))
        self._asked, own = np.array(asked, np.int32), len(patterns.item)
        names = list(map(self.names.text.__getitem__, asked))
        return names, Patterns(patterns.start, item[:own]), Patterns(others.start, item[own:])

    def count(self, reports: Sequence[Report]) -> None:
        self.counted = Counted._make(map(sum, zip(*(report.counted for report in reports), strict=True)))
        self.utilities = np.stack([report.counted.searched[0] for report in reports])
        self.itemsets = Itemsets(*self.numbering.listed(), *self.counted.searched)
        self.is_closed = self._closed(reports) if self._query.closed else np.ones(len(self), np.bool_)

    def item_supports(self) -> Int64Array:
        supports = np.zeros(len(self.names), np.int64)
        supports[self._asked] = self.counted.item_support
        return supports

    def parts_of(self, itemsets: Itemsets) -> Int64Array:
        first = self.itemsets.start[self.numbering.number(Patterns(*itemsets[:2]))]
        shifts = (first - itemsets.start[:-1]).repeat(np.diff(itemsets.start))
        parts: Int64Array = self.counted.parts[np.arange(len(shifts)) + shifts]
        return parts

    def _closed(self, reports: Sequence[Report]) -> BoolArray:
        """A candidate is closed if only its own items are common to it in every shard that holds it."""
        pairs = [
            report.common[0] << 32 | names_added(self.names, report.names, report.common[1].astype(np.int32))
            for report in reports
        ]
        keys, shards = np.unique(np.concatenate(pairs), return_counts=True)
        holders = np.count_nonzero([report.counted.searched[1] for report in reports], axis=0)
        is_excluded = np.isin(keys & 0xFFFFFFFF, [self.names.numbers[item] for item in self._query.exclude])
        common = np.bincount(keys[(shards == holders[keys >> 32]) & ~is_excluded] >> 32, minlength=len(self))
        is_closed: BoolArray = common == np.diff(self.itemsets.start)
        return is_closed
